// Opening, listing and deleting databases.

import { refuseOptions, requireDocument, requireName } from './arguments.js';
import { Caller, onlySettings } from './caller.js';
import { Connection } from './connection.js';
import { type AnySchema, Db, type Schema } from './db.js';
import { connectLocal, deleteStored, listStored, secretsInUse } from './engine/local.js';
import { type Place, placeFrom, type StorageOptions, storageFrom } from './engine/place.js';
import type { Platform } from './engine/platform.js';
import { secretOption } from './engine/secret.js';
import type { Secret } from './engine/transport.js';
import type { WorkerOption } from './engine/worker/client.js';
import { MongoAPIError, MongoInvalidArgumentError, type MongoServerError } from './errors.js';
import type { DeclaredCollection } from './schema/declared.js';
import { connectionWithSchema } from './schema/gate.js';
import { type Migrations, versionOf } from './schema/versions.js';
import type { CollectionOptions } from './types/options.js';

export interface OpenOptions<S = AnySchema> extends CollectionOptions, StorageOptions {
  /** The budget of the page cache; 128 MB unless given. */
  cacheBytes?: number;
  /** Encrypts a new database, and opens one that was encrypted with it. */
  passphrase?: string;
  /** In place of a passphrase: an AES-GCM key that may encrypt and decrypt. */
  key?: CryptoKey;
  /** Collections and indexes to create, if they are missing, before any other call runs. */
  collections?: { [Name in keyof S]?: DeclaredCollection } & Record<string, DeclaredCollection>;
  /** Each runs once, in a transaction that also stores its number, before `collections` and any other call. */
  migrations?: Migrations;
  /** Runs the engine in a worker: `true`, or one of the app's that imports `satcheldb/worker`. */
  worker?: WorkerOption;
}

export interface Open {
  /** Returns at once. The database is connected by its first use, or by `ready()`. */
  // biome-ignore lint/style/useShorthandFunctionType: editors show the comment of a call signature
  <S extends Schema<S> = AnySchema>(name: string, options?: OpenOptions<NoInfer<S>>): Db<S>;
}

const isWorkerOption = (worker: unknown) =>
  ['undefined', 'boolean', 'function'].includes(typeof worker) || 'postMessage' in Object(worker);

export const opener =
  (platform: Platform): Open =>
  (name, options) => {
    requireName(name, "a database's name");
    const { storage, path, cacheBytes, worker, collections, migrations, passphrase, key, ...rest } = options ?? {};
    const place = placeFrom(platform, name, { storage, path });
    const settings = onlySettings(rest, 'open()');
    if (collections !== undefined) requireDocument(collections, 'collections');
    if (migrations !== undefined) versionOf(migrations);
    if (!isWorkerOption(worker)) {
      throw new MongoInvalidArgumentError("'worker' must be a boolean, a Worker or a function that makes one");
    }
    const secret = secretOption(passphrase, key);
    if (!secret && options && ('passphrase' in options || 'key' in options)) {
      throw new MongoInvalidArgumentError(
        "the 'passphrase' or 'key' is undefined; leave it out to store data unencrypted",
      );
    }
    const engine = connectLocal(platform, { ...place, cacheBytes, worker }, secret);
    return new Db(new Caller(connectionWithSchema(name, engine, { collections, migrations }, settings), settings));
  };

function onlyStored(options: StorageOptions | undefined, method: string): StorageOptions {
  const { storage, path, ...rest } = options ?? {};
  refuseOptions(rest, method);
  if (storage !== 'memory') return { storage, path };
  throw new MongoInvalidArgumentError(`${method} is for stored databases; one in memory ends with its last handle`);
}

export interface DeleteOptions extends StorageOptions, Pick<OpenOptions, 'passphrase' | 'key'> {
  /** Deletes the database even if it has, or may have, writes that sync has not sent. */
  force?: boolean;
}

/** How many writes sync has not sent, or undefined if none of `secrets` opens the database. */
async function unsentWrites(platform: Platform, place: Place, secrets: (Secret | undefined)[]) {
  for (const secret of secrets) {
    const engine = connectLocal(platform, { ...place, cacheBytes: undefined, worker: undefined }, secret);
    try {
      return (await new Caller(new Connection(place.name, engine)).run({ syncState: 1 })).pending ?? 0;
    } catch (error) {
      const { codeName = '' } = error as MongoServerError;
      // What cannot be read cannot be sent either.
      if (['DataCorruption', 'UnsupportedFormat'].includes(codeName)) return 0;
      if (['KeyRequired', 'WrongKey', 'NotEncrypted'].includes(codeName)) continue;
      if (codeName.startsWith('Storage')) (error as Error).message += '; { force: true } deletes it without opening it';
      throw error;
    } finally {
      await engine.close();
    }
  }
}

/** Removes a database, if it is there. */
export const deleter =
  (platform: Platform) =>
  async (name: string, options?: DeleteOptions): Promise<void> => {
    requireName(name, "a database's name");
    const { force, passphrase, key, ...where } = options ?? {};
    const place = placeFrom(platform, name, onlyStored(where, 'deleteDatabase()'));
    const secrets = new Set([...secretsInUse(place), secretOption(passphrase, key), undefined]);
    // Opening a folder would make a database in it.
    const mayExist = !place.path || platform.files?.holdsDatabase(place.path);
    const unsent = force || !mayExist ? 0 : await unsentWrites(platform, place, [...secrets]);
    if (unsent !== 0) {
      const reason = unsent
        ? `has ${unsent} writes that sync has not sent; flush() them`
        : 'is encrypted, and may have writes that sync has not sent; give its passphrase or key';
      throw new MongoAPIError(`'${name}' ${reason}, or delete it with { force: true }`);
    }
    await deleteStored(platform, place);
  };

/** The databases of this origin, or those in the folder `path`. */
export const lister =
  (platform: Platform) =>
  async (options?: StorageOptions): Promise<{ databases: { name: string }[]; ok: 1 }> => {
    const storage = storageFrom(platform, onlyStored(options, 'listDatabases()'));
    return { databases: await listStored(platform, storage, options?.path), ok: 1 };
  };
