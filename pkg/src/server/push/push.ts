// Pushes. Writes and the client's counter change in one transaction, so a repeated request applies nothing twice.

import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Db } from 'mongodb';
import type { Counter } from '../../sync/protocol.js';
import type { Access } from '../base/access.js';
import { Code, codeOf } from '../base/codes.js';
import { Rejection } from '../base/rejection.js';
import type { Feed } from '../feed/feed.js';
import { Indexes } from '../mongo/indexes.js';
import { commit, type Transaction } from '../mongo/transaction.js';
import { forgetOverwritten } from '../records/conflicts.js';
import { type ClientRecord, openRecord, recordId, type Upgrade, updateRecord } from '../records/counter.js';
import { checkVersion } from '../records/schema.js';
import type { Write } from '../request/writes.js';
import { Applier } from './apply.js';
import { Backlog } from './backlog.js';
import { type Context, knownRejection, Restart } from './context.js';
import { deleteExpiredHolder } from './expiry.js';
import { explain, isPermanent, isTransient } from './failures.js';
import { isLarge, Tries } from './tries.js';
import { Unit } from './units.js';

/** After this long, a push answers with how far it has come. */
const PUSH_MS = 10_000;
/** A transaction makes other writers of its documents wait, so it takes only so many writes, or one unit. */
const MAX_WRITES = 1000;
const FIRST_RETRY_MS = 5;
const LAST_RETRY_MS = 500;

/** Another request has moved the counter, or is about to. */
class Overtaken extends Error {}

const counterAfter = ({ writes, last }: Unit): Counter => ({
  seq: last,
  stamp: Number(writes[writes.length - 1].fields.get('stamp')),
});

export class Push {
  private readonly context: Context;
  /** How many units the next transaction may take. It shrinks after a failure, so that little work is done twice. */
  private most = MAX_WRITES;

  constructor(
    private readonly db: Db,
    private readonly feed: Feed,
    access: Access,
    client: string,
    /** The last write that has left the client's outbox. */
    private readonly confirmed: number,
    /** The number of the device's latest migration. */
    private readonly schemaVersion: number,
  ) {
    this.context = {
      access,
      client,
      recordId: recordId(access.user, client),
      isSharded: feed.catalog.isSharded,
      indexes: new Indexes(db),
      findings: { breaks: new Set(), changesShardKey: false },
    };
  }

  /** Applies units of writes if they follow the last that the server has. Either way, says which that is now. */
  async run(after: number, writes: Write[][], due: AbortSignal): Promise<Counter> {
    const { db, confirmed, context } = this;
    const deadline = performance.now() + PUSH_MS;
    const isOver = () => due.aborted || performance.now() > deadline;
    let record = await openRecord(db, context.recordId);
    if (record.kept.bytes > 0 && record.kept.last <= confirmed)
      await forgetOverwritten(db, context.recordId, confirmed);
    const upgradedAfter = this.upgradeIn(record).after;
    // A server that was restored has a lower counter than the client has seen.
    const follows = after === Math.max(record.seq, confirmed);
    let rest = follows ? writes.map((unit) => new Unit(unit, context.access, upgradedAfter)) : [];
    while (rest.length > 0 && !new Backlog(record, confirmed).isFull()) {
      const next = await this.advance(record, rest, isOver);
      this.feed.nudge();
      if (!next) break;
      record = next;
      rest = isOver() ? [] : rest.filter((unit) => unit.first > next.seq);
    }
    const { seq, stamp } = rest.length > 0 ? await openRecord(db, context.recordId) : record;
    return { seq, stamp };
  }

  /**
   * Commits at least one unit, unless another request is in the way. Once it has learnt something from a failure it goes
   * on even if the client has gone, since a repeat of the request would have to learn it again.
   */
  private async advance(record: ClientRecord, rest: Unit[], isOver: () => boolean): Promise<ClientRecord | undefined> {
    const { findings, recordId } = this.context;
    const tries = new Tries(this.db, recordId, record);
    for (let delay = FIRST_RETRY_MS; ;) {
      if (tries.rejection) findings.rejected = { unit: rest[0], rejection: tries.rejection };
      const units = this.choose(rest);
      try {
        const attempt = () => commit(this.db, (transaction) => this.work(transaction, record, units));
        const isCounted = units.length === 1 && !knownRejection(findings, units[0]);
        const next = await (isCounted ? tries.count(units[0], attempt) : attempt());
        this.most = Math.min(4 * units.filter((unit) => unit.last <= next.seq).length, MAX_WRITES);
        return next;
      } catch (error) {
        if (error instanceof Overtaken) return undefined;
        if (error instanceof Restart) await this.learn(error, units);
        else if (isPermanent(error)) await this.narrowDown(error, units);
        else if (!isTransient(error)) throw error;
        else if (isOver() && units.length === 1 && !tries.hasTimedOut) {
          // A busy document is no fault. Nor is the counter's lock, which an earlier request for these writes may hold.
          if (codeOf(error) === Code.WriteConflict) return undefined;
          throw error;
        } else {
          // It met another writer, an election or MongoDB's time limit. A shorter transaction is less likely to.
          this.most = Math.ceil(units.length / 4);
          await sleep(delay * Math.random());
          delay = Math.min(2 * delay, LAST_RETRY_MS);
        }
      }
    }
  }

  /** A large unit goes alone, so that it is clear which one MongoDB could not finish. */
  private choose(rest: Unit[]): Unit[] {
    const units = rest.slice(0, this.most);
    const end = units.findIndex((unit) => isLarge(unit) || unit.last - units[0].first >= MAX_WRITES);
    return end < 0 ? units : units.slice(0, Math.max(1, end));
  }

  /** Halves the next try, to find the unit that caused an error which names none. */
  private async narrowDown(error: unknown, units: Unit[]): Promise<void> {
    if (units.length === 1) await this.learn(new Restart(units[0], error), units);
    else this.most = Math.ceil(units.length / 2);
  }

  /** Prepares the next try, which stops at the failure. What was found of later units may no longer hold. */
  private async learn({ unit, failure }: Restart, units: Unit[]): Promise<void> {
    const { access, indexes, findings } = this.context;
    this.most = units.indexOf(unit) + 1;
    if (!failure) return;
    // The unit was already being rejected, and storing that has failed. So the fault is the server's.
    if (knownRejection(findings, unit)) throw failure;
    if (await deleteExpiredHolder(this.db, indexes, failure)) return;
    const rejection = failure instanceof Rejection ? failure : await explain(failure, this.db, access, indexes);
    findings.rejected = { unit, rejection };
  }

  private upgradeIn({ upgrade, seq }: ClientRecord): Upgrade {
    const { schemaVersion } = this;
    return upgrade?.schemaVersion === schemaVersion ? upgrade : { schemaVersion, after: seq };
  }

  private async work(transaction: Transaction, record: ClientRecord, units: Unit[]): Promise<ClientRecord> {
    const { context, confirmed } = this;
    const backlog = new Backlog(record, confirmed);
    const planned = { ...counterAfter(units[units.length - 1]), ...backlog.toStored() };
    const upgrade = this.upgradeIn(record);
    const isConfirmed = { last: { $lte: confirmed } };
    // Taking the counter first makes a repeated request fail before it has done any work.
    const isTaken = await updateRecord(transaction, context.recordId, record, {
      $set: { seq: planned.seq, stamp: planned.stamp, kept: planned.kept, upgrade, at: new Date() },
      $pull: { outcomes: isConfirmed, rejectedInserts: isConfirmed },
      $max: { confirmed },
      $unset: { tries: 1 },
    });
    if (!isTaken) throw new Overtaken();
    const version = await checkVersion(transaction, this.schemaVersion);
    const last = await new Applier(transaction, context, backlog, version).apply(units);
    const next = { ...counterAfter(last), ...backlog.toStored() };
    if (!isDeepStrictEqual(next, planned)) await updateRecord(transaction, context.recordId, planned, { $set: next });
    return { ...next, upgrade };
  }
}
