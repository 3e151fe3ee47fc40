// LevelDB's `.ldb` files: sorted entries in blocks, then a filter, a list of such extra blocks, an index and a footer.
//
// Each block is followed by its compression type (1 byte) and a checksum (4). classic-level gives no way to have
// LevelDB check those, and a bad key can fail one of its assertions, which ends the process.

import { crcOf, masked, matches } from './checksum.js';
import { type Entry, ifWellFormed, Reader, unlessMalformed } from './reader.js';

const FOOTER_BYTES = 48;
const MAGIC = 0xdb4775248b80fb57n;
const TRAILER_BYTES = 5;
const UNCOMPRESSED = 0;

/** A key in a table ends with its entry's type (1 byte) and sequence number (7). */
export const KEY_SUFFIX_BYTES = 8;

interface Block {
  contents: Buffer;
  isSound: boolean;
}

/** Where a block lies. Its `length` includes the trailer. */
interface Handle {
  offset: number;
  length: number;
}

export interface IndexEntry extends Handle {
  /** No key of the block is greater, and none of the next block is less. */
  limit: Buffer;
}

/** Gives fewer bytes where the file ends. */
export type Read = (offset: number, length: number) => Promise<Buffer>;

/** Some other program has rewritten the table: ours are never compressed. */
class CompressedTableError extends Error {}

const readHandle = (reader: Reader): Handle => ({ offset: reader.varint(), length: reader.varint() + TRAILER_BYTES });

const hasGoodChecksum = (stored: Buffer): boolean =>
  stored.length >= TRAILER_BYTES && matches(stored.subarray(0, -4), stored.readUInt32LE(stored.length - 4));

function blockOf(stored: Buffer): Block {
  const isSound = hasGoodChecksum(stored);
  if (isSound && stored.at(-TRAILER_BYTES) !== UNCOMPRESSED) throw new CompressedTableError('a table is compressed');
  return { contents: stored.subarray(0, -TRAILER_BYTES), isSound };
}

/** Entries, each sharing the start of its key with the one before; then the offsets of those that share nothing. */
function restartsOf(block: Buffer): { offsets: number[]; end: number } {
  const count = block.readUInt32LE(block.length - 4);
  const end = block.length - 4 * (count + 1);
  if (count === 0 || end < 0) throw new RangeError('a block has no restart points');
  return { offsets: Array.from({ length: count }, (_, i) => block.readUInt32LE(end + 4 * i)), end };
}

function* pairsIn(entries: Buffer): Generator<[Buffer, Buffer]> {
  const reader = new Reader(entries);
  let key = Buffer.alloc(0);
  while (!reader.isAtEnd) {
    const [shared, added, valueLength] = [reader.varint(), reader.varint(), reader.varint()];
    if (shared > key.length) throw new RangeError('a key shares more than there is');
    key = Buffer.concat([key.subarray(0, shared), reader.bytes(added)]);
    yield [key, reader.bytes(valueLength)];
  }
}

/** The entries of an index, or of the list of extra blocks. Throws a `RangeError` if that block is damaged. */
function indexIn({ contents, isSound }: Block): IndexEntry[] {
  if (!isSound) throw new RangeError('an index is damaged');
  return Array.from(pairsIn(contents.subarray(0, restartsOf(contents).end)), ([key, handle]) => ({
    limit: key.subarray(0, -KEY_SUFFIX_BYTES),
    ...readHandle(new Reader(handle)),
  }));
}

function readFooter(footer: Buffer): { extras: Handle; index: Handle } {
  if (footer.readBigUInt64LE(FOOTER_BYTES - 8) !== MAGIC) throw new RangeError('a table has no footer');
  const reader = new Reader(footer);
  return { extras: readHandle(reader), index: readHandle(reader) };
}

export const isSoundBlock = async (read: Read, { offset, length }: Handle): Promise<boolean> =>
  hasGoodChecksum(await read(offset, length));

/** The blocks of entries in a table of `size` bytes, or `undefined` if any other part of it is damaged. */
export async function readIndex(read: Read, size: number): Promise<IndexEntry[] | undefined> {
  const indexAt = async ({ offset, length }: Handle) => indexIn(blockOf(await read(offset, length)));
  try {
    const { extras, index } = readFooter(await read(size - FOOTER_BYTES, FOOTER_BYTES));
    for (const extra of await indexAt(extras)) if (!(await isSoundBlock(read, extra))) return undefined;
    return await indexAt(index);
  } catch (error) {
    // LevelDB can read such a table, and the engine's own checksums still apply.
    if (error instanceof CompressedTableError) return [];
    return unlessMalformed(error);
  }
}

function blocksByIndex(file: Buffer): Block[] {
  const blockAt = ({ offset, length }: Handle): Block => blockOf(new Reader(file, offset).bytes(length));
  return indexIn(blockAt(readFooter(file.subarray(-FOOTER_BYTES)).index)).map(blockAt);
}

/** Without an index, a block ends where the next four bytes are the checksum of all since its start. */
function blocksBySearch(file: Buffer): Block[] {
  // A block of entries ends with a count of restart points below 256, and then comes its type.
  const ending = Buffer.of(0, 0, 0, UNCOMPRESSED);
  const blocks: Block[] = [];
  let [start, summed, crc] = [0, 0, 0];
  for (let at = file.indexOf(ending); at >= 0 && at + 8 <= file.length; at = file.indexOf(ending, at + 1)) {
    const end = at + ending.length;
    if (end <= summed || file[at - 1] === 0) continue;
    [summed, crc] = [end, crcOf(file.subarray(summed, end), crc)];
    if (masked(crc) !== file.readUInt32LE(end)) continue;
    blocks.push({ contents: file.subarray(start, end - 1), isSound: true });
    start = summed = end - 1 + TRAILER_BYTES;
    crc = 0;
  }
  // The filter does not end like the blocks of entries, so the search never gets past it to the index.
  return blocks;
}

function entriesIn({ contents, isSound }: Block): Entry[] {
  // A restart point shares nothing with what is before it, so damage ends at the next one.
  const { offsets, end } = ifWellFormed(() => restartsOf(contents)) ?? { offsets: [], end: contents.length };
  const starts = [0, ...offsets.slice(1)];
  const entries: Entry[] = [];
  starts.forEach((start, i) => {
    ifWellFormed(() => {
      for (const [key, value] of pairsIn(contents.subarray(start, starts[i + 1] ?? end))) {
        const suffix = key.length - KEY_SUFFIX_BYTES;
        const [isPut, sequence] = [key.readUInt8(suffix) === 1, key.readUIntLE(suffix + 1, 6)];
        entries.push({ key: key.subarray(0, suffix), value: isPut ? value : undefined, sequence, isSound });
      }
    });
  });
  return entries;
}

/** What a table has lost: nothing, some of its blocks, or its index and perhaps the entries before that. */
export type TableLoss = 'nothing' | 'blocks' | 'end';

/** All the entries that can be read. */
export function readTable(file: Buffer): { entries: Entry[]; loss: TableLoss } {
  const indexed = ifWellFormed(() => blocksByIndex(file));
  const entries = (indexed ?? blocksBySearch(file)).flatMap(entriesIn);
  if (!indexed) return { entries, loss: 'end' };
  return { entries, loss: indexed.every(({ isSound }) => isSound) ? 'nothing' : 'blocks' };
}
