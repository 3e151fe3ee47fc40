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
