// What an error means for a push: whose fault it is, and what the client may hear of it.

import { BSONError } from 'bson';
import type { Db } from 'mongodb';
import { filesOf } from '../../sync/protocol.js';
import type { Access } from '../base/access.js';
import { Code, codeOf, hasPassingCode, hasPermanentCode } from '../base/codes.js';
import { duplicate, forbidden, Rejection } from '../base/rejection.js';
import { findGranted } from '../mongo/filters.js';
import type { Indexes } from '../mongo/indexes.js';
import { is, Reader } from '../mongo/mongo.js';
import { hasLabel, StatementError, UNKNOWN_COMMIT } from '../mongo/transaction.js';

export function isPermanent(error: unknown): boolean {
  if (error instanceof StatementError) return !hasPassingCode(error);
  // The driver throws the last two for a command that is too large to encode.
  return hasPermanentCode(error) || BSONError.isBSONError(error) || error instanceof RangeError;
}

/** Whether another try may succeed at once. After a commit whose result is unknown, the counter tells. */
export function isTransient(error: unknown): boolean {
  // The error of a statement has no labels.
  if (
    [Code.WriteConflict, Code.NoSuchTransaction, Code.TransactionExceededLifetimeLimitSeconds].includes(codeOf(error))
  )
    return true;
  return hasLabel(error, 'TransientTransactionError') || hasLabel(error, UNKNOWN_COMMIT);
}

/** MongoDB's messages speak only of the document that was written, except that a duplicate reveals another. */
export async function explain(error: unknown, db: Db, access: Access, indexes: Indexes): Promise<Rejection> {
  const code = codeOf(error) || Code.BSONObjectTooLarge;
  if (code === Code.TransactionTooLargeForCache) {
    return new Rejection(code, "this transaction is too large for the server's cache; split it");
  }
  // What comes before the cause may quote the statement, and with it the app's filters.
  if (code !== Code.DuplicateKey)
    return new Rejection(code, (error as Error).message.split(':: caused by :: ').pop() ?? '');
  if (!(error instanceof StatementError)) return forbidden();

  const { collection } = error.statement;
  const { read } = access.to(collection);
  const key = Object.entries(error.details.keyValue ?? {});
  if (!read || filesOf(collection) || key.length === 0) return forbidden();
  const paths = key.map(([path]) => path);
  if (read.matchesAll) return duplicate(paths);
  const hasKey = key.map(([path, value]) => ({ [path]: is(value) }));
  const holders = await findGranted(new Reader(db), collection, { $and: hasKey }, read, {
    projection: { _id: 1 },
    maxBytes: 1,
  });
  if (holders.length === 0) return forbidden();
  // Among several unique indexes, which one is named would tell whether the others are free.
  const isOnly = paths[0] === '_id' || (await indexes.of(collection)).filter((index) => index.isUnique).length === 1;
  return isOnly ? duplicate(paths) : forbidden();
}
