// MongoDB's TTL monitor runs once a minute. Until then an expired document would make a new one a duplicate, or be
// deleted with an upsert's changes in it. So a push first deletes the expired documents that its inserts could meet.
// Only the server's own indexes and clock decide what has expired.

import type { Db } from 'mongodb';
import { Code } from '../base/codes.js';
import { isStorableId } from '../base/ids.js';
import type { Index, Indexes } from '../mongo/indexes.js';
import { is, Reader } from '../mongo/mongo.js';
import { deleteMany, type Statement } from '../mongo/statements.js';
import { StatementError } from '../mongo/transaction.js';
import type { Write } from '../request/writes.js';

const ID_INDEX: Index = { paths: ['_id'], isUnique: true };

const serverTime = async (reader: Reader): Promise<Date> => (await reader.command({ hello: 1 })).localTime;

const isTtl = ({ paths, expireAfterSeconds = -1 }: Index) => expireAfterSeconds >= 0 && paths.length === 1;

/** The values that an index on `path` holds for a document, or for a list of them. */
function valuesAt(value: unknown, path: string[]): unknown[] {
  if (Array.isArray(value)) return value.flatMap((item) => valuesAt(item, path));
  if (path.length === 0) return [value ?? null];
  return value instanceof Map ? valuesAt(value.get(path[0]), path.slice(1)) : [null];
}

function expiredUnder({ paths: [path], expireAfterSeconds = 0, partialFilter }: Index, now: Date): object {
  return { $and: [{ [path]: { $lt: new Date(now.getTime() - 1000 * expireAfterSeconds) } }, partialFilter ?? {}] };
}

/** Statements that delete the expired documents that share an `_id` or a unique key with one of `inserts`. */
export async function deleteExpired(db: Db, indexes: Indexes, inserts: Write[]): Promise<Statement[]> {
  const statements = [];
  let now: Date | undefined;
  for (const [collection, writes] of Map.groupBy(inserts, (write) => write.collection)) {
    const all = await indexes.of(collection);
    const documents = writes.map((write) => write.document('insert'));
    // With a compound key this finds more than the very keys, but all that it deletes have expired.
    const sharing = (path: string) => ({ [path]: { $in: valuesAt(documents, path.split('.')).filter(isStorableId) } });
    for (const ttl of all.filter(isTtl)) {
      now ??= await serverTime(new Reader(db));
      for (const unique of [ID_INDEX, ...all.filter((index) => index.isUnique)]) {
        const statement = deleteMany(collection, { $and: [...unique.paths.map(sharing), expiredUnder(ttl, now)] });
        // A statement has one collation. That of a partial TTL index says what may be deleted, so it comes first.
        const { collation } = ttl.partialFilter ? ttl : unique;
        if (collation) statement.fields.collation = collation;
        statements.push(statement);
      }
    }
  }
  return statements;
}

/**
 * The key that an update gives a document is known only once it has failed as a duplicate. This deletes the document
 * that holds the key if it has expired, and says whether there was one.
 */
export async function deleteExpiredHolder(db: Db, indexes: Indexes, error: unknown): Promise<boolean> {
  if (!(error instanceof StatementError) || error.code !== Code.DuplicateKey) return false;
  const { op, collection } = error.statement;
  if (op !== 'update') return false;
  const ttls = (await indexes.of(collection)).filter(isTtl);
  if (ttls.length === 0) return false;
  const reader = new Reader(db);
  const now = await serverTime(reader);
  // Under a collation, the error has sort keys in place of strings, and no query can ask for those. So more
  // documents may go, but all have expired.
  const { keyValue = {}, collation } = error.details;
  const key = Object.entries(keyValue).filter(([, value]) => !collation || typeof value !== 'string');
  const deletes = ttls.map((ttl) => ({
    q: { $and: [...key.map(([path, value]) => ({ [path]: is(value) })), expiredUnder(ttl, now)] },
    limit: 0,
    ...(ttl.collation && { collation: ttl.collation }),
  }));
  return (await reader.write({ delete: collection, deletes })) > 0;
}
