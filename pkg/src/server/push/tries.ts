// Finds the unit that can never finish, because MongoDB or the host ends its transaction each time.
//
// A try can take longer than the request that began it, so the count is kept in the client's record. A try that met
// an election or a busy document does not count.

import type { Db } from 'mongodb';
import { Code, codeOf } from '../base/codes.js';
import { Rejection } from '../base/rejection.js';
import { CLIENTS, MAJORITY } from '../mongo/mongo.js';
import { commit } from '../mongo/transaction.js';
import { type ClientRecord, updateRecord } from '../records/counter.js';
import type { Unit } from './units.js';

const MAX_TIMED_OUT = 3;
const MAX_UNFINISHED = 5;
const LARGE_WRITES = 500;
const LARGE_BYTES = 4 << 20;
/** The least that `transactionLifetimeLimitSeconds` can be. Reading the setting takes a privilege. */
const SHORTEST_LIFETIME_MS = 1000;

export const isLarge = ({ writes }: Unit): boolean =>
  writes.length >= LARGE_WRITES || writes.reduce((sum, write) => sum + write.size, 0) >= LARGE_BYTES;

/**
 * MongoDB has its own code only for a transaction that runs out of time during a command. Between two commands, the
 * code is the same as after an election, but a new primary says that it knows no such transaction.
 */
function isTimeout(error: unknown, elapsedMS: number): boolean {
  const wasAborted = codeOf(error) === Code.NoSuchTransaction && (error as Error).message.includes('has been aborted');
  return (
    codeOf(error) === Code.TransactionExceededLifetimeLimitSeconds || (wasAborted && elapsedMS >= SHORTEST_LIFETIME_MS)
  );
}

/** The tries at the unit that follows a record's counter. */
export class Tries {
  /** Whether the last try ran out of time. */
  hasTimedOut = false;
  private timedOut: number;
  private readonly unfinished: number;

  constructor(
    private readonly db: Db,
    private readonly id: string,
    private readonly record: ClientRecord,
  ) {
    this.timedOut = record.tries?.timedOut ?? 0;
    this.unfinished = record.tries?.unfinished ?? 0;
  }

  get rejection(): Rejection | undefined {
    if (this.timedOut < MAX_TIMED_OUT && this.unfinished < MAX_UNFINISHED) return undefined;
    return new Rejection(
      Code.TransactionExceededLifetimeLimitSeconds,
      'the server could not finish this transaction in time; split it',
    );
  }

  /** Runs one try. If it commits, it has removed the count together with the move of the counter. */
  async count<T>(unit: Unit, attempt: () => Promise<T>): Promise<T> {
    this.hasTimedOut = false;
    // A host may kill the handler in the middle of a large unit, so that try is counted before it begins. In a
    // transaction, this fails at once if another request holds the counter.
    const isCountedAhead = isLarge(unit);
    if (isCountedAhead) {
      const begin = { $inc: { 'tries.unfinished': 1 } };
      await commit(this.db, (transaction) => updateRecord(transaction, this.id, this.record, begin));
    }
    const started = performance.now();
    try {
      return await attempt();
    } catch (error) {
      this.hasTimedOut = isTimeout(error, performance.now() - started);
      this.timedOut += Number(this.hasTimedOut);
      if (isCountedAhead || this.hasTimedOut) await this.add(Number(this.hasTimedOut), -Number(isCountedAhead));
      throw error;
    }
  }

  /** The driver's own method repeats this once a new primary is up, and never applies it twice. */
  private async add(timedOut: number, unfinished: number): Promise<void> {
    const $inc = { 'tries.timedOut': timedOut, 'tries.unfinished': unfinished };
    await this.db
      .collection<{ _id: string }>(CLIENTS)
      .updateOne({ _id: this.id, seq: this.record.seq }, { $inc }, { writeConcern: MAJORITY });
  }
}
