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
/** A transaction makes other writers of its documents wait, so after this long it takes no more units. */
const TRANSACTION_MS = 100;
const MAX_UNITS = 1000;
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

/** Some of these writes can never succeed, and the transaction cannot go on. */
class Spoilt extends Error {
  constructor(
    readonly writes: Write[],
    cause: unknown,
  ) {
    super('a write was rejected', { cause });
  }
}

function recordAfter(unit: Write[], outcomes: Outcome[]): ClientRecord {
  const last = unit[unit.length - 1];
  return { seq: last.seq, stamp: Number(last.fields.get('stamp')), outcomes };
}

export class Push {
  private readonly id: string;
  /** By their first writes: the units that are known to fail. */
  private readonly verdicts = new Map<number, Rejection>();
  /** Up to this write, inserts do not share commands. */
  private singlyUntil = 0;
  /** How many units the next transaction may take. */
  private most = MAX_UNITS;
  /** For how long it may take them. */
  private workMS = TRANSACTION_MS;
  private record: ClientRecord = { seq: 0, stamp: 0, outcomes: [] };

  constructor(
    private readonly db: Db,
    private readonly feed: Feed,
    private readonly access: Access,
    client: string,
    /** The last write that has left the client's outbox. */
    private readonly confirmed: number,
    /** The number of the device's latest migration. */
    readonly schemaVersion = 0,
  ) {
    this.id = recordId(access.user, client);
  }

  /** Applies units of writes if they follow the last that the server has. Either way, says which that is now. */
  async run(after: number, units: Write[][], gone: AbortSignal): Promise<Counter> {
    const deadline = performance.now() + PUSH_MS;
    this.record = await readRecord(new Reader(this.db), this.id);
    // A server that was restored has a lower counter than the client has seen.
    let rest = after === Math.max(this.record.seq, this.confirmed) ? units : [];
    while (rest.length > 0 && this.outcomes.length < MAX_OUTCOMES && performance.now() < deadline && !gone.aborted) {
      try {
        this.record = await this.commit(rest);
        this.feed.nudge();
        this.most = Math.min(4 * this.most, MAX_UNITS);
        rest = rest.filter(([first]) => first.seq > this.record.seq);
      } catch (error) {
        if (error instanceof Spoilt) await this.learn(error, rest);
        else if (error instanceof Overtaken) [this.record, rest] = [await readRecord(new Reader(this.db), this.id), []];
        else throw error;
      }
    }
    return { seq: this.record.seq, stamp: this.record.stamp };
  }

  private get outcomes(): Outcome[] {
    return this.record.outcomes.filter(({ last }) => last > this.confirmed);
  }

  /** Prepares the next try, which stops at the failure, so that no write runs more than a few times. */
  private async learn({ writes, cause }: Spoilt, units: Write[][]): Promise<void> {
    const [first, last] = [writes[0].seq, writes[writes.length - 1].seq];
    // Each insert must pass its filter before the next is tried, or the order of errors could show hidden keys.
    if (writes.length > 1 && last > this.singlyUntil) {
      this.singlyUntil = last;
      return;
    }
    this.verdicts.set(first, await this.explain(cause));
    this.singlyUntil = Math.max(this.singlyUntil, last);
    this.most = units.findIndex(([write]) => write.seq === first) + 1;
  }

  /** One transaction, with as many of the units as fit in it. */
  private async commit(units: Write[][]): Promise<ClientRecord> {
    const session = this.db.client.startSession();
    let [tries, workedUntil] = [0, 0];
    const work = async () => {
      // It met another writer, and a shorter one is less likely to.
      if (tries++ > 0) this.most = Math.ceil(Math.min(this.most, units.length) / 4);
      const applier = new Applier(new Reader(this.db, { session }), this.access, this.feed.catalog.isSharded);
      const { seq, stamp } = this.record;
      // Taking the counter first makes a repeated request fail before it has done any work.
      const planned = recordAfter(units[Math.min(this.most, units.length) - 1], this.outcomes);
      await this.store(applier, { seq, stamp }, planned);
      const { last, outcomes } = await this.apply(applier, units.slice(0, this.most));
      const record = recordAfter(last, [...this.outcomes, ...outcomes.sort((a, b) => a.first - b.first)]);
      if (record.seq !== planned.seq || outcomes.length > 0) await this.store(applier, planned, record);
      workedUntil = performance.now();
      return record;
    };
    try {
      const record = await session.withTransaction(work, {
        readConcern: { level: 'snapshot' },
        writeConcern: MAJORITY,
        readPreference: 'primary',
      });
      // Where a commit is slow, as across shards or regions, each must carry more.
      this.workMS = Math.min(Math.max(TRANSACTION_MS, 4 * (performance.now() - workedUntil)), PUSH_MS / 2);
      return record;
    } finally {
      await session.endSession();
    }
  }

  private async store(applier: Applier, { seq, stamp }: Counter, next: ClientRecord): Promise<void> {
    const update = { q: { _id: this.id, seq, stamp }, u: { $set: { ...next, at: new Date() } }, upsert: seq === 0 };
    const matched = await applier.run({ update: CLIENTS, updates: [update] }).catch((error) => {
      if (error instanceof StatementError && error.details.code === DUPLICATE_KEY) return 0;
      throw error;
    });
    if (!matched) throw new Overtaken();
  }

  private async apply(applier: Applier, units: Write[][]): Promise<{ last: Write[]; outcomes: Outcome[] }> {
    const [outcomes, until] = [[] as Outcome[], performance.now() + this.workMS];
    let at = 0;
    do {
      const first = units[at++];
      const [writes, joins, written] = [[...first], first[0].seq > this.singlyUntil, applier.written];
      const isJoinable = (unit?: Write[]) => unit?.length === 1 && unit[0].kind === 'insert';
      while (joins && isJoinable(first) && isJoinable(units[at])) writes.push(units[at++][0]);
      let rejection = this.verdicts.get(first[0].seq);
      try {
        if (!rejection) await applier.apply(writes, joins);
      } catch (error) {
        if (!isPermanent(error)) throw error;
        const leftNoTrace = error instanceof Rejection && applier.written === written && writes.length === 1;
        if (!leftNoTrace) throw new Spoilt(writes, error);
        rejection = error;
      }
      if (!rejection) continue;
      const reason = { code: rejection.code, message: rejection.message.slice(0, MAX_MESSAGE) };
      outcomes.push({ first: first[0].seq, last: first[first.length - 1].seq, reason });
    } while (at < units.length && performance.now() < until);
    return { last: units[at - 1], outcomes: outcomes.concat(applier.hidden) };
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
