// All that every main entry exports, less the three functions that depend on the platform.

export type { Document } from 'bson';
export {
  Binary,
  BSONError,
  BSONRegExp,
  BSONSymbol,
  BSONType,
  Code,
  DBRef,
  Decimal128,
  Double,
  Int32,
  Long,
  MaxKey,
  MinKey,
  ObjectId,
  Timestamp,
  UUID,
} from 'bson';
export { Collection } from '../collection.js';
export type { DbEvents, VersionChange } from '../connection.js';
export {
  ExplainVerbosity,
  MongoErrorLabel,
  ProfilingLevel,
  ReadConcern,
  ReadConcernLevel,
  ReadPreference,
  ReadPreferenceMode,
  ReturnDocument,
  WriteConcern,
} from '../constants.js';
export { AbstractCursor } from '../cursor/abstract.js';
export { AggregationCursor } from '../cursor/aggregation.js';
export {
  CommandCursor,
  CommandCursor as ListCollectionsCursor,
  CommandCursor as ListIndexesCursor,
} from '../cursor/command.js';
export { FindCursor } from '../cursor/find.js';
export { Db } from '../db.js';
export type { StorageOptions } from '../engine/place.js';
export type { WorkerOption } from '../engine/worker/client.js';
export * from '../errors.js';
export {
  MongoDatabaseLockedError,
  MongoDataCorruptionError,
  MongoEngineCrashError,
  MongoKeyRequiredError,
  MongoNotEncryptedError,
  MongoQuotaExceededError,
  MongoSchemaVersionError,
  MongoStorageClearedError,
  MongoStorageError,
  MongoUnknownCommitResultError,
  MongoUnsupportedFormatError,
  MongoWrongKeyError,
} from '../faults.js';
export { GridFSBucket } from '../gridfs/bucket.js';
export type * from '../gridfs/types.js';
export { GridFSBucketWriteStream } from '../gridfs/upload.js';
export {
  ChangeStream,
  type ChangeStreamDocument,
  type ChangeStreamOptions,
  type ResumeToken,
  type UpdateDescription,
} from '../live/change-stream.js';
export { LiveQuery, type Observer, type Unsubscribe } from '../live/query.js';
export type { DeleteOptions, OpenOptions } from '../open.js';
export type { DeclaredCollection } from '../schema/declared.js';
export type { Migrations } from '../schema/versions.js';
export { ClientSession, type ClientSessionOptions, type TransactionOptions } from '../session.js';
export type { OriginStorage } from '../storage.js';
export type * from '../types/aliases.js';
export type { Condition, Filter, FilterOperators, NumericType, RootFilterOperators } from '../types/filter.js';
export type * from '../types/options.js';
export type * from '../types/results.js';
export type { Flatten, InferIdType, OptionalId, OptionalUnlessRequiredId, WithId, WithoutId } from '../types/schema.js';
export type { UpdateFilter } from '../types/update.js';
export type { AnyBulkWriteOperation } from '../write/bulk.js';
export type { BulkOperation, FindOperators } from '../write/bulk-builder.js';
export { BulkWriteResult, MongoBulkWriteError, WriteError } from '../write/bulk-result.js';
