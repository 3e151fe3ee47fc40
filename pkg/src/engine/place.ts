// Where a database is kept, from the options of `open`, `deleteDatabase` and `listDatabases`.

import { MongoCompatibilityError, MongoInvalidArgumentError } from '../errors.js';
import type { Files, Platform } from './platform.js';

export type Storage = 'indexeddb' | 'file' | 'memory';

export interface StorageOptions {
  /** Unless given, 'indexeddb' where there is one, and 'file' in Node. Memory lasts until the last handle closes. */
  storage?: Storage;
  /** The folder of a database on disk; `./<name>.satchel` unless given. */
  path?: string;
}

export interface Place {
  name: string;
  storage: Storage;
  /** Absolute, and only for files. */
  path: string | undefined;
}

export function storageFrom({ files }: Platform, { storage, path }: StorageOptions): Storage {
  if (path !== undefined) {
    if (typeof path !== 'string' || path === '') throw new MongoInvalidArgumentError("'path' must name a folder");
    if ((storage ?? 'file') !== 'file') throw new MongoInvalidArgumentError(`the storage '${storage}' has no 'path'`);
    return 'file';
  }
  // Electron's renderers may have both.
  if (storage === undefined) return files && !('indexedDB' in globalThis) ? 'file' : 'indexeddb';
  if (storage === 'indexeddb' || storage === 'file' || storage === 'memory') return storage;
  throw new MongoCompatibilityError(`the storage '${storage}' is not supported; use 'indexeddb', 'file' or 'memory'`);
}

export function placeFrom(platform: Platform, name: string, options: StorageOptions): Place {
  const storage = storageFrom(platform, options);
  if (storage !== 'file') return { name, storage, path: undefined };
  // The engine checks names too, but this one is about to become a path.
  if (/[/\\.\0]/.test(name))
    throw new MongoInvalidArgumentError(`'${name}' is no database name; a folder goes in 'path'`);
  return { name, storage, path: requireFiles(platform).pathOf(name, options.path) };
}

export const isSamePlace = (a: Place, b: Place): boolean =>
  a.name === b.name && a.storage === b.storage && a.path === b.path;

export function requireFiles({ files }: Platform): Files {
  if (files) return files;
  throw new MongoCompatibilityError(
    "files on disk need Node, and this is satcheldb's build for browsers; in Electron, serve() them from the main process",
  );
}

export function requireIndexedDB(): void {
  try {
    if (globalThis.indexedDB) return;
  } catch {
    // Where storage is denied, reading it may throw.
  }
  const problem =
    'indexedDB' in globalThis
      ? "this page is not allowed to store data: a sandboxed frame needs allow-same-origin, and the browser's settings must allow site data"
      : 'there is no IndexedDB here';
  throw new MongoCompatibilityError(
    `${problem}; for a database that is not kept, use open(name, { storage: 'memory' })`,
  );
}
