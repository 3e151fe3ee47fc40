// The driver's names for parts of our types, so that code which annotates with them compiles.

import type { BSONType, Document } from 'bson';
import type { ExplainVerbosity } from '../constants.js';
import type { Db } from '../db.js';
import type { MongoError } from '../errors.js';
import type { DownloadByNameOptions, DownloadOptions, UploadOptions } from '../gridfs/types.js';
import type { ChangeStreamDocument } from '../live/change-stream.js';
import type { ClientSession } from '../session.js';
import type { AnyBulkWriteOperation } from '../write/bulk.js';
import type { BulkOperation } from '../write/bulk-builder.js';
import type { Filter } from './filter.js';
import type { CollectionOptions, CountDocumentsOptions, CursorOptions, OperationOptions } from './options.js';
import type { UpdateFilter } from './update.js';

/** What `db.client` has. There is no client to make: `open()` gives the database. */
export type MongoClient = Db['client'];
export type Admin = ReturnType<Db['admin']>;
export type AnyError = MongoError | Error;
export type WithSessionCallback<T = unknown> = (session: ClientSession) => Promise<T>;
export type WithTransactionCallback<T = unknown> = WithSessionCallback<T>;

export type StrictFilter<T> = Filter<T>;
export type StrictUpdateFilter<T> = UpdateFilter<T>;
export type MatchKeysAndValues<T> = NonNullable<UpdateFilter<T>['$set']>;
export type StrictMatchKeysAndValues<T> = MatchKeysAndValues<T>;
export type SetFields<T> = NonNullable<UpdateFilter<T>['$addToSet']>;
export type PushOperator<T> = NonNullable<UpdateFilter<T>['$push']>;
export type PullOperator<T> = NonNullable<UpdateFilter<T>['$pull']>;
export type PullAllOperator<T> = NonNullable<UpdateFilter<T>['$pullAll']>;
export type BSONTypeAlias = keyof typeof BSONType;

type Model<T, Kind extends string> = Extract<AnyBulkWriteOperation<T>, Record<Kind, unknown>>[Kind];
export type InsertOneModel<T = Document> = Model<T, 'insertOne'>;
export type UpdateOneModel<T = Document> = Model<T, 'updateOne'>;
export type UpdateManyModel<T = Document> = Model<T, 'updateMany'>;
export type ReplaceOneModel<T = Document> = Model<T, 'replaceOne'>;
export type DeleteOneModel<T = Document> = Model<T, 'deleteOne'>;
export type DeleteManyModel<T = Document> = Model<T, 'deleteMany'>;
export type OrderedBulkOperation = BulkOperation;
export type UnorderedBulkOperation = BulkOperation;

type Change<T, Kind> = ChangeStreamDocument<T> & { operationType: Kind };
export type ChangeStreamInsertDocument<T = Document> = Change<T, 'insert'>;
export type ChangeStreamUpdateDocument<T = Document> = Change<T, 'update'>;
export type ChangeStreamReplaceDocument<T = Document> = Change<T, 'replace'>;
export type ChangeStreamDeleteDocument<T = Document> = Change<T, 'delete'>;
export type ChangeStreamRenameDocument = Change<Document, 'rename'>;
export type ChangeStreamDropDocument = Change<Document, 'drop'>;
export type ChangeStreamDropDatabaseDocument = Change<Document, 'dropDatabase'>;
export type ChangeStreamInvalidateDocument = Change<Document, 'invalidate'>;

export type Abortable = Pick<OperationOptions, 'signal'>;
export type AbstractCursorOptions = CursorOptions;
export type CommandOperationOptions = OperationOptions;
export type CountOptions = CountDocumentsOptions;
export type DbOptions = CollectionOptions;
export type DropCollectionOptions = OperationOptions;
export type DropDatabaseOptions = OperationOptions;
export type DropIndexesOptions = OperationOptions;
export type EstimatedDocumentCountOptions = OperationOptions;
export type ExplainVerbosityLike = ExplainVerbosity;
export type ListIndexesOptions = CursorOptions;
export type RunCommandOptions = OperationOptions;
export type ReadConcernLike = NonNullable<CollectionOptions['readConcern']>;
export type ReadPreferenceLike = NonNullable<CollectionOptions['readPreference']>;
export type WriteConcernSettings = NonNullable<CollectionOptions['writeConcern']>;

export type GridFSBucketWriteStreamOptions = UploadOptions;
export type GridFSBucketReadStreamOptions = DownloadOptions;
export type GridFSBucketReadStreamOptionsWithRevision = DownloadByNameOptions;
