// What all cursors share: iteration. Nothing is sent until the first document is asked for.

/// <reference lib="esnext.disposable" preserve="true" />

import { type Document, Long } from 'bson';
import { encodeCommand } from '../bson/encode.js';
import type { Caller } from '../caller.js';
import { MongoAPIError, MongoCursorExhaustedError, MongoCursorInUseError } from '../errors.js';
import { LiveQuery, type Observer, type Unsubscribe } from '../live/query.js';
import { DEFAULT_AWAIT_MS, Follower } from '../live/run.js';
import type { CollectionOptions, CursorOptions, ExplainVerbosity, FindOptions } from '../types/options.js';
import type { Untyped } from '../types/schema.js';
import { Batches, UNLIMITED_BATCH } from './batches.js';

export abstract class AbstractCursor<T = Untyped, Options extends CursorOptions = CursorOptions>
  implements AsyncIterable<T>
{
  protected readonly options: Options;
  private batches: Batches | undefined;
  /** Made when a tailable cursor first waits. */
  private follower: Follower | undefined;
  private transform: ((document: Untyped) => Untyped) | undefined;

  constructor(
    protected readonly parent: Caller,
    options: Options | undefined,
  ) {
    this.options = { ...options } as Options;
  }

  /** The caller for these options, and what makes its first command for a batch size. */
  protected abstract prepare(options: Options): [Caller, (batchSize: number | undefined) => Document];

  abstract clone(): AbstractCursor<T>;

  protected requireUnstarted(): void {
    if (this.batches) throw new MongoCursorInUseError('Cursor is already initialized; rewind() or clone() it first');
  }

  protected set(options: Partial<Options> | CursorOptions): this {
    this.requireUnstarted();
    Object.assign(this.options, options);
    return this;
  }

  protected async explained(verbosity: ExplainVerbosity = true): Promise<Document> {
    const [caller, command] = this.prepare({ ...this.options, batchSize: undefined });
    const { $readPreference, writeConcern, readConcern, ...explain } = command(undefined);
    const level = typeof verbosity === 'string' ? verbosity : verbosity ? 'allPlansExecution' : 'queryPlanner';
    return caller.run({ explain, verbosity: level, $readPreference });
  }

  private start(): Batches {
    this.batches ??= new Batches(...this.prepare({ ...this.options, batchSize: undefined }));
    return this.batches;
  }

  private mapped(document: Document): T {
    return this.transform ? this.transform(document) : (document as T);
  }

  get id(): Long | undefined {
    return this.batches && Long.fromBigInt(this.batches.id);
  }

  get closed(): boolean {
    return this.batches !== undefined && !this.batches.alive && this.batches.buffered === 0;
  }

  get killed(): boolean {
    return this.batches?.killed ?? false;
  }

  batchSize(batchSize: number): this {
    return this.set({ batchSize });
  }

  maxTimeMS(maxTimeMS: number): this {
    return this.set({ maxTimeMS });
  }

  withReadPreference(readPreference: CollectionOptions['readPreference']): this {
    return this.set({ readPreference });
  }

  withReadConcern(readConcern: CollectionOptions['readConcern']): this {
    return this.set({ readConcern });
  }

  map<U>(transform: (document: T) => U): AbstractCursor<U> {
    this.requireUnstarted();
    const earlier = this.transform;
    this.transform = earlier ? (document) => transform(earlier(document)) : transform;
    return this as Untyped;
  }

  bufferedCount(): number {
    return this.batches?.buffered ?? 0;
  }

  readBufferedDocuments(count = Number.POSITIVE_INFINITY): T[] {
    return (this.batches?.take(count) ?? []) as T[];
  }

  /** Fetches until there is a document. A tailable cursor waits for one, at most `timeoutMS` if that is given. */
  private async fill(timeoutMS?: number): Promise<boolean> {
    const batches = this.start();
    const { batchSize, tailable } = this.options as FindOptions;
    const isDone = () => batches.buffered > 0 || !batches.alive;
    if (!tailable) while (!isDone()) await batches.fetch(batchSize);
    else if (!isDone()) {
      const read = async (caller: Caller) => {
        if (!isDone()) await batches.fetch(batchSize || undefined, caller);
        return isDone();
      };
      this.follower ??= new Follower();
      await this.follower.until(batches.caller, read, timeoutMS);
    }
    return batches.buffered > 0;
  }

  hasNext(): Promise<boolean> {
    return this.fill();
  }

  next(): Promise<T | null> {
    return this.nextWithin(undefined);
  }

  /** Like `next`, but on a tailable cursor it gives null if no document comes within `maxAwaitTimeMS`. */
  tryNext(): Promise<T | null> {
    const { awaitData, maxAwaitTimeMS } = this.options as FindOptions;
    return this.nextWithin(awaitData ? (maxAwaitTimeMS ?? DEFAULT_AWAIT_MS) : 0);
  }

  private async nextWithin(timeoutMS: number | undefined): Promise<T | null> {
    const batches = this.start();
    if (batches.killed) throw new MongoCursorExhaustedError('Cursor is closed');
    // Checked again after each wait, since another call may have taken the document.
    while (batches.buffered === 0) if (!(await this.fill(timeoutMS))) return null;
    return this.mapped(batches.takeOne());
  }

  async toArray(): Promise<T[]> {
    this.requireEnd('toArray');
    return this.start().drain(this.options.batchSize, (document) => this.mapped(document));
  }

  private requireEnd(method: string): void {
    if ((this.options as FindOptions).tailable) {
      throw new MongoAPIError(`a tailable cursor has no end, so ${method}() would never resolve; use for await`);
    }
  }

  /** The query as it is now, live. Its rows are frozen, and one that has not changed stays the same object. */
  live(): LiveQuery<readonly T[]> {
    this.requireEnd('subscribe');
    const [caller, command] = this.prepare({ ...this.options, batchSize: undefined });
    const encoded = encodeCommand(
      { ...command(UNLIMITED_BATCH), scoped: true },
      caller.settings.ignoreUndefined,
    ).slice();
    const { transform } = this;
    const mapped = new WeakMap<Document, T>();
    const map = (document: Document): T => {
      if (!transform) return document as T;
      if (!mapped.has(document)) mapped.set(document, transform(document));
      return mapped.get(document) as T;
    };
    return new LiveQuery(caller, async (run) =>
      Object.freeze(await new Batches(run, () => encoded).drain(undefined, map)),
    );
  }

  /** Gives the rows now, and again whenever a commit in any tab has changed them. */
  subscribe(
    onRows: ((rows: readonly T[]) => void) | Observer<readonly T[]>,
    onError?: (error: Error) => void,
  ): Unsubscribe;
  /** For Svelte, as in `LiveQuery`. */
  subscribe(onRows: ((rows: readonly T[] | undefined) => void) | Observer<readonly T[]>): Unsubscribe;
  subscribe(
    onRows: ((rows: readonly T[]) => void) | Observer<readonly T[]>,
    onError?: (error: Error) => void,
  ): Unsubscribe {
    return this.live().subscribe(onRows, onError);
  }

  /** Leaving the loop early closes the cursor. */
  [Symbol.asyncIterator](): AsyncGenerator<T, void, void> {
    return this.iterate(true);
  }

  private async *iterate(isScoped: boolean): AsyncGenerator<T, void, void> {
    const batches = this.start();
    batches.isScoped ||= isScoped;
    try {
      while (await this.hasNext()) while (batches.buffered > 0) yield this.mapped(batches.takeOne());
    } finally {
      await batches.close();
    }
  }

  /** Stops early if `visit` returns false. */
  async forEach(visit: (document: T) => unknown): Promise<void> {
    for await (const document of this) if (visit(document) === false) break;
  }

  /** The documents as a Web stream. */
  stream(): ReadableStream<T> {
    // Unlike a loop, a stream can be left without being closed.
    const documents = this.iterate(false);
    return new ReadableStream<T>({
      async pull(controller) {
        const step = await documents.next();
        if (step.done) controller.close();
        else controller.enqueue(step.value);
      },
      cancel: () => this.close(),
    });
  }

  /** Makes the cursor run again from the start. */
  rewind(): void {
    void this.batches?.close();
    this.follower?.wake();
    this.batches = undefined;
  }

  async close(): Promise<void> {
    this.batches ??= new Batches(this.parent, () => ({}));
    const closing = this.batches.close();
    this.follower?.wake();
    await closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
