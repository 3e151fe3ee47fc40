// A transaction, and MongoDB's `bulkWrite`, which runs many statements of any kind in one round trip.

import { type Document, serialize } from 'bson';
import type { ClientSession, Db } from 'mongodb';
import { groupsWithin } from '../base/sizes.js';
import { MAJORITY, Reader } from './mongo.js';
import type { Statement } from './statements.js';

/** A command holds no more than this, or one statement. */
const COMMAND_BYTES = 4 << 20;
const MAX_COMMITS = 3;
const OPTIONS = { readConcern: { level: 'snapshot' }, writeConcern: MAJORITY, readPreference: 'primary' } as const;

export const UNKNOWN_COMMIT = 'UnknownTransactionCommitResult';

export const hasLabel = (error: unknown, label: string): boolean =>
  Boolean((error as { errorLabels?: string[] }).errorLabels?.includes(label));

export interface Result {
  isMatched: boolean;
  isChanged: boolean;
}

/** An error of one statement, as MongoDB gave it. It has aborted the transaction. */
export class StatementError extends Error {
  readonly code: number;

  constructor(
    readonly statement: Statement,
    readonly details: Document,
    /** The results of the statements that ran before it. */
    readonly results: Map<Statement, Result>,
  ) {
    super(details.errmsg);
    this.code = details.code;
  }
}

/** Reads and writes in the transaction that `session` has open. */
export class Transaction extends Reader {
  constructor(
    db: Db,
    private readonly session: ClientSession,
  ) {
    super(db, { session });
  }

  /** Runs the statements in order, and stops at the first error. */
  async run(statements: Statement[], goesAlone = (_: Statement) => false): Promise<Map<Statement, Result>> {
    const results = new Map<Statement, Result>();
    const admin = new Reader(this.db.client.db('admin'), { session: this.session });
    const sizeOf = (statement: Statement) => (goesAlone(statement) ? COMMAND_BYTES : serialize(statement).length);
    for (const command of groupsWithin(statements, COMMAND_BYTES, sizeOf)) {
      const names = [...new Set(command.map(({ collection }) => collection))];
      const { cursor } = await admin.command({
        bulkWrite: 1,
        ops: command.map(({ op, collection, fields }) => ({ [op]: names.indexOf(collection), ...fields })),
        nsInfo: names.map((name) => ({ ns: `${this.db.databaseName}.${name}` })),
        cursor: { batchSize: command.length + 1 },
      });
      for (const reply of cursor.firstBatch) {
        if (!reply.ok) throw new StatementError(command[reply.idx], reply, results);
        results.set(command[reply.idx], { isMatched: reply.n > 0, isChanged: (reply.nModified ?? reply.n) > 0 });
      }
    }
    return results;
  }
}

/** Runs `work` once and commits. The caller decides whether a failure is worth another try. */
export function commit<T>(db: Db, work: (transaction: Transaction) => Promise<T>): Promise<T> {
  return abortAfter(db, async (transaction, session) => {
    const result = await work(transaction);
    // A commit that never arrived would hold its locks for the transaction's whole lifetime, so it is sent again.
    for (let tries = 1; ; tries++) {
      try {
        await session.commitTransaction();
        return result;
      } catch (error) {
        if (tries === MAX_COMMITS || !hasLabel(error, UNKNOWN_COMMIT)) throw error;
      }
    }
  });
}

/** Runs `work` in a transaction that is aborted unless `work` commits it. */
export async function abortAfter<T>(
  db: Db,
  work: (transaction: Transaction, session: ClientSession) => Promise<T>,
): Promise<T> {
  const session = db.client.startSession();
  try {
    session.startTransaction(OPTIONS);
    return await work(new Transaction(db, session), session);
  } finally {
    await session.endSession();
  }
}
