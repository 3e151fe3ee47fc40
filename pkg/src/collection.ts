// A collection, with the driver's methods. Every method that returns a promise reports its errors through it.

import type { Document } from 'bson';
import {
  filterFrom,
  isModifier,
  modifierFrom,
  namedIndex,
  projectionFrom,
  replacementFrom,
  requireArray,
  requireName,
} from './arguments.js';
import type { Caller } from './caller.js';
import { AggregationCursor } from './cursor/aggregation.js';
import { CommandCursor } from './cursor/command.js';
import { FindCursor, prepareFind } from './cursor/find.js';
import { MongoAPIError, MongoServerError } from './errors.js';
import { ChangeStream, type ChangeStreamDocument, type ChangeStreamOptions } from './live/change-stream.js';
import type { Filter } from './types/filter.js';
import type * as Options from './types/options.js';
import type * as Results from './types/results.js';
import type { Flatten, OptionalUnlessRequiredId, Untyped, WithId, WithoutId } from './types/schema.js';
import type { Update } from './types/update.js';
import { type AnyBulkWriteOperation, bulkWrite, insertMany } from './write/bulk.js';
import { BulkOperation } from './write/bulk-builder.js';
import type { BulkWriteResult } from './write/bulk-result.js';
import { findAndModify, insertOne, remove, update } from './write/single.js';
import { deleteStatement, updateStatement } from './write/statements.js';

const NAMESPACE_NOT_FOUND = 26;

type Modified<T, Metadata> = [Metadata] extends [true] ? Results.ModifyResult<T> : WithId<T> | null;

export class Collection<in out T extends Document = Document> {
  constructor(
    private readonly caller: Caller,
    readonly collectionName: string,
  ) {
    requireName(collectionName, "a collection's name");
  }

  get dbName(): string {
    return this.caller.connection.name;
  }

  get namespace(): string {
    return `${this.dbName}.${this.collectionName}`;
  }

  get writeConcern(): Options.WriteConcern | undefined {
    return this.caller.settings.writeConcern;
  }

  // Reading

  find<U = WithId<T>>(filter: Filter<T> = {}, options?: Options.FindOptions): FindCursor<NoInfer<U>> {
    return new FindCursor<U>(this.caller, this.collectionName, filter, options);
  }

  findOne<U = WithId<T>>(filter?: Filter<T>, options?: Options.FindOneOptions): Promise<NoInfer<U> | null>;
  async findOne(filter: Document = {}, options?: Options.FindOneOptions): Promise<Document | null> {
    const { caller, collectionName: find } = this;
    let reply: Document | Promise<Document>;
    if (options) {
      const [own, command] = prepareFind(caller, find, filter, { ...options, limit: -1 });
      reply = own.run(command);
    } else reply = caller.read({ find, filter: filterFrom(filter), limit: 1, singleBatch: true });
    return (reply instanceof Promise ? await reply : reply).cursor.firstBatch[0] ?? null;
  }

  aggregate<U extends Document = Document>(pipeline: readonly Document[] = [], options?: Options.AggregateOptions) {
    return new AggregationCursor<U>(this.caller, this.collectionName, pipeline, options);
  }

  /** The changes to this collection, from this call on. */
  watch<U extends Document = T, Event extends Document = ChangeStreamDocument<U>>(
    pipeline: readonly Document[] = [],
    options?: ChangeStreamOptions,
  ): ChangeStream<NoInfer<U>, Event> {
    return new ChangeStream(this.caller, this.collectionName, pipeline, options);
  }

  /** The documents that best match some words, best first. It needs a text index. */
  async search<U = WithId<T>>(text: string, options?: Options.SearchOptions & { filter?: Filter<T> }): Promise<U[]> {
    const { projection, ...rest } = options ?? {};
    const command = { search: this.collectionName, text, projection: projectionFrom(projection) };
    return new CommandCursor<U>(this.caller, command, rest).toArray();
  }

  async countDocuments(filter: Filter<T> = {}, options?: Options.CountDocumentsOptions): Promise<number> {
    return Number((await this.caller.with(options).read({ count: this.collectionName, query: filterFrom(filter) })).n);
  }

  /** Exact, here. */
  estimatedDocumentCount(options?: Options.OperationOptions): Promise<number> {
    return this.countDocuments(undefined, options);
  }

  /** The older name of `countDocuments`. */
  count(filter?: Filter<T>, options?: Options.CountDocumentsOptions): Promise<number> {
    return this.countDocuments(filter, options);
  }

  distinct<Key extends keyof WithId<T> & string>(
    key: Key,
    filter?: Filter<T>,
    options?: Options.DistinctOptions,
  ): Promise<Flatten<WithId<T>[Key]>[]>;
  distinct(key: string, filter?: Filter<T>, options?: Options.DistinctOptions): Promise<Untyped[]>;
  async distinct(key: string, filter: Document = {}, options?: Options.DistinctOptions): Promise<Untyped[]> {
    const command = { distinct: this.collectionName, key, query: filterFrom(filter) };
    return (await this.caller.with(options).read(command)).values;
  }

  // Writing

  async insertOne(
    document: OptionalUnlessRequiredId<T>,
    options?: Options.InsertOneOptions,
  ): Promise<Results.InsertOneResult<T>> {
    return insertOne<T>(this.caller.with(options), this.collectionName, document);
  }

  insertMany(
    documents: readonly OptionalUnlessRequiredId<T>[],
    options?: Options.BulkWriteOptions,
  ): Promise<Results.InsertManyResult<T>> {
    return insertMany<T>(this.caller, this.collectionName, documents, options);
  }

  private modifier(change: unknown, options: Options.BSONSerializeOptions | undefined): unknown {
    return modifierFrom(change, options?.ignoreUndefined ?? this.caller.settings.ignoreUndefined);
  }

  private change(filter: unknown, change: unknown, multi: boolean, options: Document | undefined) {
    return update<T>(this.caller, this.collectionName, updateStatement(filter, change, multi, options));
  }

  async updateOne(
    filter: Filter<T>,
    change: Update<T>,
    options?: Options.UpdateOptions,
  ): Promise<Results.UpdateResult<T>> {
    return this.change(filter, this.modifier(change, options), false, options);
  }

  async updateMany(
    filter: Filter<T>,
    change: Update<T>,
    options?: Omit<Options.UpdateOptions, 'sort'>,
  ): Promise<Results.UpdateResult<T>> {
    return this.change(filter, this.modifier(change, options), true, options);
  }

  async replaceOne(
    filter: Filter<T>,
    replacement: WithoutId<T>,
    options?: Options.ReplaceOptions,
  ): Promise<Results.UpdateResult<T>> {
    return this.change(filter, replacementFrom(replacement), false, options);
  }

  async deleteOne(filter: Filter<T> = {}, options?: Options.DeleteOptions): Promise<Results.DeleteResult> {
    return remove(this.caller, this.collectionName, deleteStatement(filter, 1, options));
  }

  async deleteMany(filter: Filter<T> = {}, options?: Options.DeleteOptions): Promise<Results.DeleteResult> {
    return remove(this.caller, this.collectionName, deleteStatement(filter, 0, options));
  }

  async findOneAndUpdate<Metadata extends boolean = false>(
    filter: Filter<T>,
    change: NoInfer<Update<T>>,
    options?: Options.FindOneAndUpdateOptions & { includeResultMetadata?: Metadata },
  ): Promise<Modified<T, Metadata>> {
    return findAndModify(this.caller, this.collectionName, filter, this.modifier(change, options), options);
  }

  async findOneAndReplace<Metadata extends boolean = false>(
    filter: Filter<T>,
    replacement: WithoutId<T>,
    options?: Options.FindOneAndReplaceOptions & { includeResultMetadata?: Metadata },
  ): Promise<Modified<T, Metadata>> {
    return findAndModify(this.caller, this.collectionName, filter, replacementFrom(replacement), options);
  }

  async findOneAndDelete<Metadata extends boolean = false>(
    filter: Filter<T>,
    options?: Options.FindOneAndDeleteOptions & { includeResultMetadata?: Metadata },
  ): Promise<Modified<T, Metadata>> {
    return findAndModify(this.caller, this.collectionName, filter, undefined, options);
  }

  async bulkWrite(
    operations: readonly AnyBulkWriteOperation<T>[],
    options?: Options.BulkWriteOptions,
  ): Promise<BulkWriteResult> {
    return bulkWrite(this.caller, this.collectionName, operations, options);
  }

  private builder(options: Options.BulkWriteOptions): BulkOperation {
    return new BulkOperation((operations, more) => this.bulkWrite(operations as Untyped, { ...options, ...more }));
  }

  initializeOrderedBulkOp(options?: Options.BulkWriteOptions): BulkOperation {
    return this.builder({ ...options, ordered: true });
  }

  initializeUnorderedBulkOp(options?: Options.BulkWriteOptions): BulkOperation {
    return this.builder({ ...options, ordered: false });
  }

  // Short forms

  /** `insertMany` for an array, else `insertOne`. */
  insert(
    documents: readonly OptionalUnlessRequiredId<T>[],
    options?: Options.BulkWriteOptions,
  ): Promise<Results.InsertManyResult<T>>;
  insert(
    document: OptionalUnlessRequiredId<T>,
    options?: Options.InsertOneOptions,
  ): Promise<Results.InsertOneResult<T>>;
  insert(documents: Untyped, options?: Options.BulkWriteOptions): Promise<unknown> {
    return Array.isArray(documents) ? this.insertMany(documents, options) : this.insertOne(documents, options);
  }

  /** `updateOne`, `updateMany` under `multi`, or `replaceOne` if the change has no operators. */
  async update(
    filter: Filter<T>,
    change: Update<T> | WithoutId<T>,
    options?: Options.UpdateOptions & { multi?: boolean },
  ): Promise<Results.UpdateResult<T>> {
    const { multi = false, ...rest } = options ?? {};
    return this.change(filter, multi || isModifier(change) ? this.modifier(change, rest) : change, multi, rest);
  }

  /** `deleteMany`, or `deleteOne` under `justOne`. The filter cannot be left out. */
  async remove(
    filter: Filter<T>,
    options?: Options.DeleteOptions & { justOne?: boolean },
  ): Promise<Results.DeleteResult> {
    const { justOne, ...rest } = options ?? {};
    return remove(this.caller, this.collectionName, deleteStatement(filter, justOne ? 1 : 0, rest));
  }

  // Indexes

  async createIndex(
    key: Options.IndexSpecification,
    options?: Options.CreateIndexesOptions,
    commandOptions?: Options.OperationOptions,
  ): Promise<string> {
    const { writeConcern, comment, maxTimeMS, timeoutMS, signal, session, ...index } = options ?? {};
    const description = { ...index, key } as Options.IndexDescription;
    const forCall = { writeConcern, comment, maxTimeMS, timeoutMS, signal, session, ...commandOptions };
    return (await this.createIndexes([description], forCall))[0];
  }

  async createIndexes(
    indexes: readonly Options.IndexDescription[],
    options?: Options.OperationOptions,
  ): Promise<string[]> {
    requireArray(indexes, 'indexes');
    const named = indexes.map(namedIndex);
    await this.caller.with(options).write({ createIndexes: this.collectionName, indexes: named });
    return named.map(({ name }) => name);
  }

  async dropIndex(name: string, options?: Options.OperationOptions): Promise<Document> {
    return this.caller.with(options).write({ dropIndexes: this.collectionName, index: name });
  }

  /** Drops every index but `_id`'s. False if there is no such collection. */
  async dropIndexes(options?: Options.OperationOptions): Promise<boolean> {
    try {
      await this.dropIndex('*', options);
      return true;
    } catch (error) {
      if (error instanceof MongoServerError && error.code === NAMESPACE_NOT_FOUND) return false;
      throw error;
    }
  }

  listIndexes(options?: Options.CursorOptions): CommandCursor<Results.IndexDescriptionInfo> {
    return new CommandCursor(this.caller, { listIndexes: this.collectionName }, { ...options, raw: false });
  }

  indexes(options?: Options.CursorOptions & { full?: true }): Promise<Results.IndexDescriptionInfo[]>;
  indexes(options: Options.CursorOptions & { full: false }): Promise<Results.IndexDescriptionCompact>;
  async indexes({ full = true, ...options }: Options.CursorOptions & { full?: boolean } = {}): Promise<unknown> {
    const indexes = await this.listIndexes(options).toArray();
    return full ? indexes : Object.fromEntries(indexes.map(({ name, key }) => [name, Object.entries(key)]));
  }

  indexInformation(options?: Options.CursorOptions & { full?: false }): Promise<Results.IndexDescriptionCompact>;
  indexInformation(options: Options.CursorOptions & { full: true }): Promise<Results.IndexDescriptionInfo[]>;
  indexInformation(options?: Document): Promise<unknown> {
    return this.indexes({ full: false, ...options });
  }

  async indexExists(names: string | readonly string[], options?: Options.CursorOptions): Promise<boolean> {
    const indexes = await this.listIndexes(options).toArray();
    return [names].flat().every((name) => indexes.some((index) => index.name === name));
  }

  // The collection itself

  async options(options?: Options.OperationOptions): Promise<Document> {
    const command = { listCollections: 1, filter: { name: this.collectionName } };
    const [info] = await new CommandCursor<Results.CollectionInfo>(this.caller, command, {
      ...options,
      raw: false,
    }).toArray();
    if (info || this.caller.settings.session?.isMigrating) return info?.options ?? {};
    throw new MongoAPIError(`collection ${this.namespace} not found`);
  }

  /** Reads every document and index entry, and checks them against each other. */
  async validate(options?: Options.OperationOptions): Promise<Document> {
    return this.caller.with(options).read({ validate: this.collectionName });
  }

  /** Gives back the space that deleted documents took. */
  async compact(options?: Options.OperationOptions): Promise<Document> {
    return this.caller.with(options).write({ compact: this.collectionName });
  }

  async isCapped(options?: Options.OperationOptions): Promise<boolean> {
    return Boolean((await this.options(options)).capped);
  }

  async rename(name: string, options?: Options.RenameOptions): Promise<Collection<T>> {
    const renamed = new Collection<T>(this.caller, name);
    await this.caller.with(options).write({ renameCollection: this.namespace, to: renamed.namespace });
    return renamed;
  }

  async drop(options?: Options.OperationOptions): Promise<boolean> {
    await this.caller.with(options).write({ drop: this.collectionName });
    return true;
  }
}
