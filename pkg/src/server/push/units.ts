// A unit is one write, or all those of a device's transaction. It is accepted or rejected whole.

import type { Access } from '../base/access.js';
import { conflict, forbidden, Rejection, tooLargeToSend } from '../base/rejection.js';
import type { Write } from '../request/writes.js';

export class Unit {
  /** The numbers of its first and last write. */
  readonly first: number;
  readonly last: number;
  /** Set if it can be rejected without a look at the database. */
  readonly fault: Rejection | undefined;
  private deletes: Map<string, number> | undefined;

  constructor(
    readonly writes: Write[],
    access: Access,
    /** The last write that the client sent before its latest migration. */
    upgradedAfter: number,
  ) {
    this.first = writes[0].seq;
    this.last = writes[writes.length - 1].seq;
    try {
      // The device sends a stub in place of a write that was answered with 413.
      if (writes.some((write) => write.fields.get('tooLarge') === true)) throw tooLargeToSend();
      for (const write of writes) {
        write.check();
        if (write.kind !== 'skip' && !access.to(write.collection).write) throw forbidden();
        // It does the work of the writes from that number on, so some of that would be done twice, or although rejected.
        if (write.kind !== 'skip' && Number(write.fields.get('converted')) <= upgradedAfter) {
          throw conflict('a migration converted this write together with one that the server had already judged');
        }
      }
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      this.fault = error;
    }
  }

  /** The number of its last write that deletes the document with this key, or 0. */
  lastDeleteOf(key: string): number {
    this.deletes ??= new Map(this.writes.filter(({ kind }) => kind === 'delete').map((it) => [it.key, it.seq]));
    return this.deletes.get(key) ?? 0;
  }
}

/** A write that has yet to run, with its unit. */
export interface Pending {
  write: Write;
  unit: Unit;
}
