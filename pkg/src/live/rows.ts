// The documents of a live query: frozen, and the same objects for as long as their bytes stay the same.

import type { Document } from 'bson';
import { type DecodeOptions, decode } from '../bson/decode.js';

interface Row {
  bytes: Uint8Array;
  decoding: number;
  document: Document;
}

const MAX_DEPTH = 200;

function hashOf(bytes: Uint8Array): number {
  let hash = 0;
  for (let i = 0; i < bytes.length; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
  // Small enough for V8 to keep unboxed.
  return hash >> 2;
}

function sameBytes(a: Uint8Array, b: Uint8Array): boolean {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return i === a.length && i === b.length;
}

const isPlain = (value: unknown): value is Document =>
  Array.isArray(value) ||
  (typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype);

function freeze<T>(value: T): T {
  if (!isPlain(value)) return value;
  for (const item of Object.values(value)) freeze(item);
  return Object.freeze(value);
}

export class Rows {
  private before = new Map<number, Row[]>();
  private now = new Map<number, Row[]>();

  /** Forgets the documents that the last run did not return. */
  startRun(): void {
    this.before = this.now;
    this.now = new Map();
  }

  /** Decodes a reply, and takes the documents of its cursor from earlier runs where it can. */
  decode(reply: Uint8Array, options: DecodeOptions): Document {
    const decoded = decode(reply, { ...options, raw: true });
    const batch: unknown[] | undefined = decoded.cursor?.firstBatch ?? decoded.cursor?.nextBatch;
    if (!batch || options.raw) return decoded;
    for (let i = 0; i < batch.length; i++) batch[i] = this.document(batch[i] as Uint8Array, options);
    return decoded;
  }

  private document(bytes: Uint8Array, options: DecodeOptions): Document {
    const { promoteValues, promoteLongs, promoteBuffers, useBigInt64, bsonRegExp } = options;
    const decoding = +promoteValues + 2 * +promoteLongs + 4 * +promoteBuffers + 8 * +useBigInt64 + 16 * +bsonRegExp;
    const hash = hashOf(bytes);
    const isIt = (row: Row) => row.decoding === decoding && sameBytes(row.bytes, bytes);
    const known = this.now.get(hash);
    const repeated = known?.find(isIt);
    if (repeated) return repeated.document;
    const row = this.before.get(hash)?.find(isIt) ?? { bytes, decoding, document: freeze(decode(bytes, options)) };
    if (known) known.push(row);
    else this.now.set(hash, [row]);
    return row.document;
  }
}

/** Whether a result is the last one over again. In doubt it is not, which costs no more than an extra emission. */
export function isSameResult(a: unknown, b: unknown, depth = 0): boolean {
  if (Object.is(a, b)) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b || depth > MAX_DEPTH) return false;
  if (Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
  if (a instanceof Date) return a.getTime() === (b as Date).getTime();
  if (a instanceof RegExp) return String(a) === String(b);
  if (a instanceof Uint8Array) return sameBytes(a, b as Uint8Array);
  if (!isPlain(a) && !('_bsontype' in a)) return false;
  const [ours, theirs] = [Object.entries(a), Object.entries(b)];
  const isSameField = ([name, value]: [string, unknown], i: number) =>
    name === theirs[i][0] && isSameResult(value, theirs[i][1], depth + 1);
  return ours.length === theirs.length && ours.every(isSameField);
}
