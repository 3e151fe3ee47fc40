// The outcome of insertMany and bulkWrite, whole or partial.

import type { Document } from 'bson';
import { MongoServerError } from '../errors.js';
import type { Untyped } from '../types/schema.js';

/** One failed write among many. `err` is the engine's whole report, with `keyValue` and the like. */
export class WriteError {
  readonly index: number;
  readonly code: number;
  readonly errmsg: string;
  readonly errInfo: Document | undefined;

  constructor(readonly err: Document) {
    this.index = err.index;
    this.code = Number(err.code);
    this.errmsg = err.errmsg;
    this.errInfo = err.errInfo;
  }

  getOperation(): Document {
    return this.err.op;
  }
}

export class BulkWriteResult {
  insertedCount = 0;
  matchedCount = 0;
  modifiedCount = 0;
  deletedCount = 0;
  upsertedCount = 0;
  /** By the index of the operation. */
  readonly upsertedIds: Record<number, Untyped> = {};
  /** By the index of the operation. */
  readonly insertedIds: Record<number, Untyped> = {};
  declare private readonly writeErrors: WriteError[];

  constructor() {
    // Hidden, so that a result prints and compares as the driver's does.
    Object.defineProperty(this, 'writeErrors', { value: [], configurable: true });
  }

  get ok(): number {
    return 1;
  }

  isOk(): boolean {
    return true;
  }

  getUpsertedIdAt(position: number): Document | undefined {
    const entry = Object.entries(this.upsertedIds)[position];
    return entry && { index: Number(entry[0]), _id: entry[1] };
  }

  /** With one copy of the data, a write concern cannot fail on its own. */
  getWriteConcernError(): { code?: number; errmsg?: string } | undefined {
    return undefined;
  }

  getWriteErrors(): WriteError[] {
    return this.writeErrors;
  }

  hasWriteErrors(): boolean {
    return this.writeErrors.length > 0;
  }

  getWriteErrorCount(): number {
    return this.writeErrors.length;
  }

  getWriteErrorAt(position: number): WriteError | undefined {
    return this.writeErrors[position];
  }
}

export interface MongoBulkWriteError
  extends Readonly<Pick<BulkWriteResult, Extract<keyof BulkWriteResult, `${string}ed${'Count' | 'Ids'}`>>> {}

/** Some writes failed. `result`, whose fields are repeated here, tells what was stored all the same. */
export class MongoBulkWriteError extends MongoServerError {
  override name = 'MongoBulkWriteError';
  readonly writeErrors: WriteError[];

  constructor(
    { index, op, ...first }: Document,
    readonly result: BulkWriteResult,
  ) {
    super(first);
    this.writeErrors = result.getWriteErrors();
    Object.assign(this, result);
  }
}
