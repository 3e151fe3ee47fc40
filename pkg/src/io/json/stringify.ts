// BSON to Extended JSON (version 2), straight from the bytes, so that types and the order of fields are kept.

import { Binary } from 'bson';
import { OLD_BINARY, Tag } from '../../bson/tags.js';
import { readText } from '../../bson/text.js';
import { Fields, int32At, stringAt } from '../raw.js';
import { dateText, decimalText, doubleText, hexOf } from '../scalars.js';
import { KEYWORDS } from './encode.js';

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what JSON escapes
const NEEDS_ESCAPE = /["\\\0-\x1f]/;

const quote = (text: string) => (NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`);

/** A field that is really called `$oid` gets an escape, which to an import means that it is no keyword. */
const quoteName = (name: string) => (name[0] === '$' && KEYWORDS.has(name) ? `"\\u0024${name.slice(1)}"` : quote(name));

export function stringifyDocument(fields: Fields, canonical: boolean): string {
  let json = '{';
  for (let comma = ''; fields.next(); comma = ',') {
    json += `${comma}${quoteName(fields.name)}:${stringifyValue(fields, canonical)}`;
  }
  return `${json}}`;
}

function stringifyArray(elements: Fields, canonical: boolean): string {
  let json = '[';
  for (let comma = ''; elements.next(); comma = ',') json += comma + stringifyValue(elements, canonical);
  return `${json}]`;
}

export function stringifyValue(field: Fields, canonical: boolean): string {
  const { bytes, at, end } = field;
  switch (field.tag) {
    case Tag.String:
      return quote(field.string);
    case Tag.Int32:
      return canonical ? `{"$numberInt":"${field.int32}"}` : String(field.int32);
    case Tag.Double: {
      const { double } = field;
      return canonical || !Number.isFinite(double) ? `{"$numberDouble":"${doubleText(double)}"}` : doubleText(double);
    }
    case Tag.Int64: {
      const { int64 } = field;
      // As a bare number, most readers of JSON would round a larger one.
      return canonical || !Number.isSafeInteger(Number(int64)) ? `{"$numberLong":"${int64}"}` : String(int64);
    }
    case Tag.Document:
      return stringifyDocument(field.inside(), canonical);
    case Tag.Array:
      return stringifyArray(field.inside(), canonical);
    case Tag.ObjectId:
      return `{"$oid":"${hexOf(bytes, at, end)}"}`;
    case Tag.Boolean:
      return bytes[at] ? 'true' : 'false';
    case Tag.Date: {
      const iso = canonical ? undefined : dateText(field.int64, 0n);
      return iso ? `{"$date":"${iso.replace('.000', '')}"}` : `{"$date":{"$numberLong":"${field.int64}"}}`;
    }
    case Tag.Null:
      return 'null';
    default:
      return stringifyRareValue(field, canonical);
  }
}

function stringifyRareValue(field: Fields, canonical: boolean): string {
  const { bytes, at, end } = field;
  switch (field.tag) {
    case Tag.Decimal128:
      return `{"$numberDecimal":"${decimalText(field.value)}"}`;
    case Tag.Binary: {
      const data = bytes.subarray(at + (bytes[at + 4] === OLD_BINARY ? 9 : 5), end);
      const base64 = new Binary(data).toString('base64');
      return `{"$binary":{"base64":"${base64}","subType":"${hexOf(bytes, at + 4, at + 5)}"}}`;
    }
    case Tag.Regex: {
      const [pattern, options] = readText(bytes, at, end - at).split('\0');
      return `{"$regularExpression":{"pattern":${quote(pattern)},"options":${quote(options)}}}`;
    }
    case Tag.Timestamp:
      return `{"$timestamp":{"t":${int32At(bytes, at + 4) >>> 0},"i":${field.int32 >>> 0}}}`;
    case Tag.Code:
      return `{"$code":${quote(field.string)}}`;
    case Tag.CodeWithScope: {
      const scope = new Fields(bytes, at + 8 + int32At(bytes, at + 4));
      return `{"$code":${quote(stringAt(bytes, at + 4))},"$scope":${stringifyDocument(scope, canonical)}}`;
    }
    case Tag.Symbol:
      return `{"$symbol":${quote(field.string)}}`;
    case Tag.DbPointer:
      return `{"$dbPointer":{"$ref":${quote(field.string)},"$id":{"$oid":"${hexOf(bytes, end - 12, end)}"}}}`;
    case Tag.MinKey:
      return '{"$minKey":1}';
    case Tag.MaxKey:
      return '{"$maxKey":1}';
    default:
      return '{"$undefined":true}';
  }
}
