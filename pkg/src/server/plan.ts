// Turns a batch of writes into statements, from what the documents were before it.
//
// Each statement carries every condition of its write, so MongoDB decides whether it applies. The plan assumes that
// all of them do. A write for which that is not enough to go on ends the batch, and begins the next.

import { chunksOf, filesOf } from '../sync/protocol.js';
import type { Access, Filter } from './access.js';
import type { Buckets } from './buckets.js';
import { bufferOf, type Exact } from './raw.js';
import { changedMeanwhile, conflict, duplicate, forbidden, missing } from './rejection.js';
import { change, insertOne, type Statement } from './statements.js';
import { NOTHING, type Status } from './survey.js';
import type { Pending } from './units.js';
import type { Write } from './writes.js';

/** A document that the batch writes to. Chunks are not among these. */
export interface Target {
  before: Status;
  /** Its bytes before the batch, if the user may read them and a write has a use for them. */
  contents?: Uint8Array;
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

export interface Circumstances {
  access: Access;
  buckets: Buckets;
  /** The schema version that the server records. */
  version: number | undefined;
  /** The collections that have a TTL index, among those that the batch inserts into. */
  expiring: Set<string>;
}

/** Whether the plan or its checks may need the bytes of the document that a write meets. */
export function needsContents({ kind, fields }: Write): boolean {
  if (kind === 'insert') return fields.has('adopt');
  return !fields.has('additive') || fields.has('filter') || fields.has('base');
}

export class Plan {
  readonly statements: Statement[] = [];
  readonly steps: Step[] = [];
  /** The write that each statement is for. */
  readonly sources = new Map<Statement, Pending>();

  constructor(
    /** By the keys of the writes. */
    readonly targets: Map<string, Target>,
    private readonly circumstances: Circumstances,
  ) {}

  /** Whether a write needs to know what the batch's earlier writes have made of its document. */
  mustWait(write: Write): boolean {
    if (write.kind === 'skip') return false;
    if (filesOf(write.collection)) return this.circumstances.buckets.mustWait(write);
    const { steps, exists } = this.targets.get(write.key) as Target;
    if (steps.length === 0 || !exists) return false;
    // The document of an upsert may have expired by now.
    return write.kind === 'insert' || (write.kind === 'upsert' && this.circumstances.expiring.has(write.collection));
  }

  /** Throws a `Rejection`, and then has added nothing. */
  add(pending: Pending): void {
    const { write } = pending;
    const { buckets } = this.circumstances;
    if (write.kind === 'skip') return;
    if (filesOf(write.collection)) {
      if (buckets.hasAdopted(write)) return;
      this.checkShape(write);
      this.append(pending, buckets.writeChunk(write));
      return;
    }
    const target = this.targets.get(write.key) as Target;
    const statement = this.statementFor(write, target);
    if (!statement) return;
    const effects = chunksOf(write.collection) ? buckets.writeFile(write, statement.op) : [];
    const step = { ...pending, target, statement };
    target.exists = statement.op !== 'delete';
    target.steps.push(step);
    this.steps.push(step);
    this.append(pending, [statement, ...effects]);
  }

  append(pending: Pending, statements: Statement[]): void {
    for (const statement of statements) {
      this.statements.push(statement);
      this.sources.set(statement, pending);
    }
  }

  private checkShape(write: Write): void {
    const { version = 0 } = this.circumstances;
    const shape = Number(write.fields.get('shape') ?? version);
    if (shape < version) throw conflict(`this write was made for schema version ${shape}; the server is at ${version}`);
  }

  /** Undefined if the write is accepted and has nothing to do. */
  private statementFor(write: Write, target: Target): Statement | undefined {
    const { before, contents, exists } = target;
    const isUntouched = target.steps.length === 0;
    const isAlready = (name: 'insert' | 'replace' | 'base') => contents && bufferOf(contents).equals(write.raw(name));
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

    const { read, write: writable } = this.circumstances.access.to(write.collection);
    const conditions: object[] = [read?.query ?? NOTHING, (writable as Filter).query];
    const filter = write.document('filter');
    if (filter) conditions.push(filter);
    // The device's conditions would also run on the twin in another shard, which may be another user's.
    if (before.copies > 1 && (filter || write.document('match'))) throw forbidden();
    const base = write.document('base');
    if (base && isUntouched && !isAlready('base')) {
      if (isAlready('replace')) return undefined;
      throw changedMeanwhile();
    }
    // Only MongoDB knows what the batch has made of the document. It compares numbers by value, whatever their type.
    if (base && !isUntouched) conditions.push({ $expr: { $eq: ['$$ROOT', { $literal: base }] } });
    return change(write.collection, write, conditions);
  }
}
