// The statements that writes become.

import type { Document } from 'bson';
import { is } from './mongo.js';
import type { Exact } from './raw.js';
import type { Write } from './writes.js';

/** A device's filter must never run on other documents, where an error could tell of them. */
const BY_ID = { _id: 1 };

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

/** Updates, replaces or deletes the document of `write`, if it satisfies `conditions`. */
export function change(collection: string, write: Write, conditions: object[]): Statement {
  if (write.kind === 'delete') return deleteOne(collection, write.id, conditions);
  const match = write.document('match');
  // Any condition on an array would give `$` its own position, except inside an `$or`. The second branch is never
  // true, and keeps MongoDB from unwrapping the first.
  const unsteering = { $or: [{ $and: conditions }, { _id: { $exists: false } }] };
  const others = match && conditions.length > 0 ? [unsteering] : conditions;
  const filter = { $and: [{ _id: is(write.id) }, ...others, ...(match ? [match] : [])] };
  const updateMods = (write.document('update') ?? write.replacement) as Exact;
  const arrayFilters = write.fields.get('arrayFilters') as Exact[] | undefined;
  return {
    op: 'update',
    collection,
    fields: { filter, updateMods, hint: BY_ID, ...(arrayFilters && { arrayFilters }) },
  };
}
