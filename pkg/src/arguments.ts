// The driver's several spellings of an argument, turned into the one that a command takes.

import type { Document } from 'bson';
import { kindOf } from './bson/encoder.js';
import { MongoInvalidArgumentError } from './errors.js';
import type { IndexDescription, IndexSpecification, Sort, SortDirection } from './types/options.js';

const DIRECTIONS = new Map([
  ['1', 1],
  ['asc', 1],
  ['ascending', 1],
  ['-1', -1],
  ['desc', -1],
  ['descending', -1],
]);

const directionOf = (direction: unknown) => DIRECTIONS.get(String(direction).toLowerCase());
const entriesOf = (value: object): [string, unknown][] => (value instanceof Map ? [...value] : Object.entries(value));

export function requireDocument(value: unknown, what: string): asserts value is Document {
  if ((value as object | undefined)?.constructor === Object) return;
  const kind = (value as Document | undefined)?._bsontype ?? kindOf(value);
  if (kind !== 'Object' && kind !== 'Map')
    throw new MongoInvalidArgumentError(`${what} must be an object, not ${kind}`);
}

export function requireArray(value: unknown, what: string): void {
  if (!Array.isArray(value)) throw new MongoInvalidArgumentError(`${what} must be an array, not ${kindOf(value)}`);
}

export function requireName(value: unknown, what: string): string {
  if (typeof value === 'string' && value !== '') return value;
  throw new MongoInvalidArgumentError(`${what} must be a string that is not empty`);
}

/** For what is left of some options once the known ones are taken out. One that is `undefined` was not given. */
export function refuseOptions(options: object, what: string): void {
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined) throw new MongoInvalidArgumentError(`${what} does not support the option '${name}'`);
  }
}

export function filterFrom(filter: unknown): Document {
  requireDocument(filter, 'a filter');
  return filter;
}

function startsWithOperator(document: Document): boolean {
  const first = document instanceof Map ? document.keys().next().value : Object.keys(document)[0];
  return typeof first === 'string' && first[0] === '$';
}

/** Whether an update is operators or a pipeline, and not a replacement. */
export function isModifier(update: unknown): boolean {
  if (Array.isArray(update)) return true;
  requireDocument(update, 'an update or replacement');
  return startsWithOperator(update);
}

export function modifierFrom(update: unknown, ignoreUndefined: boolean): unknown {
  // With every operator left out, what remains would replace the document with an empty one.
  const vanishes = () => entriesOf(update as object).every(([, value]) => value === undefined);
  if (isModifier(update) && !(ignoreUndefined && vanishes())) return update;
  throw new MongoInvalidArgumentError('Update document requires atomic operators, such as $set');
}

export function replacementFrom(replacement: unknown): unknown {
  if (!isModifier(replacement)) return replacement;
  throw new MongoInvalidArgumentError('Replacement document must not contain atomic operators');
}

function sortEntries(sort: Sort): (readonly [string, unknown])[] {
  if (typeof sort === 'string') return [[sort, 1]];
  if (typeof sort !== 'object') throw new MongoInvalidArgumentError(`Invalid sort format: ${sort}`);
  if (!Array.isArray(sort)) return entriesOf(sort);
  if (sort.length === 2 && typeof sort[0] === 'string' && (directionOf(sort[1]) || sort[1]?.$meta)) {
    return [[sort[0], sort[1]]];
  }
  return sort.map((item) => (Array.isArray(item) ? [item[0], item[1]] : [item, 1]));
}

/** A Map, because an object would move names like '0' to the front. */
export function sortFrom(sort: Sort | undefined): Map<string, unknown> | undefined {
  if (sort == null) return undefined;
  const order = new Map<string, unknown>();
  for (const [path, direction = 1] of sortEntries(sort)) {
    const known = (direction as Exclude<SortDirection, string | number>)?.$meta ? direction : directionOf(direction);
    if (!known) throw new MongoInvalidArgumentError(`Invalid sort direction for '${path}': ${direction}`);
    order.set(path, known);
  }
  return order.size > 0 ? order : undefined;
}

export function projectionFrom(projection: Document | undefined): Document | undefined {
  if (!Array.isArray(projection)) return projection;
  return projection.length > 0 ? new Map(projection.map((path) => [path, 1])) : { _id: 1 };
}

function indexKeyFrom(specification: IndexSpecification): Map<string, unknown> {
  const isPair = (item: unknown) =>
    Array.isArray(item) && typeof item[0] === 'string' && /^(-?\d+|2d|2dsphere|text|hashed)$/.test(String(item[1]));
  const parts: unknown[] = Array.isArray(specification) && !isPair(specification) ? specification : [specification];
  return new Map(
    parts.flatMap((part): [string, unknown][] => {
      if (typeof part === 'string') return [[part, 1]];
      if (Array.isArray(part)) return [[part[0], part[1] ?? 1]];
      requireDocument(part, 'an index key');
      return entriesOf(part);
    }),
  );
}

/** The command needs a name, which by default is made of the keys, as in `total_1_placed_-1`. */
export function namedIndex(index: IndexDescription): Document & { name: string } {
  requireDocument(index, 'an index');
  const key = indexKeyFrom(index.key);
  return { ...index, key, name: index.name ?? [...key].flat().join('_') };
}
