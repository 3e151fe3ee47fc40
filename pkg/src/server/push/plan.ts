// Turns a batch of writes into statements, from what the documents were before it.
//
// Each statement carries every condition of its write, so MongoDB decides whether it applies. The plan assumes that
// all of them do. A write for which that is not enough to go on ends the batch, and begins the next.

import { chunksOf, filesOf } from '../../sync/protocol.js';
import type { Access, Filter } from '../base/access.js';
import { bufferOf, type Exact } from '../base/raw.js';
import { changedMeanwhile, conflict, duplicate, forbidden, missing, Rejection } from '../base/rejection.js';
import { insertOne, type Statement } from '../mongo/statements.js';
import { ABSENT, NOTHING, type Status } from '../mongo/survey.js';
import type { Write } from '../request/writes.js';
import type { Batch } from './batch.js';
import { isFileInsert } from './buckets.js';
import { change } from './change.js';
import type { Pending, Unit } from './units.js';

/** A document that the batch writes to. Chunks are not among these. */
export interface Target {
  before: Status;
  contents?: Uint8Array;
  /** The device made its first step on another version than `contents`, or an upsert on none. */
  isUnseen: boolean;
  /** Whether it exists once `steps` have been applied. */
  exists: boolean;
  steps: Step[];
  /** The number of the last write to it that was planned, with or without a statement. */
  lastSeq: number;
}

/** A write that has a statement for its target. */
export interface Step extends Pending {
  target: Target;
  statement: Statement;
}

export const isUpsertOnExisting = ({ write, statement }: Pick<Step, 'write' | 'statement'>): boolean =>
  write.kind === 'upsert' && statement.op === 'update';

export class Plan {
  readonly statements: Statement[] = [];
  readonly steps: Step[] = [];
  /** By the keys of the writes. */
  readonly targets = new Map<string, Target>();
  /** The write that each statement is for. */
  readonly sources = new Map<Statement, Pending>();
  /** The size of the targets that the device has not seen, which may have to be kept. */
  unseenBytes = 0;

  constructor(
    private readonly batch: Batch,
    private readonly access: Access,
    /** The schema version that the server records. */
    private readonly version = 0,
  ) {}

  private targetOf({ key }: Write): Target {
    let target = this.targets.get(key);
    if (!target) {
      const before = this.batch.statuses.get(key) ?? ABSENT;
      const contents = this.batch.contents.get(key);
      target = { before, contents, isUnseen: false, exists: before.copies > 0, steps: [], lastSeq: 0 };
      this.targets.set(key, target);
    }
    return target;
  }

  /** Whether a write needs to know what the batch's earlier writes have made of its document. */
  mustWait(write: Write): boolean {
    if (write.kind === 'skip') return false;
    if (filesOf(write.collection)) return this.batch.buckets.mustWait(write);
    const { steps, exists } = this.targetOf(write);
    if (steps.length === 0 || !exists) return false;
    // The document of an upsert may have expired by now.
    return write.kind === 'insert' || (write.kind === 'upsert' && this.batch.expiring.has(write.collection));
  }

  /** Adds a write, or else says why it must be rejected. */
  add(pending: Pending): Rejection | undefined {
    const { write } = pending;
    try {
      if (write.kind !== 'skip')
        this.append(pending, filesOf(write.collection) ? this.forChunk(pending) : this.forDocument(pending));
      return undefined;
    } catch (error) {
      if (error instanceof Rejection) return error;
      throw error;
    }
  }

  /** A rejected unit has no statements of its own, but the chunks of its files go. */
  addRejected(unit: Unit): void {
    for (const write of unit.writes) {
      this.targetOf(write).lastSeq = write.seq;
      if (isFileInsert(write)) this.append({ write: unit.writes[0], unit }, this.batch.buckets.abandon(write));
    }
  }

  private append(pending: Pending, statements: Statement[]): void {
    for (const statement of statements) {
      this.statements.push(statement);
      this.sources.set(statement, pending);
    }
  }

  private forChunk({ write, unit }: Pending): Statement[] {
    if (this.batch.buckets.hasAdopted(write)) return [];
    this.checkShape(write);
    return this.batch.buckets.writeChunk(write, unit);
  }

  private forDocument(pending: Pending): Statement[] {
    const { write } = pending;
    const target = this.targetOf(write);
    const statement = this.statementFor(write, target);
    const effects = statement && chunksOf(write.collection) ? this.batch.buckets.writeFile(write, statement.op) : [];
    target.lastSeq = write.seq;
    if (!statement) return [];
    // A first write with a `base` has a statement only if that is the document.
    const { contents } = target;
    const isFirstUnseen = contents && target.steps.length === 0 && !write.fields.has('base') && !write.saw(contents);
    if (contents && !target.isUnseen && (isFirstUnseen || isUpsertOnExisting({ write, statement }))) {
      target.isUnseen = true;
      this.unseenBytes += contents.length;
    }
    const step = { ...pending, target, statement };
    target.exists = statement.op !== 'delete';
    target.steps.push(step);
    this.steps.push(step);
    return [statement, ...effects];
  }

  private checkShape(write: Write): void {
    const { version } = this;
    const shape = Number(write.fields.get('shape') ?? version);
    if (shape < version) throw conflict(`this write was made for schema version ${shape}; the server is at ${version}`);
  }

  /** Undefined if the write is accepted and has nothing to do. */
  private statementFor(write: Write, target: Target): Statement | undefined {
    const { before, contents, exists } = target;
    const isUntouched = target.steps.length === 0;
    const isAlready = (name: 'insert' | 'base') => contents && bufferOf(contents).equals(write.raw(name));
    // A document that a device had before it synced is no conflict if the server has the very same.
    if (write.kind === 'insert' && write.fields.has('adopt') && isUntouched && isAlready('insert')) return undefined;
    this.checkShape(write);
    if (write.kind === 'discard') throw forbidden();
    if (write.inserts && !exists) return insertOne(write.collection, write.document('insert') as Exact);
    // A document that the user cannot read is treated as one that is not there.
    if (!exists || (isUntouched && !before.isReadable)) {
      if (write.kind === 'delete') return undefined;
      throw write.inserts ? forbidden() : missing();
    }
    if (write.kind === 'insert') throw duplicate(['_id']);
    if (isUntouched && !before.writable) throw forbidden();

    const { read, write: writable } = this.access.to(write.collection);
    const conditions: object[] = [read?.query ?? NOTHING, (writable as Filter).query];
    const filter = write.document('filter');
    if (filter) conditions.push(filter);
    // The device's conditions would also run on the twin in another shard, which may be another user's.
    if (before.copies > 1 && (filter || write.document('match'))) throw forbidden();
    const base = write.document('base');
    // Even a document that equals the replacement is refused: two devices may each have added 1 to the same number.
    if (base && isUntouched && !isAlready('base')) throw changedMeanwhile();
    // Only MongoDB knows what the batch has made of the document. It compares numbers by value, whatever their type.
    if (base && !isUntouched) conditions.push({ $expr: { $eq: ['$$ROOT', { $literal: base }] } });
    return change(write.collection, write, conditions);
  }
}
