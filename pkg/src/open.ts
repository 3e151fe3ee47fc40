// Opening, listing and deleting databases.

import { requireDocument, requireName } from './arguments.js';
import { Caller, onlySettings, type Settings } from './caller.js';
import { Collection } from './collection.js';
import { Connection } from './connection.js';
import { type AnySchema, Db, type Schema } from './db.js';
import { connectLocal, deleteStored, listStored } from './engine/local.js';
import { placeFrom, type StorageOptions, storageFrom } from './engine/place.js';
import type { Platform } from './engine/platform.js';
import { secretOption } from './engine/secret.js';
import { LazyTransport, type Link } from './engine/transport.js';
import { MongoInvalidArgumentError } from './errors.js';
import type { CollectionDefinition, CollectionOptions, IndexDescription } from './types/options.js';

export interface DeclaredCollection extends CollectionDefinition {
  indexes?: readonly IndexDescription[];
}

export interface OpenOptions<S = AnySchema> extends CollectionOptions, StorageOptions {
  /** The budget of the page cache; 128 MB unless given. */
  cacheBytes?: number;
  /** Encrypts a new database, and opens one that was encrypted with it. */
  passphrase?: string;
  /** In place of a passphrase: an AES-GCM key that may encrypt and decrypt. */
  key?: CryptoKey;
  /** Collections and indexes to create, if they are missing, before any other call runs. */
  collections?: { [Name in keyof S]?: DeclaredCollection } & Record<string, DeclaredCollection>;
}

export interface Open {
  /** Returns at once. The database is connected by its first use, or by `ready()`. */
  // biome-ignore lint/style/useShorthandFunctionType: editors show the comment of a call signature
  <S extends Schema<S> = AnySchema>(name: string, options?: OpenOptions<NoInfer<S>>): Db<S>;
}

export const opener =
  (platform: Platform): Open =>
  (name, options) => {
    requireName(name, "a database's name");
    const { storage, path, cacheBytes, collections, passphrase, key, ...rest } = options ?? {};
    const place = placeFrom(platform, name, { storage, path });
    const settings = onlySettings(rest, 'open()');
    if (collections !== undefined) requireDocument(collections, 'collections');
    const engine = connectLocal(platform, { ...place, cacheBytes }, secretOption(passphrase, key));
    const transport = collections ? declaring(collections, name, engine, settings) : engine;
    return new Db(new Caller(new Connection(name, transport), settings));
  };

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

function onlyStored(options: StorageOptions | undefined, method: string): StorageOptions {
  const { storage, path, ...rest } = options ?? {};
  for (const name in rest) throw new MongoInvalidArgumentError(`${method} does not support the option '${name}'`);
  if (storage !== 'memory') return { storage, path };
  throw new MongoInvalidArgumentError(`${method} is for stored databases; one in memory ends with its last handle`);
}

/** Removes a database, if it is there. */
export const deleter =
  (platform: Platform) =>
  async (name: string, options?: StorageOptions): Promise<void> => {
    requireName(name, "a database's name");
    await deleteStored(platform, placeFrom(platform, name, onlyStored(options, 'deleteDatabase()')));
  };

/** The databases of this origin, or those in the folder `path`. */
export const lister =
  (platform: Platform) =>
  async (options?: StorageOptions): Promise<{ databases: { name: string }[]; ok: 1 }> => {
    const storage = storageFrom(platform, onlyStored(options, 'listDatabases()'));
    return { databases: await listStored(platform, storage, options?.path), ok: 1 };
  };
