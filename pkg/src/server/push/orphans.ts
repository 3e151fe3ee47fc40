// Writes are rejected with the insert that they built on, so that they never reach another document with its `_id`.
//
// The client's record lists its rejected inserts until the device has confirmed them. From then on the device knows,
// and marks such writes as `orphan` itself.

import { hash } from 'node:crypto';
import type { RejectedInsert } from '../records/counter.js';
import type { Write } from '../request/writes.js';
import type { Unit } from './units.js';

/** Short, since an id can be long. */
const hashOf = (write: Write) => hash('sha256', write.key, 'base64').slice(0, 16);

export class RejectedInserts {
  private readonly seqs: Map<string, number>;

  constructor(stored: RejectedInsert[]) {
    this.seqs = new Map(stored.map(({ key, last }) => [key, last]));
  }

  get size(): number {
    return this.seqs.size;
  }

  toArray(): RejectedInsert[] {
    return Array.from(this.seqs, ([key, last]) => ({ key, last }));
  }

  hasOrphan({ writes }: Unit): boolean {
    const inserted = new Set<string>();
    for (const write of writes) {
      if (write.kind === 'skip' || write.kind === 'discard') continue;
      if (write.inserts) inserted.add(write.key);
      else if (write.fields.has('orphan')) return true;
      else if (this.seqs.size > 0 && !inserted.has(write.key) && this.seqs.has(hashOf(write))) return true;
    }
    return false;
  }

  accept(write: Write): void {
    if (write.inserts && this.seqs.size > 0) this.seqs.delete(hashOf(write));
  }

  reject({ writes }: Unit): void {
    for (const write of writes) if (write.inserts) this.seqs.set(hashOf(write), write.seq);
  }
}
