// The functions that make BSON values in typed code. All work with and without `new`.

import {
  Binary,
  BSONRegExp,
  BSONSymbol,
  Code,
  DBRef,
  Decimal128,
  Double,
  EJSON,
  Int32,
  Long,
  MaxKey,
  MinKey,
  ObjectId,
  Timestamp,
  UUID,
} from 'bson';
import { type Any, asTyped } from './runtime.js';

/** A function that stands for a class: `instanceof` and the static methods work. */
function callable(type: Any, make: (...args: Any[]) => unknown = (...args) => new type(...args)) {
  function construct(...args: unknown[]) {
    return make(...args);
  }
  construct.prototype = type.prototype;
  return Object.defineProperty(Object.setPrototypeOf(construct, type), 'name', { value: type.name });
}

const ISO_DATE = /^(\d{4})-?(\d\d)-?(\d\d)(?:[T ](\d\d)(?::?(\d\d)(?::?(\d\d)(\.\d+)?)?)?(Z|[+-]\d\d(?::?\d\d)?)?)?$/;

/** A time without a zone is UTC, where `new Date` would take it as local. */
function isoDate(text?: unknown): Date {
  if (text === undefined) return new Date();
  if (typeof text !== 'string') return new Date(text as number);
  const [, year, month, day, hour = '00', minute = '00', second = '00', fraction = '', zone = 'Z'] =
    ISO_DATE.exec(text) ?? [];
  const offset = zone === 'Z' ? zone : `${zone.slice(0, 3)}:${zone.slice(3).replace(':', '') || '00'}`;
  const extended = /^[+-]\d{6}-.*Z$/.test(text);
  const date = new Date(extended ? text : `${year}-${month}-${day}T${hour}:${minute}:${second}${fraction}${offset}`);
  // JavaScript would turn 30 February into a day in March.
  const isRealDay = extended || new Date(`${year}-${month}-${day}`).getUTCDate() === Number(day);
  if (Number.isNaN(date.getTime()) || !isRealDay) throw new TypeError(`'${text}' is not a valid ISODate`);
  return date;
}

function wholeNumber(value: unknown, bits: number, name: string): bigint {
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER && bits === 64) {
    throw new RangeError(`${name}: a number this large has lost digits; write it in quotes`);
  }
  const text = typeof value === 'number' ? String(Math.trunc(value)) : String(value).trim();
  if (!/^[+-]?\d+$/.test(text)) throw new TypeError(`${name}: '${value}' is not a whole number`);
  const number = BigInt(text);
  if (BigInt.asIntN(bits, number) !== number) throw new RangeError(`${name}: ${text} does not fit in ${bits} bits`);
  return number;
}

export function constructors(): Record<string, unknown> {
  const long = callable(Long, (value = 0, high) =>
    typeof high === 'number' ? Long.fromBits(value, high) : Long.fromBigInt(wholeNumber(value, 64, 'NumberLong')),
  );
  const int = callable(Int32, (value = 0) => new Int32(Number(wholeNumber(value, 32, 'NumberInt'))));
  const decimal = callable(Decimal128, (value = 0) => Decimal128.fromString(String(value)));
  const plain = { ObjectId, UUID, Double, Binary, MinKey, MaxKey, DBRef, BSONRegExp, BSONSymbol };
  return {
    ...Object.fromEntries(Object.entries(plain).map(([name, type]) => [name, callable(type)])),
    Code: callable(Code, (code, scope) => new Code(asTyped(String(code)), scope)),
    ISODate: callable(Date, isoDate),
    NumberLong: long,
    Long: long,
    NumberInt: int,
    Int32: int,
    NumberDecimal: decimal,
    Decimal128: decimal,
    Timestamp: callable(Timestamp, (t = 0, i = 0) => new Timestamp(typeof t === 'object' ? t : { t, i })),
    BinData: callable(Binary, (subtype, base64) => Binary.createFromBase64(base64, subtype)),
    HexData: callable(Binary, (subtype, hex) => Binary.createFromHexString(hex, subtype)),
    MD5: callable(Binary, (hex) => Binary.createFromHexString(hex, Binary.SUBTYPE_MD5)),
    EJSON,
  };
}
