// Reads a few fields of a command or reply, and steps over the documents in it, which may be many.

import { type Document, onDemand } from 'bson';
import { decode, EXACT_DECODING } from '../bson/decode.js';
import { readText } from '../bson/text.js';

interface Field {
  start: number;
  value: number;
  end: number;
}

/** The fields of the document at `at`. A malformed one has none, and is left for the engine to refuse. */
export function fieldsOf(bytes: Uint8Array, at = 0): Map<string, Field> {
  try {
    return new Map(
      Array.from(onDemand.parseToElements(bytes, at), ([, name, nameLength, value, length]) => [
        readText(bytes, name, nameLength),
        { start: name - 1, value, end: value + length },
      ]),
    );
  } catch {
    return new Map();
  }
}

/** One field's value, with its exact BSON type. */
export function pick(bytes: Uint8Array, field: Field | undefined): Document[string] {
  if (!field) return undefined;
  const alone = new Uint8Array(field.end - field.start + 5);
  new DataView(alone.buffer).setInt32(0, alone.length, true);
  alone.set(bytes.subarray(field.start, field.end), 4);
  return Object.values(decode(alone, EXACT_DECODING))[0];
}
