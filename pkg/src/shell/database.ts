// `db`, and the connection and sessions behind it.

import { GridFSBucket } from '../gridfs/bucket.js';
import type { ClientSession, Document } from '../index.js';
import { Collection, TARGET, withCollections } from './collection.js';
import { type Context, callOptions, type Target } from './context.js';
import { Aggregation, type Cursor, changes } from './cursor.js';
import { PRINTED } from './format.js';
import { helpOn } from './help.js';
import { group, mapReduce } from './map-reduce.js';
import { type Any, type Callable, callBack } from './runtime.js';
import { isPlain } from './values.js';

/** The MongoDB whose answers satcheldb gives. */
export const SERVER_VERSION = '8.0.0';

const driver = ({ [TARGET]: { context, name } }: Database) => context.open(name);
const options = (database: Database, own?: Document): Any => ({ ...callOptions(database[TARGET]), ...own });

export class Database {
  readonly [TARGET]: Target;

  private constructor(target: Target) {
    this[TARGET] = target;
  }

  static at(target: Target): Database {
    return withCollections(new Database(target), (name) => Collection.named(target, name));
  }

  getName(): string {
    return this[TARGET].name;
  }

  toString(): string {
    return this.getName();
  }

  [PRINTED](): string {
    return this.getName();
  }

  help(): string {
    return helpOn('database');
  }

  version(): string {
    return SERVER_VERSION;
  }

  getCollection(name: string): Collection {
    return Collection.named(this[TARGET], name);
  }

  getSiblingDB(name: string): Database {
    return Database.at({ ...this[TARGET], name: databaseName(name) });
  }

  getMongo(): Mongo {
    return new Mongo(this[TARGET]);
  }

  getBucket(bucketName = 'fs'): GridFSBucket {
    const bucket = new GridFSBucket(driver(this), { bucketName });
    const files = this.getCollection(`${bucketName}.files`);
    return Object.assign(bucket, {
      find: (filter?: Document) => files.find(filter),
      [PRINTED]: () => `GridFSBucket(${this.getName()}.${bucketName})`,
    });
  }

  async getCollectionInfos(filter: Document = {}): Promise<Document[]> {
    return driver(this).listCollections(filter, options(this)).toArray();
  }

  async getCollectionNames(): Promise<string[]> {
    return (await this.getCollectionInfos()).map(({ name }) => name).sort();
  }

  async createCollection(name: string, definition?: Document): Promise<Document> {
    return this.runCommand({ create: name, ...definition });
  }

  async createView(name: string, viewOn: string, pipeline: Document[], options?: Document): Promise<Document> {
    return this.createCollection(name, { ...options, viewOn, pipeline });
  }

  async dropDatabase(): Promise<Document> {
    await driver(this).dropDatabase(options(this));
    return { ok: 1, dropped: this.getName() };
  }

  aggregate(...args: unknown[]): unknown {
    return Aggregation.start(this[TARGET], undefined, args);
  }

  async watch(pipeline?: Document[], own?: Document): Promise<Cursor> {
    return changes(this[TARGET], driver(this).watch(pipeline, options(this, own)));
  }

  async stats(scale?: Any): Promise<Document> {
    return this.runCommand({ dbStats: 1, scale: isPlain(scale) ? scale.scale : scale });
  }

  async getProfilingStatus(): Promise<Document> {
    return this.runCommand({ profile: -1 });
  }

  async getProfilingLevel(): Promise<number> {
    return (await this.getProfilingStatus()).was;
  }

  async setProfilingLevel(level: number, slow?: number | Document): Promise<Document> {
    return this.runCommand({ profile: level, ...(typeof slow === 'number' ? { slowms: slow } : slow) });
  }

  /** The commands that run JavaScript, or span databases, are the shell's own; the engine has the rest. */
  async runCommand(command: Document | string): Promise<Document> {
    const target = this[TARGET];
    const body = typeof command === 'string' ? { [command]: 1 } : command;
    if (!isPlain(body)) throw new TypeError('runCommand needs a command, such as { ping: 1 }');
    const [name] = Object.keys(body);
    const { [name]: first, ...rest } = body;
    switch (name?.toLowerCase()) {
      case 'mapreduce':
        return mapReduce(target, first, rest);
      case 'group': {
        const { ns, ...definition } = first;
        return group(target, ns, definition);
      }
      case 'listdatabases':
        return this.getMongo().getDBs();
      default:
        return driver(this).command(body, options(this));
    }
  }

  async adminCommand(command: Document | string): Promise<Document> {
    return this.runCommand(command);
  }
}

/** MongoDB's rule, which also keeps a name from being a path. */
function databaseName(name: unknown): string {
  if (typeof name === 'string' && /^[^/\\. "$\0]{1,63}$/.test(name)) return name;
  throw new TypeError(
    `'${name}' is not a database's name, which has 1 to 63 characters and none of / \\ . " $ or space`,
  );
}

export class Mongo {
  readonly #target: Target;

  constructor({ context, name }: Target) {
    this.#target = { context, name };
  }

  getDB(name: string): Database {
    return Database.at(this.#target).getSiblingDB(name);
  }

  /** As in MongoDB, a database without collections is left out. One that cannot be read, being encrypted, has no size. */
  async getDBs(): Promise<Document> {
    const { context } = this.#target;
    const databases: Document[] = [];
    for (const name of (await context.databaseNames()).sort()) {
      const stats = await context
        .open(name)
        .stats()
        .catch(() => undefined);
      if (stats?.collections !== 0) databases.push({ name, sizeOnDisk: stats?.totalSize ?? null, empty: false });
    }
    return { databases, totalSize: databases.reduce((sum, { sizeOnDisk }) => sum + sizeOnDisk, 0), ok: 1 };
  }

  async getDBNames(): Promise<string[]> {
    return (await this.getDBs()).databases.map(({ name }: Document) => name);
  }

  /** A session belongs to the database that was current. */
  startSession(own?: Document): Session {
    const { context, name } = this.#target;
    return new Session(context, context.open(name).startSession(own));
  }

  [PRINTED](): string {
    return 'satcheldb';
  }
}

export class Session {
  readonly #context: Context;
  readonly #session: ClientSession;

  constructor(context: Context, session: ClientSession) {
    this.#context = context;
    this.#session = session;
  }

  getDatabase(name: string): Database {
    return Database.at({ context: this.#context, name, session: this.#session });
  }

  startTransaction(own?: Document): void {
    this.#session.startTransaction(own);
  }

  async commitTransaction(): Promise<void> {
    await this.#session.commitTransaction();
  }

  async abortTransaction(): Promise<void> {
    await this.#session.abortTransaction();
  }

  async withTransaction(work: Callable, own?: Document): Promise<unknown> {
    return this.#session.withTransaction(async () => callBack(work, undefined), own);
  }

  async endSession(): Promise<void> {
    await this.#session.endSession();
  }

  hasEnded(): boolean {
    return this.#session.hasEnded;
  }

  [PRINTED](): string {
    return `{ id: UUID('${this.#session.id.id}') }`;
  }
}
