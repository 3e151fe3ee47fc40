// What methods resolve to, in the driver's shapes. Under `{ w: 0 }`, `acknowledged` is false and every count is 0.

import type { Document } from 'bson';
import type { IndexDirection, IndexOptions } from './options.js';
import type { InferIdType, WithId } from './schema.js';

export interface InsertOneResult<T = Document> {
  acknowledged: boolean;
  insertedId: InferIdType<T>;
}

export interface InsertManyResult<T = Document> {
  acknowledged: boolean;
  insertedCount: number;
  insertedIds: Record<number, InferIdType<T>>;
}

export interface UpdateResult<T = Document> {
  acknowledged: boolean;
  matchedCount: number;
  modifiedCount: number;
  upsertedCount: number;
  upsertedId: InferIdType<T> | null;
}

export interface DeleteResult {
  acknowledged: boolean;
  deletedCount: number;
}

export interface ModifyResult<T = Document> {
  value: WithId<T> | null;
  lastErrorObject?: Document;
  ok: 0 | 1;
}

export interface IndexDescriptionInfo extends IndexOptions, Document {
  name: string;
  key: Record<string, IndexDirection>;
}

/** Each index's keys, by its name. */
export type IndexDescriptionCompact = Record<string, [path: string, direction: IndexDirection][]>;

export interface CollectionInfo extends Document {
  name: string;
  type: string;
  options?: Document;
}
