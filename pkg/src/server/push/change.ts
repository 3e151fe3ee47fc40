// The statement for a write to a document that exists.

import type { Exact } from '../base/raw.js';
import { is } from '../mongo/mongo.js';
import { BY_ID, deleteOne, type Statement } from '../mongo/statements.js';
import type { Write } from '../request/writes.js';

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
