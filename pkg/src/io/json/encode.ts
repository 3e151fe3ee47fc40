// What JSON.parse made of Extended JSON, to BSON. It reads versions 1 and 2, relaxed and canonical.

import { Binary, type Document } from 'bson';
import type { Encoder } from '../../bson/encoder.js';
import { Tag } from '../../bson/tags.js';
import { BadInput } from '../errors.js';
import * as scalars from '../scalars.js';
import { Char, LITERAL, Scanner } from './scan.js';

const { isNot } = scalars;

/** Counts down as fields are met. */
let fieldsLeft = 0;

/** Writes a value that a Scanner has seen `fields` fields in. A whole document is never a typed value. */
export function writeParsed(out: Encoder, value: object, fields: number, isDocument: boolean): Tag {
  fieldsLeft = fields;
  const tag = isDocument ? writeDocument(out, value) : writeValue(out, value);
  if (fieldsLeft !== 0) throw new BadInput('an object has the same name twice, and one of its values would be lost');
  return tag;
}

/** Text that is one JSON object or array, ready for `writeParsed`; otherwise undefined. */
export function parseWhole(text: string): { value: object; fields: number } | undefined {
  const scanner = new Scanner(text);
  try {
    return scanner.scan(0) === text.length ? { value: JSON.parse(scanner.json), fields: scanner.fields } : undefined;
  } catch {
    return undefined;
  }
}

function within(error: unknown, step: string | number): unknown {
  if (error instanceof BadInput) error.path.unshift(step);
  return error;
}

function writeDocument(out: Encoder, document: Document): Tag {
  const start = out.open();
  for (const key of Object.keys(document)) {
    const name = key[0] === LITERAL ? key.slice(1) : key;
    fieldsLeft--;
    try {
      out.tag(out.name(name), writeValue(out, document[key]));
    } catch (error) {
      throw within(error, name);
    }
  }
  out.close(start);
  return Tag.Document;
}

function writeArray(out: Encoder, array: unknown[]): Tag {
  const start = out.open();
  for (let i = 0; i < array.length; i++) {
    try {
      out.tag(out.index(i), writeValue(out, array[i]));
    } catch (error) {
      throw within(error, i);
    }
  }
  out.close(start);
  return Tag.Array;
}

function writeValue(out: Encoder, value: unknown): Tag {
  if (typeof value === 'string') {
    out.string(value);
    return Tag.String;
  }
  if (typeof value === 'number') return scalars.writeNumber(out, value);
  if (typeof value === 'boolean') {
    out.byte(value ? 1 : 0);
    return Tag.Boolean;
  }
  if (value === null) return Tag.Null;
  if (Array.isArray(value)) return writeArray(out, value);
  const object = value as Document;
  for (const name in object) {
    if (name.charCodeAt(0) !== Char.Dollar) break;
    const tag = KEYWORDS.get(name)?.(out, object);
    if (tag !== undefined) return tag;
  }
  return writeDocument(out, object);
}

/** Checks that an object has these fields and no others. */
function exactly(object: Document, ...names: string[]): Document {
  const isObject = typeof object === 'object' && object !== null;
  if (!isObject || Object.keys(object).length !== names.length || names.some((name) => object[name] === undefined)) {
    throw isNot(object, `Extended JSON, which here has just ${names.join(' and ')}`);
  }
  fieldsLeft -= names.length;
  return object;
}

function text(value: unknown): string {
  if (typeof value !== 'string') throw isNot(value, 'a string');
  return value;
}

/** Writes a typed value, or returns undefined if the object turns out to be an ordinary one. */
type Keyword = (out: Encoder, object: Document) => Tag | undefined;

const ofText = (name: string, write: (out: Encoder, text: string) => Tag): [string, Keyword] => [
  name,
  (out, object) => write(out, text(exactly(object, name)[name])),
];

const constant = (name: string, value: unknown, tag: Tag): [string, Keyword] => [
  name,
  (_, object) => {
    if (exactly(object, name)[name] !== value) throw isNot(object, `Extended JSON, where ${name} is ${value}`);
    return tag;
  },
];

function date(out: Encoder, object: Document): Tag {
  const { $date } = exactly(object, '$date');
  if (typeof $date === 'string') return scalars.writeDate(out, $date);
  // A whole number with a point or an exponent has been respelt as a double.
  const time = $date?.$numberDouble ? Number(exactly($date, '$numberDouble').$numberDouble) : $date;
  scalars.writeInt64(out, typeof time === 'number' ? String(time) : text(exactly(time, '$numberLong').$numberLong));
  return Tag.Date;
}

function binary(out: Encoder, object: Document): Tag {
  const { base64, subType } =
    typeof object.$binary === 'string'
      ? { base64: object.$binary, subType: exactly(object, '$binary', '$type').$type }
      : exactly(exactly(object, '$binary').$binary, 'base64', 'subType');
  if (!/^[\da-f]{1,2}$/i.test(text(subType))) throw isNot(subType, 'a subtype of two hexadecimal digits');
  if (!/^[A-Za-z\d+/]*={0,2}$/.test(text(base64)) || base64.length % 4 !== 0) throw isNot(base64, 'base64');
  out.binary(Binary.createFromBase64(base64).value(), Number.parseInt(subType, 16));
  return Tag.Binary;
}

function uuid(out: Encoder, spelt: string): Tag {
  if (!/^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i.test(spelt)) throw isNot(spelt, 'a UUID');
  out.int32(16);
  out.byte(Binary.SUBTYPE_UUID);
  scalars.writeHex(out, spelt.replaceAll('-', ''));
  return Tag.Binary;
}

function regex(out: Encoder, pattern: unknown, options: unknown): Tag {
  out.cstring(text(pattern));
  out.cstring([...text(options)].sort().join(''));
  return Tag.Regex;
}

function regularExpression(out: Encoder, object: Document): Tag {
  const { pattern, options } = exactly(exactly(object, '$regularExpression').$regularExpression, 'pattern', 'options');
  return regex(out, pattern, options);
}

/** In any other shape, `$regex` is the query operator. */
function legacyRegex(out: Encoder, object: Document): Tag | undefined {
  const { $regex, $options } = object;
  if (typeof $regex !== 'string' || typeof $options !== 'string' || Object.keys(object).length > 2) return undefined;
  fieldsLeft -= 2;
  return regex(out, $regex, $options);
}

function timestamp(out: Encoder, object: Document): Tag {
  const { t, i } = exactly(exactly(object, '$timestamp').$timestamp, 't', 'i');
  for (const half of [i, t]) {
    if (half >>> 0 !== half) throw isNot(half, 'an unsigned 32-bit integer');
    out.int32(half);
  }
  return Tag.Timestamp;
}

function code(out: Encoder, object: Document): Tag {
  const { $code, $scope } = object;
  if ($scope === undefined) {
    out.string(text(exactly(object, '$code').$code));
    return Tag.Code;
  }
  exactly(object, '$code', '$scope');
  if (typeof $scope !== 'object' || $scope === null || Array.isArray($scope)) throw isNot($scope, 'a document');
  const start = out.open();
  out.string(text($code));
  writeDocument(out, $scope);
  out.view.setInt32(start, out.at - start, true);
  return Tag.CodeWithScope;
}

function dbPointer(out: Encoder, object: Document): Tag {
  const { $ref, $id } = exactly(exactly(object, '$dbPointer').$dbPointer, '$ref', '$id');
  out.string(text($ref));
  scalars.writeObjectId(out, text(exactly($id, '$oid').$oid));
  return Tag.DbPointer;
}

function symbol(out: Encoder, name: string): Tag {
  out.string(name);
  return Tag.Symbol;
}

export const KEYWORDS: ReadonlyMap<string, Keyword> = /* @__PURE__ */ (() =>
  new Map<string, Keyword>([
    ofText('$oid', scalars.writeObjectId),
    ofText('$numberInt', scalars.writeInt32),
    ofText('$numberLong', scalars.writeInt64),
    ofText('$numberDouble', scalars.writeDouble),
    ofText('$numberDecimal', scalars.writeDecimal),
    ofText('$uuid', uuid),
    ofText('$symbol', symbol),
    constant('$minKey', 1, Tag.MinKey),
    constant('$maxKey', 1, Tag.MaxKey),
    constant('$undefined', true, Tag.Undefined),
    ['$date', date],
    ['$binary', binary],
    ['$regularExpression', regularExpression],
    ['$regex', legacyRegex],
    ['$timestamp', timestamp],
    ['$code', code],
    ['$dbPointer', dbPointer],
  ]))();
