// The map of migrations, which devices and the sync server share. The server must not load the engine for it.

import { requireDocument } from '../arguments.js';
import type { Db } from '../db.js';
import { MongoInvalidArgumentError } from '../errors.js';

/** By their numbers, which need not be consecutive. A migration's documents have older shapes, so it has no types. */
export type Migrations = Record<number, (tx: Db) => unknown>;

/** The highest number, which is the version of the code. */
export function versionOf(migrations: Migrations): number {
  requireDocument(migrations, "'migrations'");
  if (migrations instanceof Map) throw new MongoInvalidArgumentError("'migrations' must be an object, not a Map");
  let version = 0;
  for (const [number, migration] of Object.entries(migrations)) {
    if (!/^[1-9]\d{0,14}$/.test(number) || typeof migration !== 'function') {
      throw new MongoInvalidArgumentError(
        `'migrations' maps whole numbers from 1 to functions, and '${number}' does not`,
      );
    }
    version = Math.max(version, Number(number));
  }
  return version;
}

/** The number of the first migration that a database at `version` lacks. */
export function nextMigration(migrations: Migrations, version: number): number {
  const numbers = Object.keys(migrations).map(Number);
  return Math.min(...numbers.filter((number) => number > version));
}
