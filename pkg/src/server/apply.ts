// Applies a client's writes inside a transaction, in batches that take a few round trips however many writes they hold.
//
// A batch reads what its documents are (survey.ts), turns its writes into statements (plan.ts), runs those in order,
// and then judges each (judge.ts). The answers must be those of running and checking one write at a time, or their
// order could tell of hidden documents. Where a batch cannot give them, or a rejected write has left a trace, it throws
// `Restart`: the transaction is aborted, and the next try knows better.

import { chunksOf, filesOf } from '../sync/protocol.js';
import type { Access } from './access.js';
import type { Backlog } from './backlog.js';
import { Buckets } from './buckets.js';
import { keep, type Overwritten } from './conflicts.js';

import { deleteExpired } from './expiry.js';
import { INVALID_OPTIONS, isPermanent } from './failures.js';
import { storedKey } from './ids.js';
import type { Indexes } from './indexes.js';
import { judge } from './judge.js';
import { codeOf } from './mongo.js';
import { changesOf } from './operators.js';
import { needsContents, Plan, type Step, type Target } from './plan.js';
import { changedMeanwhile, conflict, missing, Rejection } from './rejection.js';
import type { Statement } from './statements.js';
import { ABSENT, byCollection, NOTHING, survey } from './survey.js';
import { type Result, StatementError, type Transaction } from './transaction.js';
import type { Pending, Unit } from './units.js';
import type { Write } from './writes.js';

/** A batch holds this much of writes, and this much of stored documents, or else one write. */
const WRITE_BYTES = 4 << 20;
const CONTENT_BYTES = 8 << 20;
/** The documents that a transaction overwrote unseen go to the device in one page. */
const MAX_OVERWRITTEN_BYTES = 40 << 20;

/** The transaction must be aborted. With a `failure`, `unit` can never succeed; without, it may at the next try. */
export class Restart extends Error {
  constructor(
    readonly unit: Unit,
    readonly failure?: unknown,
  ) {
    super('the transaction must start again');
  }
}

/** What a request's aborted transactions have shown. */
export interface Findings {
  /** A unit that fails once those before it have been applied. */
  rejected?: { unit: Unit; rejection: Rejection };
  /** The writes that must begin a batch. */
  breaks: Set<Write>;
  /** An update moves its document to another shard, which mongos allows only in a command of its own. */
  changesShardKey: boolean;
}

/** What stays the same throughout a request. */
export interface Context {
  access: Access;
  client: string;
  /** The `_id` of the client's record. */
  recordId: string;
  isSharded: boolean;
  indexes: Indexes;
  findings: Findings;
}

/** The longest start of `items` whose sizes stay within `limit`, and at least one. */
function takeWithin<T>(items: T[], limit: number, sizeOf: (item: T) => number): T[] {
  let total = 0;
  const end = items.findIndex((item, i) => {
    total += sizeOf(item);
    return i > 0 && total > limit;
  });
  return end < 0 ? items : items.slice(0, end);
}

const isFileInsert = (write: Write) => write.inserts && Boolean(chunksOf(write.collection));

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
      // A batch that ended early has surveyed documents in vain, so the next looks less far ahead.
      most = 4 * (write.seq - rest[0].write.seq + 1);
      rest = rest.filter((pending) => pending.unit === unit && pending.write.seq > write.seq);
    }
  }

  private knownRejection(unit: Unit): Rejection | undefined {
    const { rejected } = this.context.findings;
    return rejected?.unit === unit ? rejected.rejection : unit.fault;
  }

  /** Gives the last write that it has dealt with. */
  private async runBatch(candidates: Pending[]): Promise<Pending> {
    const { batch, plan, buckets } = await this.prepare(candidates);
    const last = this.fill(plan, batch, buckets);
    const results = await this.execute(plan, batch[0]);
    const resultOf = (step: Step) => results.get(step.statement) as Result;
    for (const [step, verdict] of await judge(this.transaction, this.context, plan.steps, resultOf)) {
      const { write, unit, target } = step;
      const { isMatched } = resultOf(step);
      // The plan took each step to apply. If one did not, what it planned next may be wrong.
      const isPlain = write.kind === 'update' || write.kind === 'replace';
      const hasMisled = !isPlain && (target.lastSeq > write.seq || Boolean(chunksOf(write.collection)));
      if (verdict.is === 'hidden') this.backlog.hide(write);
      else if (verdict.is === 'rejected') {
        if (isMatched || hasMisled || unit.writes.length > 1) throw new Restart(unit, verdict.rejection);
        this.backlog.reject(unit, verdict.rejection);
      } else if (verdict.is === 'unknown' || (!isMatched && hasMisled && write.kind === 'delete')) {
        throw this.restartFrom(step, batch[0]);
      }
    }
    await this.transaction.run([...this.keepOverwritten(plan, resultOf, last.unit), ...buckets.save()]);
    return last;
  }

  /** Chooses how many of the writes fit in a batch, and reads what their plan needs. */
  private async prepare(candidates: Pending[]): Promise<{ batch: Pending[]; plan: Plan; buckets: Buckets }> {
    const { transaction, version } = this;
    const { access, client, indexes, findings } = this.context;
    const live = (batch: Pending[]) =>
      batch.filter(({ write, unit }) => write.kind !== 'skip' && !this.knownRejection(unit)).map(({ write }) => write);
    const onDocuments = (batch: Pending[]) => live(batch).filter((write) => !filesOf(write.collection));

    let batch = takeWithin(candidates, WRITE_BYTES, ({ write }) =>
      findings.breaks.has(write) && write !== candidates[0].write ? Infinity : write.size,
    );
    const inserts = onDocuments(batch).filter((write) => write.inserts);
    const expiry = await deleteExpired(transaction.db, indexes, inserts);
    await transaction.run(expiry);
    const distinct = new Map(onDocuments(batch).map((write) => [write.key, write]));
    const statuses = await survey(transaction, access, [...distinct.values()]);

    const wanted = new Map<string, Write>();
    batch = takeWithin(batch, CONTENT_BYTES, ({ write }) => {
      const { size } = statuses.get(write.key) ?? ABSENT;
      if (size === 0 || !needsContents(write) || wanted.has(write.key)) return 0;
      wanted.set(write.key, write);
      return size;
    });
    const targets = new Map<string, Target>();
    for (const { key } of onDocuments(batch)) {
      const before = statuses.get(key) ?? ABSENT;
      targets.set(key, { before, exists: before.copies > 0, steps: [], lastSeq: 0 });
    }
    for (const [collection, byIds] of byCollection([...wanted.values()].filter(({ key }) => targets.has(key)))) {
      for (const contents of await transaction.find(collection, [
        byIds,
        access.to(collection).read?.query ?? NOTHING,
      ])) {
        (targets.get(storedKey(collection, contents)) as Target).contents = contents;
      }
    }

    const buckets = new Buckets(access, client);
    const units = new Set(batch.filter(({ write, unit }) => write.seq === unit.first).map(({ unit }) => unit));
    // Any unit that begins here may be rejected, and then the chunks of its files must go.
    await buckets.load(transaction, [
      ...live(batch),
      ...[...units].flatMap(({ writes }) => writes.filter(isFileInsert)),
    ]);
    const expiring = new Set(expiry.map(({ collection }) => collection));
    return { batch, buckets, plan: new Plan(targets, { access, buckets, version, expiring }) };
  }

  /** Plans writes until one must wait for the next batch. Gives the last that it has dealt with. */
  private fill(plan: Plan, batch: Pending[], buckets: Buckets): Pending {
    let last: Pending | undefined;
    let mayKeep = 0;
    for (const pending of batch) {
      const { write, unit } = pending;
      if (last && write.seq <= last.write.seq) continue;
      const begins = write.seq === unit.first;
      if (last && begins && this.backlog.isFull(mayKeep)) break;
      let rejection = this.knownRejection(unit);
      if (begins && this.backlog.rejectedInserts.hasOrphan(unit)) {
        rejection ??= missing('the insert that it built on was rejected');
      }
      const target = plan.targets.get(write.key);
      try {
        if (rejection) throw rejection;
        if (plan.mustWait(write)) break;
        if (target?.contents && target.steps.length === 0 && !hasSeen(write, target.contents)) {
          mayKeep += target.contents.length;
        }
        plan.add(pending);
        this.backlog.rejectedInserts.accept(write);
        last = pending;
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        // The unit's earlier writes are checked first, since one of them may be the first to fail.
        if (!begins && last) break;
        if (!begins) throw new Restart(unit, error);
        this.backlog.reject(unit, error);
        plan.append(
          pending,
          unit.writes.filter(isFileInsert).flatMap((file) => buckets.abandon(file)),
        );
        last = { write: unit.writes[unit.writes.length - 1], unit };
      }
      for (const dealtWith of last === pending ? [write] : unit.writes) {
        const met = plan.targets.get(dealtWith.key);
        if (met) met.lastSeq = dealtWith.seq;
      }
    }
    return last as Pending;
  }

  private async execute(plan: Plan, first: Pending): Promise<Map<Statement, Result>> {
    const { findings, isSharded } = this.context;
    const alone = findings.changesShardKey ? await this.changingIndexedFields(plan.steps) : new Set();
    try {
      return await this.transaction.run(plan.statements, (statement) => alone.has(statement));
    } catch (error) {
      if (isSharded && codeOf(error) === INVALID_OPTIONS && !findings.changesShardKey) {
        findings.changesShardKey = true;
        throw new Restart(plan.steps[plan.steps.length - 1].unit);
      }
      if (!(error instanceof StatementError && isPermanent(error))) throw error;
      const failed = plan.sources.get(error.statement) as Pending;
      // The error counts only once the writes before it have passed their checks.
      throw failed.write === first.write ? new Restart(failed.unit, error) : this.restartFrom(failed, first);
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

  /** The next try begins a batch with this write. If it began this one, another try would end alike. */
  private restartFrom({ write, unit }: Pending, first: Pending): Restart {
    if (write === first.write) return new Restart(unit, changedMeanwhile());
    this.context.findings.breaks.add(write);
    return new Restart(unit);
  }

  /** Keeps each document that the batch changed without the device having seen it, unless it only added to it. */
  private keepOverwritten(plan: Plan, resultOf: (step: Step) => Result, unit: Unit): Statement[] {
    const statements = [];
    for (const { contents, steps } of plan.targets.values()) {
      const destroys = (step: Step) => resultOf(step).isChanged && !step.write.fields.has('additive');
      if (!contents || !steps.some(destroys) || hasSeen(steps[0].write, contents)) continue;
      const overwritten: Overwritten = {
        first: steps[0].write.seq,
        last: steps[steps.length - 1].write.seq,
        document: contents,
      };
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

/** A `base` that differs from the document has no statement. */
const hasSeen = (write: Write, contents: Uint8Array) => write.fields.has('base') || write.saw(contents);
