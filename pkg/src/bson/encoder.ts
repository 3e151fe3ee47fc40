// JavaScript values to BSON. A value is kept or refused, never dropped or turned into `{}`.
//
// Objects are only read through ordinary property access, so a framework's proxy is plain data.

import {
  type Binary,
  type BSONRegExp,
  type BSONSymbol,
  type Code,
  type DBRef,
  type Decimal128,
  type Document,
  type Double,
  type Int32,
  type Long,
  ObjectId,
  type Timestamp,
} from 'bson';
import { Place, placeInside } from './place.js';
import { Tag, TWO_TO_32 } from './tags.js';
import { Refusal, Writer } from './writer.js';

/** The engine's limit for a command. It also ends a cycle, with no record kept of the objects seen. */
const MAX_DEPTH = 200;

/** `serializeInto` spares the array that `id` makes. Older copies of bson lack it. */
type AnyObjectId = Pick<ObjectId, 'id'> & { serializeInto?(bytes: Uint8Array, at: number): number };

/** 'Map', 'Date', 'Blob' and so on; unlike `instanceof`, it also knows the objects of other frames. */
export const kindOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

/** Adds one step to the path of a refusal that is passing through. */
export function within(error: unknown, holder: object, step: string | number): unknown {
  if (error instanceof Refusal) {
    error.path.unshift(step);
    error.holders.unshift(holder);
  }
  return error;
}

export class Encoder extends Writer {
  ignoreUndefined = false;

  /** Writes a document that is to be inserted, with `id` first, where the engine would otherwise have to move it. */
  identified(document: Document, id: unknown): void {
    const start = this.open();
    try {
      this.field('_id', id, Place.Data, 0);
    } catch (error) {
      throw within(error, document, '_id');
    }
    if (document instanceof Map) this.entries(document, Place.Data, 0, '_id');
    else this.fields(document, Place.Data, 0, '_id');
    this.close(start);
  }

  document(document: Document, place: Place, depth: number): Tag {
    const start = this.open();
    this.fields(document, place, depth, undefined);
    this.close(start);
    return Tag.Document;
  }

  fields(document: Document, place: Place, depth: number, except: string | undefined): void {
    // V8 turns this very pattern, for-in with hasOwnProperty, into direct reads of the object's slots.
    for (const name in document) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: Object.hasOwn is not part of that pattern
      if (!Object.prototype.hasOwnProperty.call(document, name) || name === except) continue;
      try {
        this.field(name, document[name], place, depth);
      } catch (error) {
        throw within(error, document, name);
      }
    }
  }

  private entries(map: Map<unknown, unknown>, place: Place, depth: number, except?: string): void {
    for (const [name, value] of map) {
      if (typeof name !== 'string') throw new Refusal('is a Map with a key that is not a string');
      try {
        if (name !== except) this.field(name, value, place, depth);
      } catch (error) {
        throw within(error, map, name);
      }
    }
  }

  private field(name: string, value: unknown, place: Place, depth: number): void {
    if (value === undefined && place !== Place.Filter && (place === Place.Options || this.ignoreUndefined)) return;
    const tagAt = this.name(name);
    this.tag(tagAt, this.value(value, typeof value === 'object' ? placeInside(place, name) : place, depth));
  }

  private array(array: readonly unknown[], place: Place, depth: number): Tag {
    const start = this.open();
    for (let i = 0; i < array.length; i++) {
      try {
        const tagAt = this.index(i);
        this.tag(tagAt, this.value(array[i], place, depth));
      } catch (error) {
        throw within(error, array, i);
      }
    }
    this.close(start);
    return Tag.Array;
  }

  /** Writes a value's payload and returns its tag. */
  value(value: unknown, place: Place, depth: number): Tag {
    if (typeof value === 'string') {
      this.string(value);
      return Tag.String;
    }
    if (typeof value === 'number') {
      if ((value | 0) === value && (value !== 0 || 1 / value > 0)) {
        this.int32(value);
        return Tag.Int32;
      }
      this.double(value);
      return Tag.Double;
    }
    if (typeof value === 'object') return value === null ? Tag.Null : this.object(value, place, depth + 1);
    if (typeof value === 'boolean') {
      this.byte(value ? 1 : 0);
      return Tag.Boolean;
    }
    return this.rarePrimitive(value, place);
  }

  private rarePrimitive(value: unknown, place: Place): Tag {
    if (value === undefined) {
      if (place === Place.Filter) throw new Refusal('is undefined in a filter; use null, or leave the field out');
      return Tag.Null;
    }
    if (typeof value !== 'bigint') throw new Refusal(`is a ${typeof value}, which cannot be stored`);
    if (BigInt.asIntN(64, value) !== value) throw new Refusal('is a bigint outside 64 bits; use Decimal128');
    this.view.setBigInt64(this.at, value, true);
    this.at += 8;
    return Tag.Int64;
  }

  private object(value: Document, place: Place, depth: number): Tag {
    if (depth > MAX_DEPTH) throw new Refusal('is nested past the limit of 100 levels', 15);
    if (Array.isArray(value)) return this.array(value, place, depth);
    if (value instanceof Date) return this.date(value);
    if (typeof value.toBSON === 'function') {
      const converted = value.toBSON();
      if (converted !== value) return this.value(converted, place, depth);
    }
    if (value.constructor === Object) return this.document(value, place, depth);
    if (value instanceof ObjectId) return this.objectId(value);
    // A `_bsontype` of the object's own is data, perhaps from JSON, and must not pass for a class.
    const type = value._bsontype;
    if (type !== undefined && !Object.hasOwn(value, '_bsontype')) return this.bsonValue(type, value, place, depth);
    return this.instance(value, place, depth);
  }

  private instance(value: object, place: Place, depth: number): Tag {
    const kind = kindOf(value);
    switch (kind) {
      case 'Object':
        return this.document(value, place, depth);
      case 'Date':
        return this.date(value as Date);
      case 'Uint8Array':
        this.binary(value as Uint8Array, 0);
        return Tag.Binary;
      case 'RegExp': {
        const { source, flags } = value as RegExp;
        if (/[vy]/.test(flags)) throw new Refusal('is a RegExp with the flag v or y, which MongoDB lacks');
        return this.regex(source, flags.replace(/[dg]/g, ''));
      }
      case 'Map': {
        const start = this.open();
        this.entries(value as Map<unknown, unknown>, place, depth);
        this.close(start);
        return Tag.Document;
      }
      default:
        throw new Refusal(`is of type ${kind}, which cannot be stored; ${remedy(kind, value)}`);
    }
  }

  private date(date: Date): Tag {
    const time = date.getTime();
    if (Number.isNaN(time)) throw new Refusal('is an invalid Date');
    this.int32(time | 0);
    this.int32(Math.floor(time / TWO_TO_32));
    return Tag.Date;
  }

  private objectId(id: AnyObjectId): Tag {
    if (id.serializeInto) this.at += id.serializeInto(this.bytes, this.at);
    else this.raw(id.id);
    return Tag.ObjectId;
  }

  private regex(pattern: string, options: string): Tag {
    this.cstring(pattern);
    this.cstring([...options].sort().join(''));
    return Tag.Regex;
  }

  /** Writes an instance of one of npm bson's classes, from any copy of that package. */
  private bsonValue(type: unknown, value: object, place: Place, depth: number): Tag {
    switch (type) {
      case 'ObjectId':
        return this.objectId(value as ObjectId);
      case 'Int32':
        this.int32((value as Int32).value);
        return Tag.Int32;
      case 'Double':
        this.double((value as Double).value);
        return Tag.Double;
      case 'Long':
      case 'Timestamp': {
        // Up to bson 7 a Timestamp is a Long. From bson 8 on, it has only `i` and `t`.
        const { i, t, low = i, high = t } = value as Partial<Long> & Pick<Timestamp, 'i' | 't'>;
        this.int32(low);
        this.int32(high);
        return type === 'Long' ? Tag.Int64 : Tag.Timestamp;
      }
      case 'Decimal128':
        this.raw((value as Decimal128).bytes);
        return Tag.Decimal128;
      case 'Binary': {
        const { buffer, position, sub_type } = value as Binary;
        this.binary(buffer.subarray(0, position), sub_type);
        return Tag.Binary;
      }
      case 'BSONRegExp':
        return this.regex((value as BSONRegExp).pattern, (value as BSONRegExp).options);
      case 'BSONSymbol':
        this.string((value as BSONSymbol).value);
        return Tag.Symbol;
      case 'Code':
        return this.code(value as Code, depth);
      case 'DBRef': {
        const { collection, oid, db, fields } = value as DBRef;
        return this.document({ $ref: collection, $id: oid, ...(db != null && { $db: db }), ...fields }, place, depth);
      }
      case 'MinKey':
        return Tag.MinKey;
      case 'MaxKey':
        return Tag.MaxKey;
      default:
        throw new Refusal(`has the unknown _bsontype ${String(type)}`);
    }
  }

  private code({ code, scope }: Code, depth: number): Tag {
    if (!scope) {
      this.string(code);
      return Tag.Code;
    }
    const start = this.open();
    this.string(code);
    this.document(scope, Place.Data, depth);
    this.view.setInt32(start, this.at - start, true);
    return Tag.CodeWithScope;
  }
}

function remedy(kind: string, value: object): string {
  if (kind === 'Blob' || kind === 'File') return 'keep it in a GridFSBucket';
  if (kind === 'Promise') return 'await it first';
  if (kind === 'Set') return 'spread it into an array';
  if (kind === 'ArrayBuffer' || ArrayBuffer.isView(value)) return 'pass its bytes as a Uint8Array';
  return 'convert it to plain data';
}
