// Errors for faults that MongoDB does not have, with a class for each thing that an app may do next.

import type { Document } from 'bson';
import { MongoRuntimeError, MongoServerError } from './errors.js';

/** The browser's storage failed, or refused. Unless a subclass says otherwise, nothing was written. */
export class MongoStorageError extends MongoServerError {
  override name = 'MongoStorageError';
}

/** Reading and deleting still work. */
export class MongoQuotaExceededError extends MongoStorageError {
  override name = 'MongoQuotaExceededError';
}

/** A stored record is missing or damaged. What does not depend on it is still readable. */
export class MongoDataCorruptionError extends MongoStorageError {
  override name = 'MongoDataCorruptionError';
}

/** A newer release wrote this database, and it was left untouched. */
export class MongoUnsupportedFormatError extends MongoStorageError {
  override name = 'MongoUnsupportedFormatError';
}

/** The write is stored whole or not at all, and only reading can tell which. */
export class MongoUnknownCommitResultError extends MongoStorageError {
  override name = 'MongoUnknownCommitResultError';
}

/** The database was cleared or deleted while open. The handle goes on with whatever is stored now. */
export class MongoStorageClearedError extends MongoStorageError {
  override name = 'MongoStorageClearedError';
}

/** Another process or thread has the database's files open. Calls work once it has closed them. */
export class MongoDatabaseLockedError extends MongoStorageError {
  override name = 'MongoDatabaseLockedError';
}

/** Newer code has migrated the database, or is doing so. Nothing was written. */
export class MongoSchemaVersionError extends MongoStorageError {
  override name = 'MongoSchemaVersionError';
}

export class MongoWrongKeyError extends MongoStorageError {
  override name = 'MongoWrongKeyError';
}

export class MongoKeyRequiredError extends MongoStorageError {
  override name = 'MongoKeyRequiredError';
}

export class MongoNotEncryptedError extends MongoStorageError {
  override name = 'MongoNotEncryptedError';
}

/** The wasm trapped. A write that was under way is stored whole or not at all. */
export class MongoEngineCrashError extends MongoRuntimeError {
  override name = 'MongoEngineCrashError';
}

const FIRST_STORAGE_CODE = 900_001;

/** The codes of `src/error.rs` that the binding layer raises or tests for itself. */
export const STORAGE_CODES = {
  StorageFailure: FIRST_STORAGE_CODE,
  QuotaExceeded: 900_002,
  DataCorruption: 900_003,
  StorageDisconnected: 900_006,
  StorageCleared: 900_008,
  DatabaseLocked: 900_015,
  WrongKey: 900_020,
  KeyRequired: 900_021,
  NotEncrypted: 900_022,
  SchemaVersion: 900_030,
};

export type StorageCodeName = keyof typeof STORAGE_CODES;

const CLASSES: Record<string, typeof MongoStorageError> = {
  QuotaExceeded: MongoQuotaExceededError,
  DataCorruption: MongoDataCorruptionError,
  UnsupportedFormat: MongoUnsupportedFormatError,
  UnknownCommitResult: MongoUnknownCommitResultError,
  StorageCleared: MongoStorageClearedError,
  DatabaseLocked: MongoDatabaseLockedError,
  SchemaVersion: MongoSchemaVersionError,
  WrongKey: MongoWrongKeyError,
  KeyRequired: MongoKeyRequiredError,
  NotEncrypted: MongoNotEncryptedError,
};

/** The error that a failed reply reports. */
export function errorFrom(reply: Document): MongoServerError {
  const code = Number(reply.code);
  const isStorage = code >= FIRST_STORAGE_CODE && code < FIRST_STORAGE_CODE + 100;
  return new (isStorage ? (CLASSES[reply.codeName] ?? MongoStorageError) : MongoServerError)(reply);
}

/** Throws the error that a reply reports, if it does. */
export function succeeded(reply: Document): Document {
  if (reply.ok !== 1 && Number(reply.ok) !== 1) throw errorFrom(reply);
  return reply;
}

/** The error that the engine would give for a fault that is found outside it. */
export const storageError = (codeName: StorageCodeName, errmsg: string): MongoServerError =>
  errorFrom({ ok: 0, errmsg, code: STORAGE_CODES[codeName], codeName });
