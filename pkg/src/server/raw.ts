// BSON that passes through unchanged. The driver's defaults would turn 1.0 into 1 and reorder names such as "2".

import { Buffer } from 'node:buffer';
import { BSONError, type Document, deserialize, onDemand, serialize } from 'bson';
import { Tag } from '../bson/tags.js';

/** A document that the driver writes as the bytes that it came from. */
export type Exact = Map<string, unknown>;

/** Deeper than anything that MongoDB stores. */
const MAX_DEPTH = 200;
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

function exactValue(tag: number, payload: Uint8Array, depth: number): unknown {
  if (tag !== Tag.Document && tag !== Tag.Array) return deserialize(single('v', tag, payload), KEEP_TYPES).v;
  if (depth > MAX_DEPTH) throw new BSONError('a document is nested too deeply');
  const fields = Array.from(
    elements(payload),
    ([name, kind, inner]) => [name, exactValue(kind, inner, depth + 1)] as const,
  );
  return tag === Tag.Array ? fields.map(([, value]) => value) : new Map(fields);
}

export const exact = (bytes: Uint8Array): Exact => exactValue(Tag.Document, bytes, 0) as Exact;

/** The bytes of a field's value. */
export function payloadOf(bytes: Uint8Array, field: string): Uint8Array | undefined {
  for (const [name, , payload] of elements(bytes)) if (name === field) return payload;
}

/** `{ _id }` of a document. */
export function keyOf(bytes: Uint8Array): Buffer {
  for (const [name, tag, payload] of elements(bytes)) if (name === '_id') return single(name, tag, payload);
  throw new BSONError('a document has no _id');
}

export const idOf = (bytes: Uint8Array): unknown => exact(keyOf(bytes)).get('_id');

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
