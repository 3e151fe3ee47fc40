// What all cursors share: iteration. Nothing is sent until the first document is asked for.

import { type Document, Long } from 'bson';
import type { Caller } from '../caller.js';
import { MongoCursorExhaustedError, MongoCursorInUseError } from '../errors.js';
import type { CollectionOptions, CursorOptions, ExplainVerbosity } from '../types/options.js';
import type { Untyped } from '../types/schema.js';
import { Batches } from './batches.js';

/** For a caller that wants everything. The engine still ends each batch at about a megabyte. */
const UNLIMITED_BATCH = 2 ** 31 - 1;

export abstract class AbstractCursor<T = Untyped, Options extends CursorOptions = CursorOptions>
  implements AsyncIterable<T>
{
  protected readonly options: Options;
  private batches: Batches | undefined;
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

  async hasNext(): Promise<boolean> {
    const batches = this.start();
    while (batches.buffered === 0 && batches.alive) await batches.fetch(this.options.batchSize);
    return batches.buffered > 0;
  }

  async next(): Promise<T | null> {
    const batches = this.start();
    if (batches.killed) throw new MongoCursorExhaustedError('Cursor is closed');
    // Checked again after each wait, since another call may have taken the document.
    while (batches.buffered === 0) if (!(await this.hasNext())) return null;
    return this.mapped(batches.takeOne());
  }

  tryNext(): Promise<T | null> {
    return this.next();
  }

  async toArray(): Promise<T[]> {
    const batches = this.start();
    const all: T[] = [];
    try {
      for (;;) {
        while (batches.buffered > 0) all.push(this.mapped(batches.takeOne()));
        if (!batches.alive) return all;
        const fetching = batches.fetch(this.options.batchSize ?? UNLIMITED_BATCH);
        if (fetching) await fetching;
      }
    } catch (error) {
      await batches.close();
      throw error;
    }
  }

  /** Leaving the loop early closes the cursor. */
  async *[Symbol.asyncIterator](): AsyncGenerator<T, void, void> {
    const batches = this.start();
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
    const documents = this[Symbol.asyncIterator]();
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
    this.batches = undefined;
  }

  async close(): Promise<void> {
    this.batches ??= new Batches(this.parent, () => ({}));
    await this.batches.close();
  }
}
