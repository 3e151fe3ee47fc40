// Opening, listing and deleting databases.

import { requireDocument, requireName } from './arguments.js';
import { DEFAULT_DECODING, decode } from './bson/decode.js';
import { Caller, onlySettings, type Settings, succeeded } from './caller.js';
import { Collection } from './collection.js';
import { Connection } from './connection.js';
import { type AnySchema, Db, type Schema } from './db.js';
import { connectLocal, deleteStored, listStored } from './engine/local.js';
import { secretOption } from './engine/secret.js';
import { LazyTransport, type Link } from './engine/transport.js';
import { MongoCompatibilityError } from './errors.js';
import type { CollectionDefinition, CollectionOptions, IndexDescription } from './types/options.js';

export interface DeclaredCollection extends CollectionDefinition {
  indexes?: readonly IndexDescription[];
}

export interface OpenOptions<S = AnySchema> extends CollectionOptions {
  /** 'indexeddb' unless given. A database in memory lasts until its last handle closes. */
  storage?: 'indexeddb' | 'memory';
  /** The budget of the page cache; 128 MB unless given. */
  cacheBytes?: number;
  /** Encrypts a new database, and opens one that was encrypted with it. */
  passphrase?: string;
  /** In place of a passphrase: an AES-GCM key that may encrypt and decrypt. */
  key?: CryptoKey;
  /** Collections and indexes to create, if they are missing, before any other call runs. */
  collections?: { [Name in keyof S]?: DeclaredCollection } & Record<string, DeclaredCollection>;
}

/** Returns at once. The database is connected by its first use, or by `ready()`. */
export function open<S extends Schema<S> = AnySchema>(name: string, options?: OpenOptions<NoInfer<S>>): Db<S> {
  requireName(name, "a database's name");
  const { storage = 'indexeddb', cacheBytes, collections, passphrase, key, ...rest } = options ?? {};
  if (storage !== 'indexeddb' && storage !== 'memory') {
    throw new MongoCompatibilityError(`the storage '${storage}' is not supported; use 'indexeddb' or 'memory'`);
  }
  const settings = onlySettings(rest, 'open()');
  if (collections !== undefined) requireDocument(collections, 'collections');
  const engine = connectLocal(name, { storage, cacheBytes }, secretOption(passphrase, key));
  const transport = collections ? declaring(collections, name, engine, settings) : engine;
  return new Db(new Caller(new Connection(name, transport), settings));
}

/** Holds commands back until the collections exist, so that no write can slip past a declared unique index. */
function declaring(collections: Record<string, DeclaredCollection>, name: string, engine: Link, settings: Settings) {
  const caller = new Caller(new Connection(name, { ...engine, onFault() {} }), settings);
  const declare = async ([collection, { indexes, ...definition }]: [string, DeclaredCollection]) => {
    // createIndexes makes a plain collection itself, and does not mind one that was changed since.
    if (!indexes?.length || Object.keys(definition).length > 0) {
      await caller.with(definition).write({ create: collection });
    }
    if (indexes?.length) await new Collection(caller, collection).createIndexes(indexes);
  };
  const gate = new LazyTransport(async () => {
    await Promise.all(Object.entries(collections).map(declare));
    return engine;
  });
  return {
    ...engine,
    execute: (command, attachments) => gate.execute(command, attachments),
    close: () => gate.drained().then(() => engine.close()),
  } satisfies Link;
}

/** Removes a database from IndexedDB, if it is there. */
export async function deleteDatabase(name: string): Promise<void> {
  succeeded(decode(await deleteStored(requireName(name, "a database's name")), DEFAULT_DECODING));
}

/** This origin's satcheldb databases in IndexedDB. */
export async function listDatabases(): Promise<{ databases: { name: string }[]; ok: 1 }> {
  return { databases: succeeded(decode(await listStored(), DEFAULT_DECODING)).databases, ok: 1 };
}
