// What the server holds for a client until it confirms its writes. It all goes out in one page, so it must stay small.

import type { Rejection } from '../base/rejection.js';
import type { Overwritten } from '../records/conflicts.js';
import type { Outcome, Unconfirmed } from '../records/counter.js';
import type { Write } from '../request/writes.js';
import { RejectedInserts } from './orphans.js';
import type { Unit } from './units.js';

/** With this much unconfirmed, a client must pull before it pushes more. */
const MAX_BYTES = 1 << 20;
const MAX_OUTCOMES = 2000;
/** About what an entry takes beside its message or document. */
const ENTRY_BYTES = 60;
const MAX_MESSAGE = 500;

export class Backlog {
  readonly rejectedInserts: RejectedInserts;
  private readonly outcomes: Outcome[] = [];
  private outcomeBytes = 0;
  private kept: Unconfirmed['kept'];

  constructor(stored: Unconfirmed, confirmed: number) {
    const isUnconfirmed = ({ last }: { last: number }) => last > confirmed;
    for (const outcome of stored.outcomes.filter(isUnconfirmed)) this.add(outcome);
    this.rejectedInserts = new RejectedInserts(stored.rejectedInserts.filter(isUnconfirmed));
    this.kept = isUnconfirmed(stored.kept) ? stored.kept : { last: 0, bytes: 0 };
  }

  /** Whether it would be full with `more` bytes of documents. */
  isFull(more = 0): boolean {
    const bytes = this.outcomeBytes + this.kept.bytes + ENTRY_BYTES * this.rejectedInserts.size;
    return bytes + more >= MAX_BYTES || this.outcomes.length >= MAX_OUTCOMES;
  }

  private add(outcome: Outcome): void {
    this.outcomes.push(outcome);
    this.outcomeBytes += ENTRY_BYTES + (outcome.reason?.message.length ?? 0);
  }

  reject(unit: Unit, { code, message }: Rejection): void {
    const reason = { code, message: message.slice(0, MAX_MESSAGE) };
    this.add({ first: unit.first, last: unit.last, reason });
    this.rejectedInserts.reject(unit);
  }

  /** Notes an insert that the user may not read. */
  hide({ seq }: Write): void {
    this.add({ first: seq, last: seq });
  }

  keep({ last, document }: Overwritten): void {
    this.kept = { last: Math.max(this.kept.last, last), bytes: this.kept.bytes + ENTRY_BYTES + document.length };
  }

  toStored(): Unconfirmed {
    const outcomes = this.outcomes.toSorted((a, b) => a.first - b.first);
    return { outcomes, rejectedInserts: this.rejectedInserts.toArray(), kept: this.kept };
  }
}
