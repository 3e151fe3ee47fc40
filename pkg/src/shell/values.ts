import { EJSON, Long } from 'bson';
import type { Any } from './runtime.js';

/** Whether a value is a document: an object of no class. */
export const isPlain = (value: unknown): value is Record<string, Any> =>
  typeof value === 'object' && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));

/** A copy with `change` applied to every value that is neither a document nor an array. */
export function mapLeaves(value: Any, change: (leaf: Any) => unknown): Any {
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, change));
  if (!isPlain(value)) return change(value);
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, mapLeaves(item, change)]));
}

/** Relaxed Extended JSON, in which a Long that a number would round keeps its digits. */
export function toExtendedJson(value: unknown, indent = 2): string {
  const exact = (leaf: unknown) =>
    leaf instanceof Long && leaf._bsontype === 'Long' && !Number.isSafeInteger(leaf.toNumber())
      ? { $numberLong: `${leaf}` }
      : leaf;
  return JSON.stringify(
    mapLeaves(value, (leaf) => EJSON.serialize([exact(leaf)])[0]),
    null,
    indent,
  );
}
