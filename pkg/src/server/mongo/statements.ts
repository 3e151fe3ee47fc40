// The inserts, updates and deletes that a transaction sends in one `bulkWrite`.

import type { Document } from 'bson';
import { is } from './mongo.js';

/** An index hint. A device's filter must never run on other documents, where an error could tell of them. */
export const BY_ID = { _id: 1 };

export interface Statement {
  op: 'insert' | 'update' | 'delete';
  collection: string;
  /** The rest of an entry in `bulkWrite`'s `ops`. */
  fields: Document;
}

export const insertOne = (collection: string, document: object): Statement => ({
  op: 'insert',
  collection,
  fields: { document },
});

export const deleteMany = (collection: string, filter: object): Statement => ({
  op: 'delete',
  collection,
  fields: { filter, multi: true },
});

export const deleteOne = (collection: string, id: unknown, conditions: object[] = []): Statement => ({
  op: 'delete',
  collection,
  fields: { filter: { $and: [{ _id: is(id) }, ...conditions] }, hint: BY_ID },
});
