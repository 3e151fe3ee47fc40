// What an error means for a push: whose fault it is, and what the client may hear of it.

import { BSONError } from 'bson';
import type { Db } from 'mongodb';
import { filesOf } from '../sync/protocol.js';
import type { Access } from './access.js';
import type { Indexes } from './indexes.js';
import { codeOf, is, Reader } from './mongo.js';
import { DUPLICATE_KEY, duplicate, forbidden, OBJECT_TOO_LARGE, Rejection } from './rejection.js';
import { hasLabel, StatementError, UNKNOWN_COMMIT } from './transaction.js';

export const INVALID_OPTIONS = 72;
export const WRITE_CONFLICT = 112;
export const NO_SUCH_TRANSACTION = 251;
export const LIFETIME_EXCEEDED = 290;
export const TOO_LARGE_FOR_CACHE = 388;

/** Errors of a whole command that are the write's fault. Any other is the server's, and the client tries again. */
const PERMANENT = [2, 9, 14, 15, 22, 28, 40, 52, 53, 56, 57, 61, 66, 121, 257, 263, 388, 10334, DUPLICATE_KEY];
/** Errors of one statement that are not: the network, a shutdown, an election, a full disk, a moving chunk. */
const PASSING = [
  1, 6, 7, 13, 24, 50, 63, 64, 89, 91, 112, 117, 133, 134, 146, 150, 189, 239, 246, 249, 250, 251, 262, 272, 279, 290,
  365, 9001, 10107, 11600, 11601, 11602, 13388, 13435, 13436, 14031,
];

export function isPermanent(error: unknown): boolean {
  if (error instanceof StatementError) return !PASSING.includes(error.code);
  // The driver throws the last two for a command that is too large to encode.
  return PERMANENT.includes(codeOf(error)) || BSONError.isBSONError(error) || error instanceof RangeError;
}

/** Whether another try may succeed at once. After a commit whose result is unknown, the counter tells. */
export function isTransient(error: unknown): boolean {
  // The error of a statement has no labels.
  if ([WRITE_CONFLICT, NO_SUCH_TRANSACTION, LIFETIME_EXCEEDED].includes(codeOf(error))) return true;
  return hasLabel(error, 'TransientTransactionError') || hasLabel(error, UNKNOWN_COMMIT);
}

/** MongoDB's messages speak only of the document that was written, except that a duplicate reveals another. */
export async function explain(error: unknown, db: Db, access: Access, indexes: Indexes): Promise<Rejection> {
  const code = codeOf(error) || OBJECT_TOO_LARGE;
  if (code === TOO_LARGE_FOR_CACHE) {
    return new Rejection(code, "this transaction is too large for the server's cache; split it");
  }
  // What comes before the cause may quote the statement, and with it the app's filters.
  if (code !== DUPLICATE_KEY)
    return new Rejection(code, (error as Error).message.split(':: caused by :: ').pop() ?? '');
  if (!(error instanceof StatementError)) return forbidden();

  const { collection } = error.statement;
  const { read } = access.to(collection);
  const key = Object.entries(error.details.keyValue ?? {});
  if (!read || filesOf(collection) || key.length === 0) return forbidden();
  const paths = key.map(([path]) => path);
  if (read.matchesAll) return duplicate(paths);
  const hasKey = key.map(([path, value]) => ({ [path]: is(value) }));
  if (!(await new Reader(db).has(collection, [read.query, ...hasKey]))) return forbidden();
  // Among several unique indexes, which one is named would tell whether the others are free.
  const isOnly = paths[0] === '_id' || (await indexes.of(collection)).filter((index) => index.isUnique).length === 1;
  return isOnly ? duplicate(paths) : forbidden();
}
