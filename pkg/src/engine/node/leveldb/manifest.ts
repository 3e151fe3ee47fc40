// LevelDB's MANIFEST: a log of edits to the list of tables, each made of tagged fields.

import type { LogRecord } from './log.js';
import { Reader } from './reader.js';
import { KEY_SUFFIX_BYTES } from './table.js';

const TAG = {
  comparator: 1,
  logNumber: 2,
  nextFileNumber: 3,
  lastSequence: 4,
  compactPointer: 5,
  deletedTable: 6,
  newTable: 7,
  previousLogNumber: 9,
};

export interface Table {
  number: number;
  level: number;
  size: number;
  smallest: Buffer;
  largest: Buffer;
}

export interface Manifest {
  /** By level, then by key. */
  tables: Table[];
  /** The logs from this number on hold what the tables do not. It is 0 until there has been a log. */
  logNumber: number;
  lastSequence: number;
}

/** Throws a `RangeError` if the edits are malformed or incomplete. */
export function readManifest(edits: LogRecord[]): Manifest {
  const tables = new Map<number, Table>();
  const numbers = new Map<number, number>();
  for (const { bytes } of edits) {
    const reader = new Reader(bytes);
    const key = (): Buffer => reader.counted().subarray(0, -KEY_SUFFIX_BYTES);
    while (!reader.isAtEnd) {
      const tag = reader.varint();
      if (!Object.values(TAG).includes(tag)) throw new RangeError('an edit has an unknown field');
      if (tag === TAG.comparator) {
        reader.counted();
        continue;
      }
      const first = reader.varint();
      if (tag === TAG.compactPointer) {
        key();
      } else if (tag === TAG.deletedTable) {
        tables.delete(reader.varint());
      } else if (tag === TAG.newTable) {
        const number = reader.varint();
        tables.set(number, { number, level: first, size: reader.varint(), smallest: key(), largest: key() });
      } else {
        numbers.set(tag, first);
      }
    }
  }
  const [logNumber, lastSequence] = [numbers.get(TAG.logNumber), numbers.get(TAG.lastSequence)];
  if (logNumber === undefined || lastSequence === undefined) throw new RangeError('the edits are incomplete');
  const sorted = [...tables.values()].sort((a, b) => a.level - b.level || a.smallest.compare(b.smallest));
  return { tables: sorted, logNumber, lastSequence };
}
