// What the transactions of one push share, and how one of them passes on what it has found to the next.

import type { Access } from '../base/access.js';
import type { Rejection } from '../base/rejection.js';
import type { Indexes } from '../mongo/indexes.js';
import type { Write } from '../request/writes.js';
import type { Unit } from './units.js';

export interface Context {
  access: Access;
  client: string;
  /** The `_id` of the client's record. */
  recordId: string;
  isSharded: boolean;
  indexes: Indexes;
  findings: Findings;
}

/** What the aborted transactions have shown. */
export interface Findings {
  /** A unit that fails once those before it have been applied. */
  rejected?: { unit: Unit; rejection: Rejection };
  /** The writes that must begin a batch. */
  breaks: Set<Write>;
  /** An update moves its document to another shard, which mongos allows only in a command of its own. */
  changesShardKey: boolean;
}

export const knownRejection = ({ rejected }: Findings, unit: Unit): Rejection | undefined =>
  rejected?.unit === unit ? rejected.rejection : unit.fault;

/** The transaction must be aborted. With a `failure`, `unit` can never succeed; without, it may at the next try. */
export class Restart extends Error {
  constructor(
    readonly unit: Unit,
    readonly failure?: unknown,
  ) {
    super('the transaction must start again');
  }
}
