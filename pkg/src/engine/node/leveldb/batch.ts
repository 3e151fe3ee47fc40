// A record of a `.log` file: one atomic batch of puts and deletes.
//
// It starts with the sequence number of its first entry (8 bytes) and the count of its entries (4).

import type { LogRecord } from './log.js';
import { type Entry, ifWellFormed, Reader } from './reader.js';

const HEADER_BYTES = 12;
const [DELETE, PUT] = [0, 1];

/** The sequence numbers of the first and the last entry of a sound batch. */
export function sequencesOf({ bytes }: LogRecord): [number, number] {
  const first = bytes.readUIntLE(0, 6);
  return [first, first + bytes.readUInt32LE(8) - 1];
}

export const isSoundBatch = ({ bytes, flaw }: LogRecord): boolean => !flaw && bytes.length >= HEADER_BYTES;

function readEntry(reader: Reader): Pick<Entry, 'key' | 'value'> {
  const tag = reader.byte();
  if (tag !== PUT && tag !== DELETE) throw new RangeError('an entry has no tag');
  return { key: reader.counted(), value: tag === PUT ? reader.counted() : undefined };
}

/** Throws a `RangeError` unless the record has exactly as many entries as it says. */
export function entriesOf(record: LogRecord): Entry[] {
  const [first, last] = sequencesOf(record);
  const reader = new Reader(record.bytes, HEADER_BYTES);
  const entries: Entry[] = [];
  while (!reader.isAtEnd) entries.push({ ...readEntry(reader), sequence: first + entries.length, isSound: true });
  if (entries.length === 0 || first + entries.length - 1 !== last) throw new RangeError('a batch is incomplete');
  return entries;
}

/**
 * The puts that can be found in a damaged batch, all with the given sequence number.
 * Where the bytes make no sense, it moves on until it meets an entry whose key `isKey` accepts.
 */
export function putsLeftIn({ bytes, suspect }: LogRecord, sequence: number, isKey: (key: Buffer) => boolean): Entry[] {
  const puts: Entry[] = [];
  for (let at = HEADER_BYTES; at < bytes.length;) {
    // Every key is short enough for one byte of length, and a quick look saves most of the attempts.
    const reader = new Reader(bytes, at);
    const mayBeEntry = bytes[at] <= PUT && isKey(bytes.subarray(at + 2, at + 2 + bytes[at + 1]));
    const entry = mayBeEntry ? ifWellFormed(() => readEntry(reader)) : undefined;
    const isSound = suspect.every(([start, end]) => end <= at || start >= reader.at);
    if (entry?.value) puts.push({ ...entry, sequence, isSound });
    // A suspect length may be too great, so the search goes on inside such an entry.
    at = entry && isSound ? reader.at : at + 1;
  }
  return puts;
}
