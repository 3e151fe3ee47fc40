// BSON to JavaScript values, by the driver's rules. The bytes come from the engine, which has checked them.
//
// Nothing in the result shares memory with the bytes. No user code runs here, so one decoder serves every call.

import {
  Binary,
  BSONError,
  BSONRegExp,
  BSONSymbol,
  Code,
  DBRef,
  Decimal128,
  type Document,
  Double,
  Int32,
  Long,
  MaxKey,
  MinKey,
  ObjectId,
  Timestamp,
  UUID,
} from 'bson';
import { beginning, lookUp, type Name } from './names.js';
import { OLD_BINARY, Tag, TWO_TO_32 } from './tags.js';
import { readText } from './text.js';

export interface DecodeOptions {
  /** False gives numbers as `Int32`, `Double` and `Long`. */
  promoteValues: boolean;
  /** False gives every 64-bit integer as a `Long`, not only those that a number cannot hold. */
  promoteLongs: boolean;
  /** Gives binary data as `Uint8Array`, not `Binary`. */
  promoteBuffers: boolean;
  /** Gives 64-bit integers as `bigint`. */
  useBigInt64: boolean;
  /** Gives regular expressions as `BSONRegExp`. */
  bsonRegExp: boolean;
  /** Gives a cursor's documents as BSON bytes. */
  raw: boolean;
}

export const DEFAULT_DECODING: DecodeOptions = {
  promoteValues: true,
  promoteLongs: true,
  promoteBuffers: false,
  useBigInt64: false,
  bsonRegExp: false,
  raw: false,
};

/** For what is encoded again, and must keep its types. */
export const EXACT_DECODING: DecodeOptions = { ...DEFAULT_DECODING, promoteValues: false, bsonRegExp: true };

/** bson reads an id in place through this constructor, which its published types leave out. */
const ObjectIdAt = ObjectId as unknown as new (bytes: Uint8Array, at: number) => ObjectId;

const REPLY = /* @__PURE__ */ beginning();
const NOTHING = /* @__PURE__ */ new Uint8Array(0);
const halves = /* @__PURE__ */ new DataView(/* @__PURE__ */ new ArrayBuffer(8));

class Decoder {
  bytes: Uint8Array = NOTHING;
  at = 0;
  options = DEFAULT_DECODING;

  private int32(): number {
    const { bytes, at } = this;
    this.at = at + 4;
    return bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
  }

  private string(): string {
    const size = this.int32();
    this.at += size;
    return readText(this.bytes, this.at - size, size - 1);
  }

  private cstring(): string {
    const start = this.at;
    this.at = this.bytes.indexOf(0, start) + 1;
    return readText(this.bytes, start, this.at - start - 1);
  }

  private copy(size: number): Uint8Array {
    this.at += size;
    // Not `slice`, which shares memory if the bytes are one of Node's Buffers.
    return new Uint8Array(this.bytes.subarray(this.at - size, this.at));
  }

  document(holder: Name): Document {
    const { bytes } = this;
    const document: Document = {};
    holder.inside ??= beginning();
    let name = holder.inside;
    this.at += 4;
    for (let tag = bytes[this.at++]; tag !== Tag.End; tag = bytes[this.at++]) {
      name = name.next.isAt(bytes, this.at) ? name.next : lookUp(bytes, this.at, name);
      this.at += name.codes.length;
      const value = this.value(tag, name);
      if (!name.isProto) document[name.text] = value;
      else Object.defineProperty(document, name.text, { value, writable: true, enumerable: true, configurable: true });
    }
    return document;
  }

  private array(holder: Name): unknown[] {
    const { bytes } = this;
    const raw = this.options.raw && (holder.text === 'firstBatch' || holder.text === 'nextBatch');
    const array: unknown[] = [];
    this.at += 4;
    for (let tag = bytes[this.at++]; tag !== Tag.End; tag = bytes[this.at++]) {
      while (bytes[this.at++] > 0);
      array.push(raw && tag === Tag.Document ? this.rawDocument() : this.value(tag, holder));
    }
    // `push` reserves room for some sixteen elements, which a short array would carry for life.
    return array.length < 8 ? array.slice() : array;
  }

  private rawDocument(): Uint8Array {
    const size = this.int32();
    this.at -= 4;
    return this.copy(size);
  }

  private value(tag: Tag, name: Name): unknown {
    switch (tag) {
      case Tag.String:
        return this.string();
      case Tag.Int32:
        return this.options.promoteValues ? this.int32() : new Int32(this.int32());
      case Tag.Double: {
        halves.setInt32(0, this.int32(), true);
        halves.setInt32(4, this.int32(), true);
        const value = halves.getFloat64(0, true);
        return this.options.promoteValues ? value : new Double(value);
      }
      case Tag.Document: {
        const mayBeReference = this.bytes[this.at + 5] === 0x24; // its first name starts with $
        const document = this.document(name);
        return mayBeReference ? asReference(document) : document;
      }
      case Tag.Array:
        return this.array(name);
      case Tag.ObjectId:
        this.at += 12;
        return new ObjectIdAt(this.bytes, this.at - 12);
      case Tag.Boolean:
        return this.bytes[this.at++] === 1;
      case Tag.Date:
        return new Date((this.int32() >>> 0) + this.int32() * TWO_TO_32);
      case Tag.Null:
        return null;
      case Tag.Int64:
        return this.int64();
      default:
        return this.rareValue(tag, name);
    }
  }

  private int64(): number | bigint | Long {
    const low = this.int32();
    const high = this.int32();
    const { useBigInt64, promoteLongs, promoteValues } = this.options;
    if (useBigInt64) return (BigInt(high) << 32n) | BigInt(low >>> 0);
    const value = high * TWO_TO_32 + (low >>> 0);
    // 2^53 is exact, but 2^53 + 1 rounds to it.
    const exact = Number.isSafeInteger(value) || (low === 0 && Math.abs(high) === 2 ** 21);
    return exact && promoteLongs && promoteValues ? value : new Long(low, high);
  }

  private rareValue(tag: Tag, name: Name): unknown {
    switch (tag) {
      case Tag.Binary:
        return this.binary();
      case Tag.Decimal128:
        return new Decimal128(this.copy(16));
      case Tag.Regex:
        return regex(this.cstring(), this.cstring(), this.options);
      case Tag.Timestamp:
        return new Timestamp({ i: this.int32() >>> 0, t: this.int32() >>> 0 });
      case Tag.MinKey:
        return new MinKey();
      case Tag.MaxKey:
        return new MaxKey();
      case Tag.Undefined:
        return undefined;
      case Tag.Symbol:
        return this.options.promoteValues ? this.string() : new BSONSymbol(this.string());
      case Tag.Code:
        return new Code(this.string());
      case Tag.CodeWithScope:
        this.at += 4;
        return new Code(this.string(), this.document(name));
      case Tag.DbPointer:
        return new DBRef(this.string(), new ObjectId(this.copy(12)));
      default:
        throw new BSONError(`a reply holds the unknown BSON type ${tag}`);
    }
  }

  private binary(): Uint8Array | Binary {
    const size = this.int32();
    const subtype = this.bytes[this.at++];
    const data = this.copy(subtype === OLD_BINARY ? this.int32() : size);
    if (this.options.promoteBuffers && this.options.promoteValues) return data;
    return subtype === Binary.SUBTYPE_UUID && size === 16 ? new UUID(data) : new Binary(data, subtype);
  }
}

/** A pattern that JavaScript cannot express stays a BSONRegExp, rather than change its meaning. */
function regex(pattern: string, flags: string, options: DecodeOptions): RegExp | BSONRegExp {
  if (!options.bsonRegExp) {
    try {
      return new RegExp(pattern, flags);
    } catch {}
  }
  // MongoDB stores any flags, such as `g`, but the constructor refuses those that it cannot match with.
  return Object.assign(new BSONRegExp(pattern), { options: flags });
}

function asReference(document: Document): Document {
  const { $ref, $id, $db, ...fields } = document;
  // DBRef's constructor would split a name at its dot.
  if (typeof $ref !== 'string' || $ref.includes('.') || $id == null) return document;
  if (($db !== undefined && typeof $db !== 'string') || Object.keys(fields).some((name) => name[0] === '$')) {
    return document;
  }
  return new DBRef($ref, $id, $db, fields);
}

const decoder = /* @__PURE__ */ new Decoder();

export function decode(bytes: Uint8Array, options: DecodeOptions): Document {
  decoder.bytes = bytes;
  decoder.at = 0;
  decoder.options = options;
  const document = decoder.document(REPLY);
  decoder.bytes = NOTHING;
  return document;
}
