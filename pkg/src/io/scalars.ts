// Numbers, dates and ids between text and BSON, for both JSON and CSV.

import { Decimal128 } from 'bson';
import type { Encoder } from '../bson/encoder.js';
import { Tag, TWO_TO_32 } from '../bson/tags.js';
import { BadInput, quoted } from './errors.js';

const INTEGER = /^[+-]?\d+$/;
const FINITE = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
/** As JavaScript, Go (and so mongoexport) and Python spell them. */
export const NOT_FINITE = /^(?:NaN|[+-]?Infinity|[+-]Inf|nan|-?inf)$/;
const ISO_DATE =
  /^(\d{4}-\d\d-(\d\d))(?:[T ](\d\d:\d\d)(?::(\d\d)(?:\.(\d+))?)? ?(?:(Z|UTC)|([+-]\d\d)(?::?(\d\d))?)?)?$/;
/** Every integer with at most this many digits is exact as a double. */
export const SAFE_DIGITS = 15;

export const isNot = (text: unknown, what: string): BadInput =>
  new BadInput(`${quoted(typeof text === 'string' ? text : (JSON.stringify(text) ?? 'nothing'))} is not ${what}`);

export const fitsInt64 = (digits: string): boolean =>
  digits.length < 19 || (digits.length <= 20 && BigInt.asIntN(64, BigInt(digits)) === BigInt(digits));

/** Whether the text is a double written out, so that reading it as one loses no digit. */
export function isPrintedDouble(text: string): boolean {
  const digits = (spelt: string) => /[1-9](?:\d*[1-9])?/.exec(spelt.replace(/e.*|\D/gi, ''))?.[0] ?? '';
  const given = digits(text);
  const value = Number(text);
  if (given.length > 100 || !Number.isFinite(value)) return false;
  return digits(String(value)) === given || digits(value.toPrecision(given.length || 1)) === given;
}

/** A whole number that is exact as a double. */
export function writeSafeInt64(out: Encoder, value: number): void {
  out.int32(value | 0);
  out.int32(Math.floor(value / TWO_TO_32));
}

/** In the narrowest type that holds it, as mongoimport does. */
export function writeNumber(out: Encoder, value: number): Tag {
  if (!Number.isSafeInteger(value) || Object.is(value, -0)) {
    out.double(value);
    return Tag.Double;
  }
  if ((value | 0) === value) {
    out.int32(value);
    return Tag.Int32;
  }
  writeSafeInt64(out, value);
  return Tag.Int64;
}

export function writeInt32(out: Encoder, text: string): Tag {
  const value = Number(text);
  if (!INTEGER.test(text) || (value | 0) !== value) throw isNot(text, 'a 32-bit integer');
  out.int32(value);
  return Tag.Int32;
}

export function writeInt64(out: Encoder, text: string): Tag {
  if (!INTEGER.test(text) || !fitsInt64(text)) throw isNot(text, 'a 64-bit integer');
  if (text.length <= SAFE_DIGITS) writeSafeInt64(out, Number(text));
  else {
    out.int32(Number(BigInt.asIntN(32, BigInt(text))));
    out.int32(Number(BigInt(text) >> 32n));
  }
  return Tag.Int64;
}

export function writeDouble(out: Encoder, text: string): Tag {
  if (FINITE.test(text) && Number.isFinite(Number(text))) out.double(Number(text));
  else if (NOT_FINITE.test(text)) out.double(Number(text.replace(/inf$/i, 'Infinity')));
  else throw isNot(text, 'a number that a double can hold');
  return Tag.Double;
}

/** The bytes of a Decimal128, if one holds the number exactly. */
export function parseDecimal(text: string): Uint8Array | undefined {
  try {
    return Decimal128.fromString(text).bytes;
  } catch {
    return undefined;
  }
}

export function writeDecimal(out: Encoder, text: string): Tag {
  const bytes = parseDecimal(text);
  if (!bytes) throw isNot(text, 'a number that a Decimal128 can hold');
  out.raw(bytes);
  return Tag.Decimal128;
}

export function writeHex(out: Encoder, hex: string): void {
  const digit = (at: number) => (hex.charCodeAt(at) & 15) + (hex.charCodeAt(at) > 57 ? 9 : 0);
  for (let at = 0; at < hex.length; at += 2) out.byte(digit(at) * 16 + digit(at + 1));
}

export function writeObjectId(out: Encoder, hex: string): Tag {
  if (!/^[\da-f]{24}$/i.test(hex)) throw isNot(hex, 'an ObjectId of 24 hexadecimal digits');
  writeHex(out, hex);
  return Tag.ObjectId;
}

const HEX = /* @__PURE__ */ Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

export function hexOf(bytes: Uint8Array, start: number, end: number): string {
  let hex = '';
  for (let at = start; at < end; at++) hex += HEX[bytes[at]];
  return hex;
}

/**
 * The time of an ISO 8601 date, or NaN. With `onlyCertain`, it must name its zone and be no finer than a millisecond;
 * without, it is in UTC unless it says otherwise.
 */
export function parseDate(text: string, onlyCertain: boolean): number {
  const match = ISO_DATE.exec(text);
  if (!match) return Number.NaN;
  const [, date, day, time = '00:00', seconds = '00', fraction = '', utc, hours, minutes = '00'] = match;
  if (onlyCertain && (!(utc || hours) || Number(fraction.slice(3)) > 0)) return Number.NaN;
  // Date.parse would move 30 February into March.
  if (Number(day) > 28 && new Date(date).getUTCDate() !== Number(day)) return Number.NaN;
  const zone = hours ? `${hours}:${minutes}` : 'Z';
  return Date.parse(`${date}T${time}:${seconds}.${fraction.padEnd(3, '0').slice(0, 3)}${zone}`);
}

export function writeDate(out: Encoder, text: string): Tag {
  const time = parseDate(text, false);
  if (Number.isNaN(time)) throw isNot(text, 'an ISO 8601 date, like 2024-01-31T09:30:00Z');
  writeSafeInt64(out, time);
  return Tag.Date;
}

/** With a point or an exponent, so that it is read as a double again. */
export function doubleText(value: number): string {
  if (Object.is(value, -0)) return '-0.0';
  return Number.isInteger(value) && Math.abs(value) < 1e21 ? `${value}.0` : String(value);
}

export const decimalText = (bytes: Uint8Array): string => new Decimal128(bytes).toString();

const YEAR_10000 = 253402300800000n;

/** Undefined before `earliest`, and for a year of five digits. */
export const dateText = (time: bigint, earliest: bigint): string | undefined =>
  time >= earliest && time < YEAR_10000 ? new Date(Number(time)).toISOString() : undefined;
