// Pushes. Writes and the client's counter change in one transaction, so a repeated request applies nothing twice.

import { BSONError } from 'bson';
import type { Db } from 'mongodb';
import { type Counter, filesOf } from '../sync/protocol.js';
import type { Access } from './access.js';
import { Applier, StatementError } from './apply.js';
import { type ClientRecord, type Outcome, readRecord, recordId } from './counter.js';
import type { Feed } from './feed.js';
import { CLIENTS, codeOf, is, MAJORITY, Reader } from './mongo.js';
import { forbidden, Rejection, type Write } from './writes.js';

/** With this many outcomes unconfirmed, a client must pull before it pushes more. */
const MAX_OUTCOMES = 2000;
/** After this long, a push answers with how far it has come. */
const PUSH_MS = 10_000;
const TRANSACTION_MS = 90_000;
const MAX_MESSAGE = 500;
const DUPLICATE_KEY = 11000;

/** Errors of a whole command that are the write's fault. Any other is the server's, and the client tries again. */
const PERMANENT = [2, 9, 14, 15, 22, 28, 40, 52, 53, 56, 57, 61, 66, 121, 257, 263, 388, 10334, DUPLICATE_KEY];
/** Errors of one statement that are not: the network, a shutdown, an election, a full disk, a moving chunk. */
const PASSING = [
  1, 6, 7, 13, 24, 50, 63, 64, 89, 91, 112, 117, 133, 134, 146, 150, 189, 239, 246, 249, 250, 251, 262, 272, 279, 290,
  9001, 10107, 11600, 11601, 11602, 13388, 13435, 13436, 14031,
];

/** Another request moved the counter first. */
class Overtaken extends Error {}

export class Push {
  private readonly id: string;
  private readonly deadline = performance.now() + PUSH_MS;
  private record: ClientRecord = { seq: 0, stamp: 0, outcomes: [] };

  constructor(
    private readonly db: Db,
    private readonly feed: Feed,
    private readonly access: Access,
    client: string,
    /** The last write that has left the client's outbox. */
    private readonly confirmed: number,
  ) {
    this.id = recordId(access.user, client);
  }

  /** Applies units of writes if they follow the last that the server has. Either way, says which that is now. */
  async run(after: number, units: Write[][]): Promise<Counter> {
    this.record = await readRecord(new Reader(this.db), this.id);
    // A server that was restored has a lower counter than the client has seen.
    if (units.length > 0 && after === Math.max(this.record.seq, this.confirmed)) {
      try {
        await this.settle(units);
      } catch (error) {
        if (!(error instanceof Overtaken)) throw error;
        this.record = await readRecord(new Reader(this.db), this.id);
      } finally {
        this.feed.nudge();
      }
    }
    return { seq: this.record.seq, stamp: this.record.stamp };
  }

  private get outcomes(): Outcome[] {
    return this.record.outcomes.filter(({ last }) => last > this.confirmed);
  }

  /** Tries all at once, and halves them until each failure is one unit's. False if it had to stop. */
  private async settle(units: Write[][], joinsInserts = true): Promise<boolean> {
    if (this.outcomes.length >= MAX_OUTCOMES) return false;
    const writes = units.flat();
    const [first, last] = [writes[0], writes[writes.length - 1]];
    try {
      await this.commit(last, async (applier) => {
        await applier.apply(writes, joinsInserts);
        return applier.hidden;
      });
    } catch (error) {
      if (!isPermanent(error)) throw error;
      const half = units.length >> 1;
      if (half > 0) return (await this.settle(units.slice(0, half))) && this.settle(units.slice(half));
      // Each insert must pass its filter before the next is tried, or the order of errors could show hidden keys.
      if (joinsInserts && writes.length > 1) return this.settle(units, false);
      const { code, message } = await this.explain(error);
      const reason = { code, message: message.slice(0, MAX_MESSAGE) };
      await this.commit(last, async () => [{ first: first.seq, last: last.seq, reason }]);
    }
    return performance.now() < this.deadline;
  }

  private async commit(last: Write, work: (applier: Applier) => Promise<Outcome[]>): Promise<void> {
    const { seq, stamp } = this.record;
    const session = this.db.client.startSession();
    const inTransaction = async () => {
      const applier = new Applier(new Reader(this.db, { session }), this.access, this.feed.catalog.isSharded);
      const update = (q: object, $set: object, upsert = false) =>
        applier.run({ update: CLIENTS, updates: [{ q, u: { $set }, upsert }] });
      const next = { seq: last.seq, stamp: Number(last.fields.get('stamp')), outcomes: this.outcomes };
      const hasMoved = await update({ _id: this.id, seq, stamp }, { ...next, at: new Date() }, seq === 0).catch(
        (error) => {
          if (error instanceof StatementError && error.details.code === DUPLICATE_KEY) return 0;
          // A fault of the counter is never a write's.
          throw isPermanent(error) ? new Error(`cannot update ${CLIENTS}`, { cause: error }) : error;
        },
      );
      if (!hasMoved) throw new Overtaken();
      const added = await work(applier);
      if (added.length === 0) return next;
      next.outcomes = next.outcomes.concat(added);
      await update({ _id: this.id }, next);
      return next;
    };
    try {
      this.record = await session.withTransaction(inTransaction, {
        readConcern: { level: 'snapshot' },
        writeConcern: MAJORITY,
        readPreference: 'primary',
        timeoutMS: TRANSACTION_MS,
      });
    } finally {
      await session.endSession();
    }
  }

  /** MongoDB's messages speak only of the document that was written, except that a duplicate reveals another. */
  private async explain(error: unknown): Promise<Rejection> {
    if (error instanceof Rejection) return error;
    if (!(error instanceof StatementError)) {
      return codeOf(error) === DUPLICATE_KEY
        ? forbidden()
        : new Rejection(codeOf(error) || 10334, (error as Error).message);
    }
    const { collection, details } = error;
    if (details.code !== DUPLICATE_KEY) return new Rejection(details.code, error.message);
    const [{ read }, fields] = [this.access.to(collection), Object.entries(details.keyValue ?? {})];
    if (!read || filesOf(collection) || fields.length === 0) return forbidden();
    const reader = new Reader(this.db);
    let isVisible =
      read.matchesAll ||
      (await reader.has(collection, [read.query, ...fields.map(([path, value]) => ({ [path]: is(value) }))]));
    if (isVisible && !read.matchesAll && fields[0][0] !== '_id') {
      // Among several unique indexes, which one is named would tell whether the others are free.
      isVisible = (await this.db.collection(collection).indexes()).filter((index) => index.unique).length === 1;
    }
    const paths = fields.map(([path]) => path).join(' and ');
    return isVisible ? new Rejection(DUPLICATE_KEY, `another document has the same ${paths}`) : forbidden();
  }
}

function isPermanent(error: unknown): boolean {
  if (error instanceof StatementError) return !PASSING.includes(error.details.code);
  // The driver throws the last two for a command that is too large to encode.
  return (
    error instanceof Rejection ||
    PERMANENT.includes(codeOf(error)) ||
    BSONError.isBSONError(error) ||
    error instanceof RangeError
  );
}
