// Reads a few fields of a command or reply, and steps over the documents in it, which may be many.

import type { Document } from 'bson';
import { DEFAULT_DECODING, decode } from '../bson/decode.js';
import { readText } from '../bson/text.js';

/** By BSON type: the bytes of a value, or those that its own length leaves out. */
const FIXED: Record<number, number> = {
  1: 8,
  6: 0,
  7: 12,
  8: 1,
  9: 8,
  10: 0,
  16: 4,
  17: 8,
  18: 8,
  19: 16,
  127: 0,
  255: 0,
};
const BESIDE_LENGTH: Record<number, number> = { 2: 4, 3: 0, 4: 0, 5: 5, 12: 16, 13: 4, 14: 4, 15: 0 };

const EXACTLY = { ...DEFAULT_DECODING, promoteValues: false, bsonRegExp: true };

interface Field {
  start: number;
  value: number;
  end: number;
}

/** The fields of the document at `at`, as far as they are well formed. */
export function fieldsOf(bytes: Uint8Array, at = 0): Map<string, Field> {
  const fields = new Map<string, Field>();
  const after = (text: number) => bytes.indexOf(0, text) + 1 || Number.NaN;
  for (let start = at + 4; bytes[start]; ) {
    const [type, value] = [bytes[start], after(start + 1)];
    const length = (bytes[value] | (bytes[value + 1] << 8) | (bytes[value + 2] << 16) | (bytes[value + 3] << 24)) >>> 0;
    // The one other type is a regular expression, which is two texts.
    const end = type === 11 ? after(after(value)) : value + (FIXED[type] ?? length + BESIDE_LENGTH[type]);
    if (!(end < bytes.length)) break;
    fields.set(readText(bytes, start + 1, value - start - 2), { start, value, end });
    start = end;
  }
  return fields;
}

/** One field's value, with its exact BSON type. */
export function pick(bytes: Uint8Array, field: Field | undefined): Document[string] {
  if (!field) return undefined;
  const alone = new Uint8Array(field.end - field.start + 5);
  new DataView(alone.buffer).setInt32(0, alone.length, true);
  alone.set(bytes.subarray(field.start, field.end), 4);
  return Object.values(decode(alone, EXACTLY))[0];
}
