// A client's write, and the check that it is only known operators on one id.

import { BSONRegExp } from 'bson';
import { type Exact, exact, payloadOf } from './raw.js';

/** A write that will never succeed. Its message goes to the client. */
export class Rejection extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** One answer for a write that is not allowed and for one that meets a hidden document, so that neither shows. */
export const forbidden = (): Rejection =>
  new Rejection(13, 'this write is not allowed, or needs an id or unique key that is taken');

const invalid = (message: string) => new Rejection(2, message);

const UPDATE_OPERATORS =
  '$set $setOnInsert $unset $inc $mul $min $max $rename $bit $push $addToSet $pop $pull $pullAll'.split(' ');
/** Query operators whose operand is data, and those whose operand holds more conditions. */
const COMPARISONS = (
  '$eq $ne $gt $gte $lt $lte $in $nin $exists $type $mod $regex $options $size $geoWithin $geoIntersects ' +
  '$bitsAllSet $bitsAllClear $bitsAnySet $bitsAnyClear $ref $id $db'
).split(' ');
const CONNECTIVES = '$and $or $nor $not $elemMatch $all'.split(' ');

function checkConditions(value: unknown): void {
  if (Array.isArray(value)) value.forEach(checkConditions);
  if (!(value instanceof Map)) return;
  for (const [name, operand] of value) {
    if (COMPARISONS.includes(name)) continue;
    if (name.startsWith('$') && !CONNECTIVES.includes(name)) throw invalid(`${name.slice(0, 40)} cannot be synced`);
    checkConditions(operand);
  }
}

/** The driver would store such a date as 1970. */
function holdsInvalidDate(value: unknown): boolean {
  if (value instanceof Map || Array.isArray(value)) return [...value.values()].some(holdsInvalidDate);
  return value instanceof Date && Number.isNaN(value.getTime());
}

export function checkId(id: unknown): unknown {
  if (id === undefined || Array.isArray(id) || id instanceof BSONRegExp) throw invalid('this value cannot be an id');
  return id;
}

export class Write {
  readonly fields: Exact;
  readonly collection: string;
  readonly id: unknown;

  constructor(
    private readonly bytes: Uint8Array,
    readonly seq: number,
  ) {
    this.fields = exact(bytes);
    this.collection = String(this.fields.get('c'));
    // What is checked must be what is stored.
    const inserted = this.document('insert');
    this.id = inserted ? inserted.get('_id') : this.fields.get('id');
  }

  document(name: 'insert' | 'update' | 'replace' | 'match'): Exact | undefined {
    const value = this.fields.get(name);
    return value instanceof Map ? value : undefined;
  }

  raw(name: 'insert' | 'base'): Uint8Array {
    return payloadOf(this.bytes, name) ?? new Uint8Array();
  }

  get kind(): 'upsert' | 'insert' | 'update' | 'replace' | 'delete' | 'discard' | undefined {
    if (this.document('insert') && this.document('update')) return 'upsert';
    const withDocument = (['insert', 'update', 'replace'] as const).find((name) => this.document(name));
    return withDocument ?? (['delete', 'discard'] as const).find((name) => this.fields.has(name));
  }

  check(): void {
    if (!this.kind) throw invalid('this is not a write that the server knows');
    checkId(this.id);
    for (const whole of [this.document('insert'), this.document('replace')]) {
      // This also keeps a replacement from being read as operators.
      if (whole && whole.keys().next().value !== '_id') throw invalid('a document must start with its _id');
    }
    const update = this.document('update');
    if (holdsInvalidDate([this.document('insert'), this.document('replace'), update])) {
      throw invalid("a date beyond JavaScript's range cannot be synced");
    }
    if (update?.size === 0) throw invalid('an update needs an operator');
    for (const name of update?.keys() ?? []) {
      if (!UPDATE_OPERATORS.includes(name)) throw invalid(`${name.slice(0, 40)} cannot be synced`);
    }
    const arrayFilters = this.fields.get('arrayFilters') ?? [];
    if (!Array.isArray(arrayFilters) || !arrayFilters.every((filter) => filter instanceof Map)) {
      throw invalid('arrayFilters must be a list of filters');
    }
    checkConditions([update?.get('$pull'), arrayFilters, this.document('match')]);
  }
}
