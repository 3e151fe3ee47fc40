import type { Document } from 'bson';
import { filterFrom, projectionFrom, sortFrom } from '../arguments.js';
import type { Caller } from '../caller.js';
import type {
  CollationOptions,
  CountDocumentsOptions,
  ExplainVerbosity,
  FindOptions,
  Hint,
  Sort,
  SortDirection,
} from '../types/options.js';
import type { Untyped } from '../types/schema.js';
import { AbstractCursor } from './abstract.js';

/** The caller for a find's options, and its command. A negative limit asks for a single batch. */
export function prepareFind(
  parent: Caller,
  collection: string,
  filter: unknown,
  { sort, projection, limit, singleBatch, maxAwaitTimeMS, ...rest }: FindOptions,
): [Caller, Document] {
  const caller = parent.with(rest);
  const negative = typeof limit === 'number' && limit < 0;
  const command = {
    find: collection,
    filter: filterFrom(filter),
    sort: sortFrom(sort),
    projection: projectionFrom(projection),
    limit: negative ? -limit : limit,
    singleBatch: negative || singleBatch,
    batchSize: undefined,
  };
  return [caller, caller.asRead(command)];
}

export class FindCursor<T = Untyped> extends AbstractCursor<T, FindOptions> {
  constructor(
    parent: Caller,
    private readonly collection: string,
    private query: Document,
    options: FindOptions | undefined,
  ) {
    super(parent, options);
  }

  protected prepare(options: FindOptions): [Caller, (batchSize: number | undefined) => Document] {
    const [caller, command] = prepareFind(this.parent, this.collection, this.query, options);
    return [caller, (batchSize) => Object.assign(command, { batchSize })];
  }

  addCursorFlag(flag: 'tailable' | 'awaitData' | 'noCursorTimeout', value: boolean): this {
    return this.set({ [flag]: value });
  }

  maxAwaitTimeMS(maxAwaitTimeMS: number): this {
    return this.set({ maxAwaitTimeMS });
  }

  clone(): FindCursor<T> {
    return new FindCursor(this.parent, this.collection, this.query, this.options);
  }

  override map<U>(transform: (document: T) => U): FindCursor<U> {
    return super.map(transform) as FindCursor<U>;
  }

  explain(verbosity?: ExplainVerbosity): Promise<Document> {
    return this.explained(verbosity);
  }

  /** How many documents the cursor would give. */
  async count(options?: CountDocumentsOptions): Promise<number> {
    const { skip, limit, hint, collation, maxTimeMS, readPreference, signal, session } = this.options;
    const own = { skip, limit, hint, collation, maxTimeMS, readPreference, signal, session };
    const caller = this.parent.with({ ...own, ...options });
    return Number((await caller.read({ count: this.collection, query: filterFrom(this.query) })).n);
  }

  filter(filter: Document): this {
    this.requireUnstarted();
    this.query = filter;
    return this;
  }

  project<U extends Document = Document>(projection: Document): FindCursor<U> {
    return this.set({ projection }) as Untyped;
  }

  sort(sort: Sort, direction?: SortDirection): this {
    return this.set({ sort: typeof sort === 'string' && direction !== undefined ? [[sort, direction]] : sort });
  }

  skip(skip: number): this {
    return this.set({ skip });
  }

  limit(limit: number): this {
    return this.set({ limit });
  }

  hint(hint: Hint): this {
    return this.set({ hint });
  }

  min(min: Document): this {
    return this.set({ min });
  }

  max(max: Document): this {
    return this.set({ max });
  }

  collation(collation: CollationOptions): this {
    return this.set({ collation });
  }

  comment(comment: unknown): this {
    return this.set({ comment });
  }

  returnKey(returnKey: boolean): this {
    return this.set({ returnKey });
  }

  showRecordId(showRecordId: boolean): this {
    return this.set({ showRecordId });
  }

  allowDiskUse(allowDiskUse = true): this {
    return this.set({ allowDiskUse });
  }
}
