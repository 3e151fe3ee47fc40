// The `tx` of a migration on the server: the driver's Db, with every call bound to the migration's transaction.
//
// Only the members listed here exist. Any other is refused by name, so nothing runs outside the transaction.
// Devices run the same function, so it may also hold calls that concern only them. Indexes, validators and the options
// of collections are not synced: calls that change them do nothing here, and calls that read them find none.

import type { Document } from 'bson';
import type { ClientSession, Collection, Db } from 'mongodb';
import { unlessAborted } from '../../abort.js';
import { namedIndex } from '../../arguments.js';
import type { Migrations } from '../../schema/versions.js';
import type { IndexDescription } from '../../types/options.js';
import { Reader } from '../mongo/mongo.js';
import { CommandCursors, snapshotCursor } from './cursors.js';

/** The methods of a collection that take a session, with the position of their options. */
const OPTIONS_AT = {
  aggregate: 1,
  bulkWrite: 1,
  countDocuments: 1,
  deleteMany: 1,
  deleteOne: 1,
  distinct: 2,
  find: 1,
  findOne: 1,
  findOneAndDelete: 1,
  findOneAndReplace: 2,
  findOneAndUpdate: 2,
  initializeOrderedBulkOp: 0,
  initializeUnorderedBulkOp: 0,
  insertMany: 1,
  insertOne: 1,
  replaceOne: 2,
  updateMany: 2,
  updateOne: 2,
} satisfies Partial<Record<keyof Collection, number>>;

const READS = ['countDocuments', 'distinct', 'findOne'];
const BULK_BUILDERS = ['initializeOrderedBulkOp', 'initializeUnorderedBulkOp'];
const INSERTS = ['insertOne', 'insertMany', 'bulkWrite', ...BULK_BUILDERS];

const READ_COMMANDS = ['aggregate', 'distinct', 'find'];
const WRITE_COMMANDS = ['delete', 'findAndModify', 'insert', 'update'];
const IGNORED_COMMANDS = ['collMod', 'create', 'createIndexes', 'dropIndexes'];

const fieldsOf = (value: Document): Document => (value instanceof Map ? Object.fromEntries(value) : value);

const refusal = (what: string) =>
  new Error(`${what} cannot be used in a migration on the server, which is one MongoDB transaction`);

/** `members`, and an error for each other member that `original` has. */
function restricted(original: object, members: Document): Document {
  return new Proxy(members, {
    get(_, name) {
      if (typeof name === 'string' && !(name in members) && name in original) throw refusal(`'${name}'`);
      return Reflect.get(members, name);
    },
  });
}

/** The collections that a migration has written to. */
export interface Footprint {
  written: Set<string>;
  /** Those for which a write may have been an insert, which creates a collection that is not there. */
  inserted: Set<string>;
}

class Binding {
  isOver = false;
  /** Resolves when all calls so far have settled. The migration may have forgotten to await one. */
  settled: Promise<unknown> = Promise.resolve();
  readonly footprint: Footprint = { written: new Set(), inserted: new Set() };
  private readonly cursors = new CommandCursors();

  constructor(
    private readonly db: Db,
    private readonly session: ClientSession,
  ) {}

  private requireRunning(method: string): void {
    // By now the session is in another transaction, or in none.
    if (this.isOver) throw new Error(`'${method}' was called after its migration had ended`);
  }

  /** Calls run one at a time, so that no write comes between two batches of a cursor. */
  private inTurn<T>(method: string, work: () => Promise<T>): Promise<T> {
    this.requireRunning(method);
    const result = this.settled.then(work);
    this.settled = result.catch(() => {});
    return result;
  }

  private noteWrite(collection: string, mayInsert: boolean): void {
    this.footprint.written.add(collection);
    if (mayInsert) this.footprint.inserted.add(collection);
  }

  /** A method of `target` with the session among its options. */
  private bound(target: Document, method: string, optionsAt: number) {
    return (...args: Document[]) => {
      this.requireRunning(method);
      args[optionsAt] = { ...args[optionsAt], session: this.session };
      const call = () => target[method](...args);
      if (method === 'find' || method === 'aggregate') {
        // The driver gives a cursor's clone a session of its own.
        const clone = () => {
          throw refusal("a cursor's 'clone'");
        };
        return snapshotCursor(call(), (work) => this.inTurn(method, work), { clone });
      }
      if (!READS.includes(method)) {
        this.noteWrite(target.collectionName, INSERTS.includes(method) || Boolean(args[optionsAt].upsert));
      }
      if (!BULK_BUILDERS.includes(method)) return this.inTurn(method, call);
      const bulk = call();
      const execute = bulk.execute.bind(bulk);
      bulk.execute = (options?: Document) => this.inTurn('execute', () => execute(options));
      return bulk;
    };
  }

  /**
   * A collection that only devices have may be dropped or renamed. MongoDB cannot do either in a transaction. An empty
   * one counts as absent, since the handler may have created it for this very migration.
   */
  private async requireAbsent(name: string, verb: 'drop' | 'rename'): Promise<void> {
    const hadDocuments = await new Reader(this.db).has(name, [{}]);
    if (!hadDocuments && !(await this.collection(name).findOne({}, { raw: true }))) return;
    throw new Error(
      `a migration cannot ${verb} '${name}', which the server has; move or delete its documents, and drop it later`,
    );
  }

  private async drop(name: string): Promise<boolean> {
    await this.requireAbsent(name, 'drop');
    return false;
  }

  private async rename(from: string, to: string): Promise<Document> {
    await this.requireAbsent(from, 'rename');
    return this.collection(to);
  }

  private async command(command: Document, options?: Document): Promise<Document> {
    const fields = fieldsOf(command);
    const [name, value] = Object.entries(fields)[0] ?? [];
    if (name === 'getMore') return this.cursors.getMore(fields);
    if (WRITE_COMMANDS.includes(name)) {
      const upserts = [fields, ...(fields.updates ?? [])].some((part) => fieldsOf(part).upsert);
      this.noteWrite(value, name === 'insert' || upserts);
    }
    if (READ_COMMANDS.includes(name) || WRITE_COMMANDS.includes(name)) {
      const run = (sent: Document) => this.db.command(sent, { ...options, session: this.session });
      return this.inTurn('command', async () => {
        const reply = await run(command);
        await this.cursors.drain(reply, run);
        return reply;
      });
    }
    if (name === 'drop') await this.drop(value);
    else if (!IGNORED_COMMANDS.includes(name)) throw refusal(`the command '${name}'`);
    return { ok: 1 };
  }

  private collection(name: string, options?: Document): Document {
    const collection = this.db.collection(name, options);
    const bound = Object.fromEntries(
      Object.entries(OPTIONS_AT).map(([method, at]) => [method, this.bound(collection, method, at)]),
    );
    const { collectionName, dbName, namespace } = collection;
    return restricted(collection, {
      ...bound,
      collectionName,
      dbName,
      namespace,
      // The `count` command, which these two use, cannot run in a transaction.
      count: bound.countDocuments,
      estimatedDocumentCount: () => bound.countDocuments({}),
      drop: () => this.drop(name),
      rename: (to: string) => this.rename(name, to),
      createIndex: async (key: IndexDescription['key'], options?: Document) => namedIndex({ ...options, key }).name,
      createIndexes: async (indexes: IndexDescription[]) => indexes.map((index) => namedIndex(index).name),
      dropIndex: async () => ({ ok: 1 }),
      dropIndexes: async () => true,
      indexes: async () => [],
      indexExists: async () => false,
      indexInformation: async (options?: Document) => (options?.full ? [] : {}),
      listIndexes: () => bound.find({ $expr: false }),
      isCapped: async () => false,
      options: async () => ({}),
    });
  }

  database(): Document {
    const { databaseName, namespace } = this.db;
    return restricted(this.db, {
      databaseName,
      namespace,
      aggregate: this.bound(this.db, 'aggregate', 1),
      collection: (name: string, options?: Document) => this.collection(name, options),
      command: (command: Document, options?: Document) => this.command(command, options),
      createCollection: async (name: string) => this.collection(name),
      dropCollection: (name: string) => this.drop(name),
      renameCollection: (from: string, to: string) => this.rename(from, to),
      createIndex: (name: string, ...rest: unknown[]) => this.collection(name).createIndex(...rest),
      indexInformation: (name: string, options?: Document) => this.collection(name).indexInformation(options),
    });
  }
}

/** Runs a migration in the session's transaction, until it and all its calls have ended, or `signal` aborts. */
export async function withMigrationDb(
  db: Db,
  session: ClientSession,
  migration: Migrations[number],
  signal: AbortSignal,
): Promise<Footprint> {
  const binding = new Binding(db, session);
  try {
    // The map is typed for the device's Db, which has the driver's methods.
    const tx = binding.database() as Parameters<typeof migration>[0];
    await unlessAborted(Promise.resolve(migration(tx)), signal);
    return binding.footprint;
  } finally {
    binding.isOver = true;
    await binding.settled;
  }
}
