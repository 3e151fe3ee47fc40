// Applies a client's writes inside a transaction, in batches that take a few round trips however many writes they hold.
//
// A batch reads what its documents are (batch.ts), turns its writes into statements (plan.ts), runs those in order,
// and then judges each (judge.ts). The answers must be those of running and checking one write at a time, or their
// order could tell of hidden documents. Where a batch cannot give them, or a rejected write has left a trace, it throws
// `Restart`: the transaction is aborted, and the next try knows better.

import { chunksOf } from '../../sync/protocol.js';
import { Code, codeOf } from '../base/codes.js';
import { changedMeanwhile, conflict, missing, type Rejection } from '../base/rejection.js';
import type { Statement } from '../mongo/statements.js';
import { type Result, StatementError, type Transaction } from '../mongo/transaction.js';
import { keep } from '../records/conflicts.js';
import { changesOf } from '../request/operators.js';
import type { Backlog } from './backlog.js';
import { type Batch, readBatch } from './batch.js';
import { type Context, knownRejection, Restart } from './context.js';
import { isPermanent } from './failures.js';
import { judge, type Verdict } from './judge.js';
import { isUpsertOnExisting, Plan, type Step } from './plan.js';
import type { Pending, Unit } from './units.js';

/** The documents that a transaction overwrote unseen go to the device in one page. */
const MAX_OVERWRITTEN_BYTES = 40 << 20;

export class Applier {
  private overwrittenBytes = 0;

  constructor(
    private readonly transaction: Transaction,
    private readonly context: Context,
    private readonly backlog: Backlog,
    /** The schema version that the server records. */
    private readonly version: number | undefined,
  ) {}

  /** Applies one batch, and more until its last unit is complete. Gives that unit. */
  async apply(units: Unit[]): Promise<Unit> {
    let rest = units.flatMap((unit) => unit.writes.map((write) => ({ write, unit })));
    let most = rest.length;
    for (;;) {
      const { write, unit } = await this.runBatch(rest.slice(0, most));
      if (write.seq === unit.last) return unit;
      // A batch that ended early has surveyed documents that it did not use, so the next looks less far ahead.
      most = 4 * (write.seq - rest[0].write.seq + 1);
      rest = rest.filter((pending) => pending.unit === unit && pending.write.seq > write.seq);
    }
  }

  /** Gives the last write that it has dealt with. */
  private async runBatch(candidates: Pending[]): Promise<Pending> {
    const { transaction, context } = this;
    const [first] = candidates;
    const batch = await readBatch(transaction, context, candidates);
    const plan = new Plan(batch, context.access, this.version);
    const last = this.fill(plan, batch);
    const results = await this.execute(plan, first);
    const resultOf = (step: Step) => results.get(step.statement) as Result;
    const verdicts = await judge(transaction, context, plan.steps, resultOf);
    for (const [step, verdict] of verdicts) this.record(step, resultOf(step), verdict, first);
    // The device made an upsert without the server's document, and has no other way to learn that version.
    const overwrites = (step: Step) =>
      isUpsertOnExisting(step)
        ? verdicts.get(step)?.is === 'accepted'
        : resultOf(step).isChanged && !step.write.fields.has('additive');
    await transaction.run([...this.keepOverwritten(plan, overwrites, last.unit), ...batch.buckets.save()]);
    return last;
  }

  /** Plans writes until one must wait for the next batch. Gives the last that it has dealt with. */
  private fill(plan: Plan, batch: Batch): Pending {
    const { backlog } = this;
    let last: Pending | undefined;
    for (const pending of batch.writes) {
      const { write, unit } = pending;
      if (last && write.seq <= last.write.seq) continue;
      const begins = write.seq === unit.first;
      if (last && begins && backlog.isFull(plan.unseenBytes)) break;
      let rejection = begins ? this.rejectionAhead(unit) : undefined;
      if (!rejection && plan.mustWait(write)) break;
      rejection ??= plan.add(pending);
      if (!rejection) {
        backlog.rejectedInserts.accept(write);
        last = pending;
      } else if (begins) {
        backlog.reject(unit, rejection);
        plan.addRejected(unit);
        last = { write: unit.writes[unit.writes.length - 1], unit };
      } else if (last) {
        // The unit's earlier writes are run and checked first, since one of them may be the first to fail.
        break;
      } else {
        throw new Restart(unit, rejection);
      }
    }
    return last as Pending;
  }

  private rejectionAhead(unit: Unit): Rejection | undefined {
    const known = knownRejection(this.context.findings, unit);
    if (known || !this.backlog.rejectedInserts.hasOrphan(unit)) return known;
    return missing('the insert that it built on was rejected');
  }

  private async execute(plan: Plan, first: Pending): Promise<Map<Statement, Result>> {
    const { findings, isSharded } = this.context;
    const alone = findings.changesShardKey ? await this.changingIndexedFields(plan.steps) : new Set();
    try {
      return await this.transaction.run(plan.statements, (statement) => alone.has(statement));
    } catch (error) {
      if (isSharded && codeOf(error) === Code.InvalidOptions && !findings.changesShardKey) {
        findings.changesShardKey = true;
        throw new Restart(plan.steps[plan.steps.length - 1].unit);
      }
      const isOfOneWrite = error instanceof StatementError && error.code !== Code.TransactionTooLargeForCache;
      if (!isOfOneWrite || !isPermanent(error)) throw error;
      // The error counts only once the writes before it have passed their checks.
      throw this.restartAt(plan.sources.get(error.statement) as Pending, first, error);
    }
  }

  /** The statements that may change a shard key, whose fields are always indexed. */
  private async changingIndexedFields(steps: Step[]): Promise<Set<Statement>> {
    const statements = new Set<Statement>();
    for (const { write, statement } of steps.filter((step) => step.statement.op === 'update')) {
      const indexes = await this.context.indexes.of(write.collection);
      const indexed = indexes.flatMap(({ paths }) => paths.map((path) => path.split('.')[0]));
      const update = write.document('update');
      if (!update || [...changesOf(update)].some(({ field }) => indexed.includes(field))) statements.add(statement);
    }
    return statements;
  }

  /** Notes a verdict, or throws if the transaction cannot stand with it. */
  private record(step: Step, { isMatched }: Result, verdict: Verdict, first: Pending): void {
    const { write, unit, target } = step;
    // The plan assumed that every step applies. Later statements may depend on that for a delete or an upsert.
    const isBuiltOn =
      (write.kind === 'delete' || write.kind === 'upsert') &&
      (target.lastSeq > write.seq || chunksOf(write.collection) !== undefined);
    if (verdict.is === 'hidden') {
      this.backlog.hide(write);
    } else if (verdict.is === 'rejected') {
      if (isMatched || isBuiltOn || unit.writes.length > 1) throw new Restart(unit, verdict.rejection);
      this.backlog.reject(unit, verdict.rejection);
    } else if (verdict.is === 'unknown' || (write.kind === 'delete' && !isMatched && isBuiltOn)) {
      throw this.restartAt(step, first, changedMeanwhile());
    }
  }

  /** The next try begins a batch with this write. If it began this one, nothing is in doubt, and `failure` stands. */
  private restartAt({ write, unit }: Pending, first: Pending, failure: unknown): Restart {
    if (write === first.write) return new Restart(unit, failure);
    this.context.findings.breaks.add(write);
    return new Restart(unit);
  }

  /** Keeps each document that the device has not seen, if one of its steps `overwrites` it. */
  private keepOverwritten(plan: Plan, overwrites: (step: Step) => boolean, unit: Unit): Statement[] {
    const statements = [];
    for (const { contents, isUnseen, steps } of plan.targets.values()) {
      if (!contents || !isUnseen || !steps.some(overwrites)) continue;
      const overwritten = { first: steps[0].write.seq, last: steps[steps.length - 1].write.seq, document: contents };
      statements.push(...keep(this.context.recordId, overwritten, this.version));
      this.backlog.keep(overwritten);
      this.overwrittenBytes += contents.length;
    }
    if (this.overwrittenBytes > MAX_OVERWRITTEN_BYTES) {
      throw new Restart(unit, conflict('this transaction would overwrite more than 40 MB of changed documents'));
    }
    return statements;
  }
}
