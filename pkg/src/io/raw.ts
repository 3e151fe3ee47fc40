// BSON as bytes: cutting a stream into documents, and walking one without decoding its values.

import type { Encoder } from '../bson/encoder.js';
import { Tag } from '../bson/tags.js';
import { readText } from '../bson/text.js';
import { concat } from '../bytes.js';
import { BadInput } from './errors.js';
import type { Bytes, Chunks } from './streams.js';

export const MAX_DOCUMENT_BYTES = 16 * 1024 * 1024;
const MIN_DOCUMENT_BYTES = 5;

export const int32At = (bytes: Uint8Array, at: number): number =>
  bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);

const eight = /* @__PURE__ */ new DataView(/* @__PURE__ */ new ArrayBuffer(8));

/** Steps through the fields of the document that starts at `start`. */
export class Fields {
  tag: Tag = Tag.End;
  /** Where the current field's name and value start, and where it ends. */
  nameAt = 0;
  at = 0;
  end: number;

  constructor(
    readonly bytes: Uint8Array,
    start = 0,
  ) {
    this.end = start + 4;
  }

  next(): boolean {
    const { bytes } = this;
    this.tag = bytes[this.end];
    if (this.tag === Tag.End) return false;
    this.nameAt = this.at = this.end + 1;
    while (bytes[this.at++] > 0);
    this.end = this.at + this.size();
    if (!(this.end >= this.at && this.end < bytes.length)) throw new BadInput('the BSON is damaged');
    return true;
  }

  /** Moves to the field of this name, if there is one further on. */
  find(name: string): boolean {
    while (this.next()) if (this.name === name) return true;
    return false;
  }

  private size(): number {
    const { bytes, at } = this;
    switch (this.tag) {
      case Tag.Undefined:
      case Tag.Null:
      case Tag.MinKey:
      case Tag.MaxKey:
        return 0;
      case Tag.Boolean:
        return 1;
      case Tag.Int32:
        return 4;
      case Tag.Double:
      case Tag.Date:
      case Tag.Timestamp:
      case Tag.Int64:
        return 8;
      case Tag.ObjectId:
        return 12;
      case Tag.Decimal128:
        return 16;
      case Tag.Document:
      case Tag.Array:
      case Tag.CodeWithScope:
        return this.int32;
      case Tag.String:
      case Tag.Code:
      case Tag.Symbol:
        return 4 + this.int32;
      case Tag.Binary:
        return 5 + this.int32;
      case Tag.DbPointer:
        return 16 + this.int32;
      case Tag.Regex:
        return bytes.indexOf(0, bytes.indexOf(0, at) + 1) + 1 - at;
      default:
        return -1;
    }
  }

  get name(): string {
    return readText(this.bytes, this.nameAt, this.at - this.nameAt - 1);
  }

  get value(): Uint8Array {
    return this.bytes.subarray(this.at, this.end);
  }

  get int32(): number {
    return int32At(this.bytes, this.at);
  }

  get int64(): bigint {
    return this.eightBytes().getBigInt64(0, true);
  }

  get double(): number {
    return this.eightBytes().getFloat64(0, true);
  }

  get string(): string {
    return stringAt(this.bytes, this.at);
  }

  private eightBytes(): DataView {
    eight.setInt32(0, this.int32, true);
    eight.setInt32(4, int32At(this.bytes, this.at + 4), true);
    return eight;
  }

  /** The fields of the current value, which is a document or an array. */
  inside(): Fields {
    return new Fields(this.bytes, this.at);
  }

  /** Writes the current field as it is, or under another name. */
  copyTo(out: Encoder, name = this.name): void {
    out.tag(out.name(name), this.tag);
    out.raw(this.value);
  }
}

export const stringAt = (bytes: Uint8Array, at: number): string => readText(bytes, at + 4, int32At(bytes, at) - 1);

/** Writes a document or an array as the field `name`, or as an array's element if that is a number. */
export function nest(out: Encoder, name: string | number, tag: Tag, writeFields: () => void): void {
  out.tag(typeof name === 'number' ? out.index(name) : out.name(name), tag);
  const start = out.open();
  writeFields();
  out.close(start);
}

/** The documents in a stream, some at a time. Any four bytes that `isMark` accepts come through as they are. */
export async function* framesOf(chunks: Chunks, isMark = (_word: number) => false): AsyncGenerator<Bytes[]> {
  let held: Bytes[] = [];
  let size = 0;
  let wanted = 4;
  let count = 0;
  for await (const chunk of chunks) {
    held.push(chunk);
    size += chunk.length;
    if (size < wanted) continue;
    const bytes = concat(held);
    const frames: Bytes[] = [];
    let at = 0;
    let fault: string | undefined;
    for (; ; at += wanted) {
      wanted = 4;
      if (at + wanted > size) break;
      const word = int32At(bytes, at);
      if (!isMark(word)) {
        wanted = word;
        if (word < MIN_DOCUMENT_BYTES || word > MAX_DOCUMENT_BYTES) fault = `it gives its length as ${word} bytes`;
        else if (at + word > size) break;
        else if (bytes[at + word - 1] !== 0) fault = 'it does not end where its length says';
        if (fault) break;
      }
      frames.push(bytes.subarray(at, at + wanted));
    }
    count += frames.length;
    yield frames;
    if (fault) throw new BadInput(`a document is damaged, or is not BSON: ${fault}`, count + 1);
    held = [bytes.subarray(at)];
    size -= at;
  }
  if (size > 0) throw new BadInput('the file is cut short in the middle of a document', count + 1);
}
