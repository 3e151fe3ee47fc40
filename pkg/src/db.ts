// A handle on a database, with the driver's methods.

import type { Document } from 'bson';
import { filterFrom, requireDocument } from './arguments.js';
import type { Caller } from './caller.js';
import { Collection } from './collection.js';
import type { DbEvents } from './connection.js';
import type { ProfilingLevel } from './constants.js';
import { AggregationCursor } from './cursor/aggregation.js';
import { CommandCursor } from './cursor/command.js';
import { requireSecret } from './engine/secret.js';
import { MongoInvalidArgumentError } from './errors.js';
import { ChangeStream, type ChangeStreamDocument, type ChangeStreamOptions } from './live/change-stream.js';
import { LiveQuery } from './live/query.js';
import { retryOnConflict } from './retry.js';
import { ClientSession, type ClientSessionOptions, type TransactionOptions } from './session.js';
import { type OriginStorage, originStorage } from './storage.js';
import type * as Options from './types/options.js';
import type { CollectionInfo, IndexDescriptionCompact } from './types/results.js';

/** The document type of each collection, by name. */
export type Schema<S> = { [Name in keyof S]: Document };
/** Names no collection, so that every handle is also a plain `Db`. */
export type AnySchema = Record<never, Document>;

const PROFILING_LEVELS = ['off', 'slow_only', 'all'] as const;

/** For the classes that are built on a handle, such as GridFSBucket. */
export const callerOf = (db: object): Caller => (db as { caller: Caller }).caller;

export class Db<out S extends Schema<S> = AnySchema> {
  /** Only a type. `collection` reads it through `this`, which keeps a typed handle assignable to a plain `Db`. */
  declare protected readonly schema: S;

  constructor(private readonly caller: Caller) {}

  get databaseName(): string {
    return this.caller.connection.name;
  }

  get namespace(): string {
    return this.databaseName;
  }

  get writeConcern(): Options.WriteConcern | undefined {
    return this.caller.settings.writeConcern;
  }

  /** Connects now, rather than at the first call, and reports why if that fails. */
  async ready(): Promise<this> {
    await this.caller.run({ ping: 1 });
    return this;
  }

  /** The collection is created by its first write. */
  collection<Own extends Schema<Own>, Name extends keyof Own & string>(
    this: Db<Own>,
    name: Name,
    options?: Options.CollectionOptions,
  ): Collection<Own[Name]>;
  collection<T extends Document = Document>(name: string, options?: Options.CollectionOptions): Collection<T>;
  collection(name: string, options?: Options.CollectionOptions): unknown {
    return new Collection(this.caller.withOnlySettings(options, 'collection()'), name);
  }

  /** Runs a MongoDB command. As in the driver, it takes no write concern from the handle. */
  async command(command: Document, options?: Options.OperationOptions): Promise<Document> {
    requireDocument(command, 'a command');
    const caller = this.caller.with(options);
    const own = command instanceof Map ? Object.fromEntries(command) : { ...command };
    own.$readPreference ??= caller.settings.readPreference;
    if (options?.writeConcern) own.writeConcern ??= caller.settings.writeConcern;
    if (options?.readConcern) own.readConcern ??= caller.settings.readConcern;
    return caller.run(caller.complete(own));
  }

  runCursorCommand(command: Document, options?: Options.CursorOptions): CommandCursor<Document> {
    return new CommandCursor(this.caller, command, options);
  }

  /** For a pipeline that reads no collection, such as one that starts with `$documents`. */
  aggregate<T extends Document = Document>(pipeline: readonly Document[] = [], options?: Options.AggregateOptions) {
    return new AggregationCursor<T>(this.caller, 1, pipeline, options);
  }

  /** The changes to every collection, from this call on. */
  watch<T extends Document = Document, Event extends Document = ChangeStreamDocument<T>>(
    pipeline: readonly Document[] = [],
    options?: ChangeStreamOptions,
  ): ChangeStream<T, Event> {
    return new ChangeStream(this.caller, 1, pipeline, options);
  }

  /** Any reads, live. `query` must read through the handle that it is given, whose reads all see one revision. */
  live<T>(query: (db: Db<S>) => T | Promise<T>): LiveQuery<T> {
    return new LiveQuery(this.caller, (caller) => query(new Db(caller)));
  }

  /**
   * Stores everything that `work` writes through `tx`, or nothing if it throws. `work` sees one snapshot and may await
   * anything. If another write gets to the same document first, `work` runs again.
   */
  transaction<T>(work: (tx: Db<S>) => T | Promise<T>, options?: TransactionOptions): Promise<T> {
    // One inside another is part of it.
    if (this.caller.settings.session?.inTransaction()) return (async () => work(this))();
    // A session for each try, so that a straggling write of one cannot land in the next.
    return retryOnConflict(this.caller.connection, (fields) =>
      this.withSession((session) =>
        session.attempt(() => work(new Db(this.caller.with({ session }))), options, fields),
      ),
    );
  }

  startSession(options?: ClientSessionOptions): ClientSession {
    return new ClientSession(this.caller, options);
  }

  /** Ends the session when `work` has. */
  async withSession<T>(work: (session: ClientSession) => T | Promise<T>): Promise<T> {
    const session = this.startSession();
    try {
      return await work(session);
    } finally {
      await session.endSession();
    }
  }

  /** Where the driver keeps its sessions. */
  get client(): Pick<Db, 'startSession' | 'withSession' | 'close'> {
    return this;
  }

  /** There is no admin database: its commands run on this one. */
  admin(): Pick<Db, 'command'> & { ping(options?: Options.OperationOptions): Promise<Document> } {
    return { command: this.command.bind(this), ping: (options) => this.command({ ping: 1 }, options) };
  }

  async createCollection<T extends Document = Document>(
    name: string,
    options?: Options.CreateCollectionOptions,
  ): Promise<Collection<T>> {
    const caller = this.caller.with(options);
    await caller.write({ create: name });
    return new Collection(caller.inherited(this.caller), name);
  }

  listCollections<Info extends Pick<CollectionInfo, 'name' | 'type'> = CollectionInfo>(
    filter: Document = {},
    options?: Options.ListCollectionsOptions,
  ): CommandCursor<Info> {
    return new CommandCursor(this.caller, { listCollections: 1, filter: filterFrom(filter) }, options);
  }

  async collections(options?: Options.ListCollectionsOptions): Promise<Collection[]> {
    const infos = await this.listCollections({}, { ...options, nameOnly: true, raw: false }).toArray();
    return infos.map(({ name }) => new Collection(this.caller, name));
  }

  async renameCollection<T extends Document = Document>(
    from: string,
    to: string,
    options?: Options.RenameOptions,
  ): Promise<Collection<T>> {
    return new Collection<T>(this.caller, from).rename(to, options);
  }

  async dropCollection(name: string, options?: Options.OperationOptions): Promise<boolean> {
    return new Collection(this.caller, name).drop(options);
  }

  /** Drops every collection. The handle stays usable; `deleteDatabase` removes the storage itself. */
  async dropDatabase(options?: Options.OperationOptions): Promise<boolean> {
    await this.caller.with(options).write({ dropDatabase: 1 });
    return true;
  }

  async createIndex(
    collection: string,
    key: Options.IndexSpecification,
    options?: Options.CreateIndexesOptions,
    commandOptions?: Options.OperationOptions,
  ): Promise<string> {
    return new Collection(this.caller, collection).createIndex(key, options, commandOptions);
  }

  async indexInformation(collection: string, options?: Options.CursorOptions): Promise<IndexDescriptionCompact> {
    return new Collection(this.caller, collection).indexInformation(options);
  }

  stats(options?: Options.OperationOptions & { scale?: number }): Promise<Document> {
    return this.command({ dbStats: 1 }, options);
  }

  async profilingLevel(options?: Options.OperationOptions): Promise<ProfilingLevel> {
    return PROFILING_LEVELS[Number((await this.command({ profile: -1 }, options)).was)];
  }

  async setProfilingLevel(
    level: ProfilingLevel,
    options?: Options.OperationOptions & { slowms?: number },
  ): Promise<ProfilingLevel> {
    const profile = PROFILING_LEVELS.indexOf(level);
    if (profile < 0) throw new MongoInvalidArgumentError(`the profiling levels are ${PROFILING_LEVELS.join(', ')}`);
    await this.command({ profile }, options);
    return level;
  }

  /** The browser's quota and its promise not to evict, which cover the whole origin. */
  get storage(): OriginStorage {
    return originStorage;
  }

  /** From now on, only this passphrase or key opens the database. Handles that are open stay so. */
  async changePassphrase(passphraseOrKey: string | CryptoKey): Promise<void> {
    await this.caller.connection.changeSecret(requireSecret(passphraseOrKey));
  }

  private listeners(event: keyof DbEvents): Map<unknown, boolean> {
    const { listeners } = this.caller.connection;
    if (Object.hasOwn(listeners, event)) return listeners[event];
    throw new MongoInvalidArgumentError(`there is no '${event}' event, only ${Object.keys(listeners).join(', ')}`);
  }

  on<Event extends keyof DbEvents>(event: Event, listener: DbEvents[Event]): this {
    this.listeners(event).set(listener, false);
    return this;
  }

  once<Event extends keyof DbEvents>(event: Event, listener: DbEvents[Event]): this {
    this.listeners(event).set(listener, true);
    return this;
  }

  off<Event extends keyof DbEvents>(event: Event, listener: DbEvents[Event]): this {
    this.listeners(event).delete(listener);
    return this;
  }

  /** Lets commands that were already sent finish, and refuses later ones. Other handles on the name stay open. */
  close(): Promise<void> {
    return this.caller.connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
