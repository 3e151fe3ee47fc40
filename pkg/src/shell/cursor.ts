// Cursors as typed code sees them.

import type { AbstractCursor, AggregationCursor, Document, FindCursor, FindOptions, LiveQuery } from '../index.js';
import { callOptions, type Target } from './context.js';
import { PRINTED } from './format.js';
import { helpOn } from './help.js';
import { type Any, type Callable, callBack, END, interruptible, Pending, Sequence } from './runtime.js';

/** What the driver's cursors and change streams share. */
interface Source {
  next(): Promise<Any>;
  tryNext(): Promise<Any>;
  close(): Promise<void>;
  readonly closed: boolean;
  readBufferedDocuments?(): Any[];
}

/** Where a cursor's documents come from, for a viewer. */
export interface Origin {
  database: string;
  collection: string | undefined;
  /** Whether they are the stored documents, whole. */
  isWhole: boolean;
  /** Asks the query again whenever its answer may have changed. */
  live(): LiveQuery<readonly Document[]>;
  explain(): Promise<Document>;
}

export class Cursor extends Sequence {
  readonly #signal: () => AbortSignal;
  readonly #open: () => Source | undefined;
  #source: Source | undefined;
  #hasStarted = false;
  /** Documents that were fetched; those from `#position` on are unread. */
  #buffer: Any[] = [];
  #position = 0;
  readonly #maps: Callable[] = [];
  /** Whether it waits for new documents instead of ending. */
  isEndless = false;
  /** Set by `explain().find()`: the cursor shows as its plan, at this verbosity. */
  explainsAs: string | undefined;

  constructor(signal: () => AbortSignal, open: () => Source | undefined, documents: unknown[] = []) {
    super();
    this.#signal = signal;
    this.#open = open;
    this.#buffer = documents;
  }

  get origin(): Origin | undefined {
    return undefined;
  }

  /** Whether the documents still to come are the query's whole answer. */
  protected get isFresh(): boolean {
    return !this.#hasStarted && this.#maps.length === 0;
  }

  protected requireUnstarted(method: string): void {
    if (this.#hasStarted) throw new Error(`${method}() must come before the cursor is read`);
  }

  /** Fetches one more batch, and says whether there was one. Only an endless cursor minds `waits`. */
  async #fetch(waits: boolean): Promise<boolean> {
    if (!this.#hasStarted) this.#source = this.#open();
    this.#hasStarted = true;
    const source = this.#source;
    if (!source || source.closed) return false;
    const first = await interruptible(waits || !this.isEndless ? source.next() : source.tryNext(), this.#signal());
    if (first === null) return false;
    if (this.#position > 0) this.#buffer = this.#buffer.slice(this.#position);
    this.#position = 0;
    for (let document of [first, ...(source.readBufferedDocuments?.() ?? [])]) {
      for (const map of this.#maps) document = await callBack(map, undefined, document);
      this.#buffer.push(document);
    }
    return true;
  }

  /** The next `count` documents, which stay unread. On an endless cursor, those that have arrived. */
  async peek(count: number): Promise<Any[]> {
    while (this.objsLeftInBatch() < count && (await this.#fetch(false)));
    return this.#buffer.slice(this.#position, this.#position + count);
  }

  /** Reads what `peek` gives. */
  async take(count: number): Promise<Any[]> {
    const documents = await this.peek(count);
    this.#position += documents.length;
    return documents;
  }

  objsLeftInBatch(): number {
    return this.#buffer.length - this.#position;
  }

  async hasNext(): Promise<boolean> {
    return this.objsLeftInBatch() > 0 || this.#fetch(true);
  }

  async next(): Promise<Any> {
    return (await this.hasNext()) ? this.#buffer[this.#position++] : null;
  }

  async tryNext(): Promise<Any> {
    return (await this.take(1))[0] ?? null;
  }

  async toArray(): Promise<Any[]> {
    return this.take(Number.POSITIVE_INFINITY);
  }

  async itcount(): Promise<number> {
    let count = 0;
    while (this.objsLeftInBatch() > 0 || (await this.#fetch(false))) {
      count += this.objsLeftInBatch();
      this.#position = this.#buffer.length;
    }
    return count;
  }

  /** The classic shell's name for the number of documents, which it read without using them up. */
  async length(): Promise<number> {
    return (await this.peek(Number.POSITIVE_INFINITY)).length;
  }

  async forEach(visit: Callable): Promise<void> {
    if (typeof visit !== 'function') throw new TypeError('forEach needs a function');
    const signal = this.#signal();
    while (await this.hasNext()) {
      signal.throwIfAborted();
      if ((await callBack(visit, undefined, this.#buffer[this.#position++])) === false) return;
    }
  }

  map(transform: Callable): this {
    if (typeof transform !== 'function') throw new TypeError('map needs a function');
    this.requireUnstarted('map');
    this.#maps.push(transform);
    return this;
  }

  pretty(): this {
    return this;
  }

  isClosed(): boolean {
    return this.#hasStarted && (this.#source?.closed ?? true);
  }

  isExhausted(): boolean {
    return this.isClosed() && this.objsLeftInBatch() === 0;
  }

  async close(): Promise<void> {
    this.#hasStarted = true;
    this.#buffer = [];
    this.#position = 0;
    await this.#source?.close();
  }

  help(): string {
    return helpOn('cursor');
  }

  *pendingItems(): Generator<unknown> {
    for (;;) {
      if (this.objsLeftInBatch() > 0) yield this.#buffer[this.#position++];
      else yield new Pending(this.hasNext().then((has) => [has ? this.#buffer[this.#position++] : END]));
    }
  }

  [Symbol.iterator](): never {
    throw new TypeError('a cursor cannot be unpacked here; call toArray() on it first');
  }

  toBSON(): never {
    throw new TypeError('a cursor cannot be stored or matched; call toArray() on it first');
  }

  [PRINTED](): string {
    return '[Cursor]';
  }
}

/** A cursor whose query can be refined until it is read, and asked again. */
abstract class QueryCursor<Driver extends FindCursor | AggregationCursor> extends Cursor {
  readonly #target: Target;
  readonly #collection: string | undefined;
  readonly #make: (options: Document) => Driver;
  protected readonly options: Document;

  constructor(target: Target, collection: string | undefined, options: Document, make: (options: Document) => Driver) {
    super(target.context.signal, () => this.driver());
    this.#target = target;
    this.#collection = collection;
    this.#make = make;
    this.options = { ...options };
  }

  protected driver(overrides?: Document): Driver {
    return this.#make({ ...callOptions(this.#target), ...this.options, ...overrides });
  }

  protected abstract get isWhole(): boolean;
  protected abstract get isRepeatable(): boolean;

  override get origin(): Origin | undefined {
    if (!this.isFresh || !this.isRepeatable || this.#target.session) return undefined;
    const again = () => this.driver({ signal: undefined }) as AbstractCursor<Document> & Driver;
    return {
      database: this.#target.name,
      collection: this.#collection,
      isWhole: this.isWhole,
      live: () => again().live(),
      explain: () => again().explain('executionStats'),
    };
  }

  protected set(method: string, options: Document): this {
    this.requireUnstarted(method);
    Object.assign(this.options, options);
    return this;
  }

  batchSize(batchSize: number): this {
    return this.set('batchSize', { batchSize });
  }

  maxTimeMS(maxTimeMS: number): this {
    return this.set('maxTimeMS', { maxTimeMS });
  }

  async explain(verbosity: Any = 'queryPlanner'): Promise<Document> {
    return this.driver().explain(verbosity);
  }
}

export class Find extends QueryCursor<FindCursor> {
  constructor(target: Target, collection: string, filter: Document, options: FindOptions) {
    super(target, collection, options, (all) =>
      target.context.open(target.name).collection(collection).find(filter, all),
    );
    this.isEndless = Boolean(options.tailable);
  }

  protected get isWhole(): boolean {
    const { projection, returnKey, showRecordId } = this.options;
    return Object.keys(projection ?? {}).length === 0 && !returnKey && !showRecordId;
  }

  protected get isRepeatable(): boolean {
    return !this.isEndless;
  }

  /** As in the classic shell and MongoDB's manual, `skip` and `limit` count only when asked for. */
  async count(applySkipLimit = false): Promise<number> {
    const { skip, limit } = applySkipLimit ? this.options : ({} as Document);
    return this.driver({ skip, limit: limit ? Math.abs(limit) : undefined }).count();
  }

  async size(): Promise<number> {
    return this.count(true);
  }

  sort(sort: Document): this {
    return this.set('sort', { sort });
  }

  skip(skip: number): this {
    return this.set('skip', { skip });
  }

  limit(limit: number): this {
    return this.set('limit', { limit });
  }

  projection(projection: Document): this {
    return this.set('projection', { projection });
  }

  hint(hint: Document | string): this {
    return this.set('hint', { hint });
  }

  min(min: Document): this {
    return this.set('min', { min });
  }

  max(max: Document): this {
    return this.set('max', { max });
  }

  collation(collation: Document): this {
    return this.set('collation', { collation });
  }

  comment(comment: unknown): this {
    return this.set('comment', { comment });
  }

  returnKey(returnKey = true): this {
    return this.set('returnKey', { returnKey });
  }

  showRecordId(): this {
    return this.set('showRecordId', { showRecordId: true });
  }

  allowDiskUse(allowDiskUse = true): this {
    return this.set('allowDiskUse', { allowDiskUse });
  }

  noCursorTimeout(): this {
    return this.set('noCursorTimeout', { noCursorTimeout: true });
  }

  readPref(readPreference: string): this {
    return this.set('readPref', { readPreference });
  }

  readConcern(level: string): this {
    return this.set('readConcern', { readConcern: { level } });
  }

  maxAwaitTimeMS(maxAwaitTimeMS: number): this {
    return this.set('maxAwaitTimeMS', { maxAwaitTimeMS });
  }

  tailable({ awaitData = false } = {}): this {
    this.set('tailable', { tailable: true, awaitData });
    this.isEndless = true;
    return this;
  }
}

/** Stages after which a document is still as it is stored. */
const SELECTING_STAGES = ['$match', '$sort', '$skip', '$limit', '$sample'];

export class Aggregation extends QueryCursor<AggregationCursor> {
  readonly #stages: string[];

  constructor(target: Target, collection: string | undefined, pipeline: Document[], options: Document) {
    super(target, collection, options, (all) => {
      const db = target.context.open(target.name);
      return (collection === undefined ? db : db.collection(collection)).aggregate(pipeline, all);
    });
    this.#stages = pipeline.flatMap((stage) => Object.keys(stage ?? {}));
  }

  protected get isWhole(): boolean {
    return this.#stages.every((stage) => SELECTING_STAGES.includes(stage));
  }

  protected get isRepeatable(): boolean {
    return !this.#stages.includes('$out') && !this.#stages.includes('$merge');
  }

  /** Takes a pipeline and options, or stages one by one. A pipeline that writes runs now, whether or not it is read. */
  static start(target: Target, collection: string | undefined, args: Any[]): Aggregation | Promise<unknown> {
    const [pipeline, { explain, cursor, ...options } = {} as Document] = Array.isArray(args[0]) ? args : [args];
    const aggregation = new Aggregation(target, collection, pipeline, { batchSize: cursor?.batchSize, ...options });
    if (explain) return aggregation.explain(explain === true ? undefined : explain);
    return aggregation.isRepeatable ? aggregation : aggregation.peek(1).then(() => aggregation);
  }
}

/** A cursor on a change stream, which has begun to listen. */
export async function changes(target: Target, stream: Source & { ready(): Promise<unknown> }): Promise<Cursor> {
  await stream.ready();
  return Object.assign(new Cursor(target.context.signal, () => stream), { isEndless: true });
}
