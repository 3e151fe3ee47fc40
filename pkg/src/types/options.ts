// The options of each method, under the driver's names.

import type { Document } from 'bson';
import type { DecodeOptions } from '../bson/decode.js';
import type {
  ExplainVerbosity,
  ReadConcernLevel,
  ReadPreferenceMode,
  ReturnDocument,
  WriteConcern,
} from '../constants.js';
import type { ClientSession } from '../session.js';

export type { ExplainVerbosity, ReadPreferenceMode, WriteConcern };

export interface PkFactory {
  createPk(): unknown;
}

export interface BSONSerializeOptions extends Partial<DecodeOptions> {
  /** Leaves out a document's fields that are `undefined`, instead of storing null. */
  ignoreUndefined?: boolean;
}

/** These pass down from the database to its collections and on to each call, and any of them may override one. */
export interface CollectionOptions extends BSONSerializeOptions {
  writeConcern?: WriteConcern;
  readPreference?: ReadPreferenceMode | { mode: ReadPreferenceMode };
  readConcern?: ReadConcernLevel | { level: ReadConcernLevel };
  pkFactory?: PkFactory;
}

export interface OperationOptions extends CollectionOptions {
  comment?: unknown;
  maxTimeMS?: number;
  /** The same as `maxTimeMS`. */
  timeoutMS?: number;
  /** Stops the command. A write that it stops stores nothing. */
  signal?: AbortSignal;
  session?: ClientSession;
}

export interface CollationOptions {
  locale: string;
  strength?: number;
  caseLevel?: boolean;
  caseFirst?: string;
  numericOrdering?: boolean;
  alternate?: string;
  maxVariable?: string;
  backwards?: boolean;
  normalization?: boolean;
}

export type Hint = string | Document;
export type SortDirection = 1 | -1 | 'asc' | 'desc' | 'ascending' | 'descending' | { readonly $meta: string };
export type Sort =
  | string
  | readonly string[]
  | readonly [string, SortDirection]
  | readonly (readonly [string, SortDirection])[]
  | { readonly [path: string]: SortDirection }
  | ReadonlyMap<string, SortDirection>;

export interface MatchOptions {
  collation?: CollationOptions;
  hint?: Hint;
}

export interface DistinctOptions extends OperationOptions, MatchOptions {}

export interface CountDocumentsOptions extends DistinctOptions {
  skip?: number;
  limit?: number;
}

export interface CursorOptions extends OperationOptions {
  batchSize?: number;
}

export interface FindOptions extends CursorOptions, CountDocumentsOptions {
  sort?: Sort;
  projection?: Document;
  let?: Document;
  min?: Document;
  max?: Document;
  returnKey?: boolean;
  showRecordId?: boolean;
  /** On a capped collection: wait at the end for new documents. */
  tailable?: boolean;
  awaitData?: boolean;
  /** How long `tryNext` waits under `awaitData`; a second unless given. */
  maxAwaitTimeMS?: number;
  singleBatch?: boolean;
  noCursorTimeout?: boolean;
  allowPartialResults?: boolean;
  allowDiskUse?: boolean;
}

export type FindOneOptions = Omit<FindOptions, 'batchSize' | 'limit' | 'singleBatch' | 'noCursorTimeout'>;

export interface SearchOptions extends OperationOptions {
  /** The last word also matches longer words, for search as you type. */
  prefix?: boolean;
  limit?: number;
  projection?: Document;
}

export interface InsertOneOptions extends OperationOptions {
  bypassDocumentValidation?: boolean;
  /** Stores `Timestamp(0, 0)` as it is, where an insert or replacement would put the current time. */
  bypassEmptyTsReplacement?: boolean;
}

export interface AggregateOptions extends CursorOptions, InsertOneOptions, MatchOptions {
  let?: Document;
  allowDiskUse?: boolean;
}

export interface BulkWriteOptions extends InsertOneOptions {
  /** False goes on after a write fails. */
  ordered?: boolean;
  let?: Document;
}

export interface DeleteOptions extends OperationOptions, MatchOptions {
  let?: Document;
}

export interface ReplaceOptions extends DeleteOptions, InsertOneOptions {
  upsert?: boolean;
  /** Which document to take, if several match. */
  sort?: Sort;
}

export interface UpdateOptions extends ReplaceOptions {
  arrayFilters?: Document[];
}

export interface FindOneAndDeleteOptions extends DeleteOptions {
  sort?: Sort;
  projection?: Document;
  includeResultMetadata?: boolean;
}

export interface FindOneAndReplaceOptions extends FindOneAndDeleteOptions, ReplaceOptions {
  returnDocument?: ReturnDocument;
}

export interface FindOneAndUpdateOptions extends FindOneAndReplaceOptions, UpdateOptions {}

export type IndexDirection = number | 'text' | 'hashed' | '2d' | '2dsphere';
type IndexKey = { readonly [path: string]: IndexDirection } | ReadonlyMap<string, IndexDirection>;
type IndexPart = string | readonly [string, IndexDirection] | IndexKey;
export type IndexSpecification = IndexPart | readonly IndexPart[];

export interface IndexOptions {
  name?: string;
  unique?: boolean;
  sparse?: boolean;
  hidden?: boolean;
  background?: boolean;
  partialFilterExpression?: Document;
  expireAfterSeconds?: number;
  collation?: CollationOptions;
  weights?: Document;
  default_language?: string;
  language_override?: string;
  textIndexVersion?: number;
  '2dsphereIndexVersion'?: number;
}

export interface IndexDescription extends IndexOptions {
  key: IndexKey;
}

export interface CreateIndexesOptions extends OperationOptions, IndexOptions {}

export interface CollectionDefinition {
  capped?: boolean;
  size?: number;
  max?: number;
  validator?: Document;
  validationLevel?: 'off' | 'strict' | 'moderate';
  validationAction?: 'error' | 'warn';
  changeStreamPreAndPostImages?: { enabled: boolean };
  collation?: CollationOptions;
  clusteredIndex?: { key: Document; unique: boolean; name?: string };
  /** Makes it a view: what `pipeline` gives on this collection or view. */
  viewOn?: string;
  pipeline?: Document[];
}

export interface CreateCollectionOptions extends OperationOptions, CollectionDefinition {}

export interface ListCollectionsOptions extends CursorOptions {
  nameOnly?: boolean;
  authorizedCollections?: boolean;
}

export interface RenameOptions extends OperationOptions {
  dropTarget?: boolean;
}
