// LevelDB's log format, which its `.log` files and its MANIFEST use.
//
// A file is cut into blocks of 32 KiB, and a record into fragments that do not cross blocks. A fragment has a header
// of checksum (4 bytes), length (2) and type (1). LevelDB drops the rest of a block after a bad fragment, and tells
// nobody. This reader looks for the next good fragment, and says what it met.

import { matches } from './checksum.js';

const BLOCK_BYTES = 32 * 1024;
const HEADER_BYTES = 7;
const SECTOR_BYTES = 512;

const [FULL, FIRST, LAST] = [1, 2, 4];

/**
 * What is wrong with a record:
 * - `short`: it ends early, as a write does that a kill has interrupted.
 * - `zeroed`: it has a sector of zeros, as a write may that a power cut has interrupted.
 * - `garbled`: it was written to its end, and fails a checksum.
 * - `unknown`: these bytes may never have been a record.
 */
export type Flaw = 'short' | 'zeroed' | 'garbled' | 'unknown';

export interface LogRecord {
  bytes: Buffer;
  flaw: Flaw | undefined;
  /** The start and end of each part of `bytes` that failed its checksum. */
  suspect: [number, number][];
}

interface Fragment {
  payload: Buffer;
  /** The type that its header gives, which is in doubt if there is a flaw. */
  type: number;
  flaw?: Flaw;
}

/** Where the fragment at `at` ends by its header, if that is a possible header. It may be past the end of the file. */
function claimedEnd(block: Buffer, at: number): number | undefined {
  if (at + HEADER_BYTES > block.length || block[at + 6] < FULL || block[at + 6] > LAST) return undefined;
  const end = at + HEADER_BYTES + block.readUInt16LE(at + 4);
  return end <= BLOCK_BYTES ? end : undefined;
}

function isSoundAt(block: Buffer, at: number): boolean {
  const end = claimedEnd(block, at);
  return end !== undefined && end <= block.length && matches(block.subarray(at + 6, end), block.readUInt32LE(at));
}

/** Where the bad bytes that start at `at` end. */
function endOfDamage(block: Buffer, at: number): number {
  const claimed = claimedEnd(block, at);
  if (claimed !== undefined && (claimed === block.length || isSoundAt(block, claimed))) return claimed;
  let end = at + 1;
  while (end < block.length && !isSoundAt(block, end)) end++;
  return end;
}

function flawIn(block: Buffer, at: number, end: number): Flaw {
  for (let start = at; start < end;) {
    const sectorEnd = Math.min(end, start - (start % SECTOR_BYTES) + SECTOR_BYTES);
    if (block.subarray(start, sectorEnd).every((byte) => byte === 0)) return 'zeroed';
    start = sectorEnd;
  }
  const claimed = claimedEnd(block, at);
  if (claimed === undefined) return end - at < HEADER_BYTES ? 'short' : 'unknown';
  return claimed > block.length ? 'short' : 'garbled';
}

function joined(fragments: Fragment[], hasEnded: boolean): LogRecord {
  const suspect: [number, number][] = [];
  let length = 0;
  for (const { payload, flaw } of fragments) {
    if (flaw) suspect.push([length, length + payload.length]);
    length += payload.length;
  }
  const flaws = fragments.flatMap(({ flaw }) => flaw ?? []);
  const hasStart = fragments[0].type <= FIRST;
  let flaw: Flaw | undefined;
  if (flaws.includes('zeroed')) flaw = 'zeroed';
  else if (flaws.includes('short') || (flaws.length === 0 && !hasEnded)) flaw = 'short';
  else if (flaws.length > 0 || !hasStart) flaw = hasEnded ? 'garbled' : 'unknown';
  const bytes = fragments.length === 1 ? fragments[0].payload : Buffer.concat(fragments.map(({ payload }) => payload));
  return { bytes, flaw, suspect };
}

export function readLog(file: Buffer): LogRecord[] {
  const records: LogRecord[] = [];
  let fragments: Fragment[] = [];
  const endRecord = (hasEnded: boolean): void => {
    if (fragments.length > 0) records.push(joined(fragments, hasEnded));
    fragments = [];
  };
  for (let start = 0; start < file.length; start += BLOCK_BYTES) {
    const block = file.subarray(start, start + BLOCK_BYTES);
    // The last bytes of a block are padding if no header fits in them.
    for (let at = 0; at < block.length && at + HEADER_BYTES <= BLOCK_BYTES;) {
      const isSound = isSoundAt(block, at);
      const end = isSound ? at + HEADER_BYTES + block.readUInt16LE(at + 4) : endOfDamage(block, at);
      const [type, flaw] = [block[at + 6], isSound ? undefined : flawIn(block, at, end)];
      if (isSound && type <= FIRST) endRecord(false);
      fragments.push({ payload: block.subarray(at + HEADER_BYTES, end), type, flaw });
      // Only a fragment that fills its block is continued.
      if (flaw !== 'unknown' && (type === FULL || type === LAST)) endRecord(true);
      else if (end < BLOCK_BYTES) endRecord(false);
      at = end;
    }
  }
  endRecord(false);
  return records;
}
