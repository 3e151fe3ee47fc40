// Ids as keys of a Map. MongoDB takes 1, 1.0 and Long(1) for the same `_id`, so their bytes would not do.

import { BSONRegExp, BSONSymbol, Decimal128, Double, Int32, Long, serialize, Timestamp } from 'bson';
import { bufferOf, exact, keyOf } from './raw.js';
import { invalid } from './rejection.js';

/** `digits` × 10^`exponent`, without trailing zeros. */
function scientific(digits: bigint, exponent: number): string {
  if (digits === 0n) return '0';
  const text = String(digits);
  const significant = text.replace(/0+$/, '');
  return `${significant}e${exponent + text.length - significant.length}`;
}

function doubleKey(value: number): string {
  if (!Number.isFinite(value)) return String(value);
  // Doubling is exact, and x / 2^n is x × 5^n / 10^n.
  let places = 0;
  for (; !Number.isInteger(value); places++) value *= 2;
  return scientific(BigInt(value) * 5n ** BigInt(places), -places);
}

function decimalKey(text: string): string {
  const [, whole, fraction = '', exponent = '0'] = /^(-?\d+)(?:\.(\d+))?(?:E([-+]?\d+))?$/.exec(text) ?? [];
  return whole ? scientific(BigInt(whole + fraction), Number(exponent) - fraction.length) : text;
}

export const isNumber = (value: unknown): boolean =>
  [Int32, Long, Double, Decimal128].some((type) => value instanceof type) && !(value instanceof Timestamp);

/** Equal for values that MongoDB finds equal. It takes what `exact` gives, and undefined for null as the driver does. */
export function valueKey(value: unknown): string {
  if (value instanceof Map) {
    return `{${Array.from(value, ([name, inner]) => `${JSON.stringify(name)}:${valueKey(inner)}`)}}`;
  }
  if (Array.isArray(value)) return `[${value.map(valueKey)}]`;
  if (value instanceof Double) return doubleKey(value.value);
  if (isNumber(value)) return decimalKey(String(value));
  if (typeof value === 'string' || value instanceof BSONSymbol) return JSON.stringify(value.toString());
  return bufferOf(serialize({ value: value ?? null })).toString('base64');
}

export const documentKey = (collection: string, id: unknown): string => valueKey([collection, id]);

export const storedKey = (collection: string, document: Uint8Array): string =>
  documentKey(collection, exact(keyOf(document)).get('_id'));

/** False for a value that `$in` would take for a pattern or an operator. No stored document has such an id. */
export function isStorableId(id: unknown): boolean {
  if (!(id instanceof Map)) return id !== undefined && !Array.isArray(id) && !(id instanceof BSONRegExp);
  const [first = '', second] = id.keys();
  const isReference = first === '$ref' && second === '$id' && typeof id.get('$ref') === 'string';
  return isReference || !first.startsWith('$');
}

/** A change event holds its document's id several times over, and cannot be read if that makes it too large. */
export const MAX_ID_BYTES = 1024;

export function checkNewId(id: unknown): unknown {
  const size = serialize({ id: checkId(id) }).length - serialize({ id: '' }).length;
  if (size > MAX_ID_BYTES) throw invalid('an id of more than 1 kB cannot be synced');
  return id;
}

export function checkId(id: unknown): unknown {
  if (!isStorableId(id)) throw invalid('this value cannot be an id');
  return id;
}
