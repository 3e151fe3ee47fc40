// BSON that passes through unchanged. The driver's defaults would turn 1.0 into 1 and reorder names such as "2".

import { Buffer, isUtf8 } from 'node:buffer';
import { BSONError, type Document, deserialize, onDemand, serialize } from 'bson';
import { Tag } from '../../bson/tags.js';
import { Verbatim } from './verbatim.js';

/** A document that the driver writes as the bytes that it came from. */
export type Exact = Map<string, unknown>;

/** Deeper than anything that MongoDB stores. */
const MAX_DEPTH = 200;
/** At most what a document takes in a section beyond its own bytes. */
export const ITEM_BYTES = 8;
const KEEP_TYPES = { promoteValues: false, bsonRegExp: true };

export const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

function* elements(bytes: Uint8Array): Generator<[name: string, tag: number, payload: Uint8Array]> {
  const buffer = bufferOf(bytes);
  for (const [tag, nameAt, nameLength, at, length] of onDemand.parseToElements(bytes)) {
    yield [buffer.toString('utf8', nameAt, nameAt + nameLength), tag, buffer.subarray(at, at + length)];
  }
}

/** A document of one field. */
function single(name: string, tag: number, payload: Uint8Array): Buffer {
  const bytes = Buffer.alloc(name.length + payload.length + 7);
  bytes.writeInt32LE(bytes.length);
  bytes[4] = tag;
  bytes.write(name, 5);
  bytes.set(payload, name.length + 6);
  return bytes;
}

/** Whether `bson` refuses a value that is well-formed for MongoDB, which checks neither UTF-8 nor a regex's flags. */
function isBeyondBson(tag: number, payload: Uint8Array): boolean {
  if (tag === Tag.Regex) return true;
  const isText = tag === Tag.String || tag === Tag.Code || tag === Tag.Symbol;
  return isText && payload.length > 4 && payload.at(-1) === 0;
}

function scalar(name: string, tag: number, payload: Uint8Array): unknown {
  try {
    return deserialize(single('v', tag, payload), KEEP_TYPES).v;
  } catch (error) {
    if (isBeyondBson(tag, payload) && Verbatim.fitsUnder(name)) return new Verbatim(tag, payload);
    throw error;
  }
}

function exactValue(field: string, tag: number, payload: Uint8Array, depth: number): unknown {
  if (tag !== Tag.Document && tag !== Tag.Array) return scalar(field, tag, payload);
  if (depth > MAX_DEPTH) throw new BSONError('a document is nested too deeply');
  const fields = Array.from(
    elements(payload),
    ([name, kind, inner]) => [name, exactValue(name, kind, inner, depth + 1)] as const,
  );
  return tag === Tag.Array ? fields.map(([, value]) => value) : new Map(fields);
}

export const exact = (bytes: Uint8Array): Exact => exactValue('', Tag.Document, bytes, 0) as Exact;

/** A value from MongoDB, in a form that it gets back byte for byte. It is decoded wherever that loses nothing. */
function lossless(tag: number, payload: Uint8Array): unknown {
  try {
    const v = exactValue('v', tag, payload, 0);
    if (single('v', tag, payload).equals(serialize({ v }))) return v;
  } catch {
    // The same as a value that decodes to another.
  }
  return new Verbatim(tag, payload);
}

/** A document from MongoDB, to be named in a command. */
export const documentOf = (bytes: Uint8Array): unknown => lossless(Tag.Document, bytes);

/** The bytes of a field's value. */
export function payloadOf(bytes: Uint8Array, field: string): Uint8Array | undefined {
  for (const [name, , payload] of elements(bytes)) if (name === field) return payload;
}

function idElement(bytes: Uint8Array): [tag: number, payload: Uint8Array] {
  for (const [name, tag, payload] of elements(bytes)) if (name === '_id') return [tag, payload];
  throw new BSONError('a document has no _id');
}

/** `{ _id }` of a document. */
export const keyOf = (bytes: Uint8Array): Buffer => single('_id', ...idElement(bytes));

/** The `_id` of a document from MongoDB, to be named in a command or a section. */
export const idOf = (bytes: Uint8Array): unknown => lossless(...idElement(bytes));

/** Whether every name and every text in a value is valid UTF-8. */
function isUtf8Throughout(tag: number, payload: Uint8Array): boolean {
  const textEnd = (at: number) => at + 4 + bufferOf(payload).readInt32LE(at);
  switch (tag) {
    case Tag.Document:
    case Tag.Array:
      return [...onDemand.parseToElements(payload)].every(
        ([kind, nameAt, nameLength, at, length]) =>
          isUtf8(payload.subarray(nameAt, nameAt + nameLength)) &&
          isUtf8Throughout(kind, payload.subarray(at, at + length)),
      );
    case Tag.String:
    case Tag.Code:
    case Tag.Symbol:
    case Tag.DbPointer:
      return isUtf8(payload.subarray(4, textEnd(0)));
    case Tag.CodeWithScope:
      return isUtf8(payload.subarray(8, textEnd(4))) && isUtf8Throughout(Tag.Document, payload.subarray(textEnd(4)));
    default:
      return tag !== Tag.Regex || isUtf8(payload);
  }
}

export const hasUtf8Id = (bytes: Uint8Array): boolean => isUtf8Throughout(...idElement(bytes));

/** Equal for documents with the very same `_id`. */
export const identityOf = (bytes: Uint8Array): string => keyOf(bytes).toString('latin1');

export const sizeOf = (parts: readonly Uint8Array[]): number => parts.reduce((sum, part) => sum + part.length, 0);

/** Documents that lie end to end. */
export function split(bytes: Uint8Array): Uint8Array[] {
  const buffer = bufferOf(bytes);
  const documents = [];
  for (let at = 0; at < buffer.length;) {
    const size = at + 5 <= buffer.length ? buffer.readInt32LE(at) : 0;
    if (size < 5 || at + size > buffer.length) throw new BSONError('a document is cut short');
    documents.push(buffer.subarray(at, at + size));
    at += size;
  }
  return documents;
}

/** `{ ...fields, docs }`, without decoding `docs`. */
export function section(fields: Document, docs: readonly Uint8Array[]): Uint8Array {
  const head = serialize({ ...fields, docs: [] });
  const arrayAt = head.length - 6;
  const bytes = Buffer.alloc(docs.reduce((sum, doc, i) => sum + doc.length + String(i).length + 2, head.length));
  bytes.set(head);
  let at = arrayAt + 4;
  docs.forEach((doc, i) => {
    bytes[at] = Tag.Document;
    at += bytes.write(String(i), at + 1, 'latin1') + 2;
    bytes.set(doc, at);
    at += doc.length;
  });
  bytes.writeInt32LE(bytes.length);
  bytes.writeInt32LE(bytes.length - 1 - arrayAt, arrayAt);
  return bytes;
}
