// The operators that a device may send. Each looks only at the one document, and runs no code.

import type { Exact } from '../base/raw.js';
import { invalid } from '../base/rejection.js';

const UPDATE_OPERATORS =
  '$set $setOnInsert $unset $inc $mul $min $max $rename $bit $push $addToSet $pop $pull $pullAll'.split(' ');
/** Query operators whose operand is data. */
const COMPARISONS = (
  '$eq $ne $gt $gte $lt $lte $in $nin $exists $type $mod $regex $options $size $geoWithin $geoIntersects ' +
  '$bitsAllSet $bitsAllClear $bitsAnySet $bitsAnyClear $ref $id $db'
).split(' ');
/** Query operators whose operand is a list of whole filters. */
const LOGICAL = ['$and', '$or', '$nor'];
/** Query operators whose operand holds more conditions. */
const CONNECTIVES = [...LOGICAL, '$not', '$elemMatch', '$all'];
const EXPRESSIONS =
  '$and $or $not $eq $ne $gt $gte $lt $lte $in $add $subtract $multiply $divide $mod $abs $size $ifNull $cond'.split(
    ' ',
  );

const unsupported = (name: string) => invalid(`${name.slice(0, 40)} cannot be synced`);

export function checkConditions(value: unknown): void {
  if (Array.isArray(value)) value.forEach(checkConditions);
  if (!(value instanceof Map)) return;
  for (const [name, operand] of value) {
    if (COMPARISONS.includes(name)) continue;
    if (name.startsWith('$') && !CONNECTIVES.includes(name)) throw unsupported(name);
    checkConditions(operand);
  }
}

function checkExpression(value: unknown): void {
  // Variables such as $$USER_ROLES speak of the handler, not of the document.
  if (typeof value === 'string' && value.startsWith('$$')) throw unsupported(value);
  if (Array.isArray(value)) value.forEach(checkExpression);
  if (!(value instanceof Map)) return;
  for (const [name, operand] of value) {
    if (name === '$literal') continue;
    if (name.startsWith('$') && !EXPRESSIONS.includes(name)) throw unsupported(name);
    checkExpression(operand);
  }
}

/** Conditions, which may include `$expr` where MongoDB allows it. */
export function checkFilter(filter: unknown): void {
  if (!(filter instanceof Map)) throw invalid('a filter must be a document');
  for (const [name, operand] of filter) {
    if (name === '$expr') checkExpression(operand);
    else if (LOGICAL.includes(name) && Array.isArray(operand)) operand.forEach(checkFilter);
    else checkConditions(new Map([[name, operand]]));
  }
}

export function checkUpdate(update: Exact): void {
  if (update.size === 0) throw invalid('an update needs an operator');
  for (const name of update.keys()) {
    if (!UPDATE_OPERATORS.includes(name)) throw unsupported(name);
  }
  checkConditions(update.get('$pull'));
}

/** What an update does to the stored document: each operator, path and operand, with the path's first field. */
export function* changesOf(
  update: Exact,
): Generator<{ operator: string; path: string; field: string; operand: unknown }> {
  for (const [operator, operands] of update) {
    if (operator === '$setOnInsert' || !(operands instanceof Map)) continue;
    for (const [path, operand] of operands) {
      for (const changed of operator === '$rename' ? [path, String(operand)] : [path]) {
        yield { operator, path: changed, field: changed.split('.')[0], operand };
      }
    }
  }
}
