// Values as text: `format` as mongosh prints them, and `tojson` as the classic shell did.

import { inspect } from 'node-inspect-extracted';
import { type Any, asTyped } from './runtime.js';
import { isPlain } from './values.js';

export interface FormatOptions {
  /** Adds a terminal's colour codes. */
  colors?: boolean;
  /** Keeps everything on one line. */
  oneLine?: boolean;
  /** Gives every field and item a line of its own. */
  expanded?: boolean;
  /** Shortens nothing, so that the text can be read back. */
  whole?: boolean;
}

/** An object with this method prints as the text that it gives. */
export const PRINTED: unique symbol = /* @__PURE__ */ Symbol();

const UUID_SUBTYPE = 4;

type Quote = (text: string) => string;
const singleQuoted: Quote = (text) => inspect(text, { maxStringLength: null, breakLength: Number.POSITIVE_INFINITY });

/** The call that makes a BSON value or a date, or undefined for any other value. */
export function literal(value: Any, quote: Quote = singleQuoted): string | undefined {
  if (value instanceof Date) {
    return Number.isNaN(value.getTime()) ? 'Invalid Date' : `ISODate(${quote(value.toISOString())})`;
  }
  if (isPlain(value)) return undefined;
  const nested = (inner: unknown) => format([inner], { oneLine: true, whole: true }).slice(2, -2);
  switch (value?._bsontype) {
    case 'ObjectId':
    case 'Long':
    case 'Decimal128':
      return `${value._bsontype}(${quote(value.toString())})`;
    case 'Int32':
    case 'Double':
      return `${value._bsontype}(${inspect(value.value)})`;
    case 'Binary':
      return value.sub_type === UUID_SUBTYPE && value.length() === 16
        ? `UUID(${quote(value.toUUID().toString())})`
        : `Binary.createFromBase64(${quote(value.toString('base64'))}, ${value.sub_type})`;
    case 'Timestamp':
      return `Timestamp({ t: ${value.t}, i: ${value.i} })`;
    case 'MinKey':
    case 'MaxKey':
      return `${value._bsontype}()`;
    case 'BSONRegExp':
      return `BSONRegExp(${quote(value.pattern)}, ${quote(value.options)})`;
    case 'BSONSymbol':
      return `BSONSymbol(${quote(value.value)})`;
    case 'Code':
      return `Code(${quote(value.code)}${value.scope ? `, ${nested(value.scope)}` : ''})`;
    case 'DBRef': {
      const rest = Object.keys(value.fields).length > 0 ? [value.db, value.fields] : value.db ? [value.db] : [];
      return `DBRef(${[value.collection, value.oid, ...rest].map(nested).join(', ')})`;
    }
    default:
      return undefined;
  }
}

const printingAs = (text: string) => ({ [Symbol.for('nodejs.util.inspect.custom')]: () => text });

/** A copy in which BSON values and the shell's own objects print as they do in mongosh. */
function printable(value: Any, copies: Map<object, unknown>): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const text = value instanceof Error ? `${value.name}: ${value.message}` : (value[PRINTED]?.() ?? literal(value));
  if (text !== undefined) return printingAs(text);
  if (value instanceof Map || value instanceof Set) {
    const copy: Any = value instanceof Map ? new Map() : new Set();
    copies.set(value, copy);
    for (const [key, item] of value.entries()) {
      if (value instanceof Map) copy.set(printable(key, copies), printable(item, copies));
      else copy.add(printable(item, copies));
    }
    return copy;
  }
  const isArray = Array.isArray(value);
  if (!isArray && Object.prototype.toString.call(value) !== '[object Object]') return value;
  const copy = isArray ? new Array(value.length) : Object.create(Object.getPrototypeOf(value));
  copies.set(value, copy);
  for (const [name, field] of Object.entries(Object.getOwnPropertyDescriptors(value))) {
    if (!field.enumerable) continue;
    Object.defineProperty(copy, name, field.get ? field : { ...field, value: printable(field.value, copies) });
  }
  return copy;
}

/** A value as mongosh prints it. A string alone is printed without quotes. */
export function format(value: unknown, { colors = false, oneLine, expanded, whole }: FormatOptions = {}): string {
  if (typeof value === 'string') return value;
  const text = inspect(printable(value, new Map()), {
    colors,
    depth: Number.POSITIVE_INFINITY,
    maxArrayLength: whole ? null : 1000,
    maxStringLength: whole ? null : 10_000,
    breakLength: oneLine ? Number.POSITIVE_INFINITY : 80,
    compact: oneLine ? Number.MAX_SAFE_INTEGER : !expanded && 3,
  });
  // Long arrays are set in columns whatever the options.
  return oneLine ? text.replace(/\n\s*/g, ' ') : text;
}

const CLASSIC_NAMES: Record<string, string> = { Long: 'NumberLong', Decimal128: 'NumberDecimal', Int32: 'NumberInt' };
const CLASSIC_LINE = 80;
const CLASSIC_DEPTH = 100;

function classic(value: Any, indent: string | undefined, depth: number): string {
  if (depth > CLASSIC_DEPTH) throw new RangeError(`tojson: the value has a cycle, or over ${CLASSIC_DEPTH} levels`);
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'function') return asTyped(String(value));
  if (typeof value !== 'object' || value === null || value instanceof RegExp) return String(value);
  const text = value[PRINTED]?.() ?? literal(value, JSON.stringify);
  if (text !== undefined) return text.replace(/^\w+(?=\()/, (name: string) => CLASSIC_NAMES[name] ?? name);
  const inner = indent === undefined ? undefined : `${indent}\t`;
  const isArray = Array.isArray(value);
  const parts = isArray
    ? value.map((item) => classic(item, inner, depth + 1))
    : Object.entries(value).map(([name, item]) => `${JSON.stringify(name)} : ${classic(item, inner, depth + 1)}`);
  const [open, close] = isArray ? '[]' : '{}';
  if (parts.length === 0) return `${open} ${close}`;
  if (inner === undefined) return `${open} ${parts.join(', ')} ${close}`;
  return `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${indent}${close}`;
}

/** On one line if it is short, or if `oneLine` says so. */
export function tojson(value: unknown, indent = '', oneLine?: boolean): string {
  const line = classic(value, undefined, 0);
  return (oneLine ?? (line.length < CLASSIC_LINE && !indent)) ? line : classic(value, indent, 0);
}
