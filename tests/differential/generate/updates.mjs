// Updates: operators, replacements and pipelines.
import { Long } from 'bson';
import { expression } from './expressions.mjs';
import { computed, fieldsOf, itemFilter, operators, ordinaryPath, separatePaths } from './queries.mjs';
import { between, chance, maybe, merged, oneOf, pick, some, words } from './random.mjs';
import * as values from './values.mjs';

const anyPath = () => (chance(0.8) ? pick(words('a b i n s l v o r y o.k o.y y.a y.b l.1 l.6 r.0.k')) : values.path());
const usually = (paths) => () => (chance(0.9) ? pick(words(paths)) : anyPath());
const numberPath = usually('n n i x o.k y y.a l.0 l.5 r.0.k l.$[] r.$[].k');
const arrayPath = usually('l l v v r y o.y');

function push() {
  if (chance(0.4)) return values.value(1);
  return {
    $each: values.array(),
    ...maybe(0.3, () => ({ $position: between(-3, 3) })),
    ...maybe(0.4, () => ({
      $sort: oneOf(values.direction, () => ({ [pick(words('k s a a.b'))]: values.direction() })),
    })),
    ...maybe(0.4, () => ({ $slice: between(-3, 3) })),
  };
}

/** Each operator's path and operand. `held` gives a value that some document has at the path. */
const MODIFIERS = {
  $set: [anyPath, (held) => oneOf(values.value, held)],
  $setOnInsert: [anyPath, () => values.value()],
  $unset: [values.path, () => ''],
  $inc: [numberPath, values.number],
  $mul: [numberPath, values.number],
  $min: [anyPath, (held) => oneOf(values.value, held)],
  $max: [anyPath, (held) => oneOf(values.value, held)],
  $rename: [usually('a b s o.k o.a z'), () => pick(words('q q.a o.q t'))],
  $bit: [usually('i o.k y p'), () => ({ [pick(['and', 'or', 'xor'])]: pick([1, 6, -2, Long.fromInt(5)]) })],
  $push: [arrayPath, push],
  $addToSet: [arrayPath, (held) => (chance(0.5) ? held() : { $each: some(0, 3, held) })],
  $pop: [arrayPath, values.direction],
  $pull: [arrayPath, (held, items) => oneOf(held, items, () => operators(held, 0))],
  $pullAll: [arrayPath, (held) => some(0, 3, held)],
};

function modifiers(documents) {
  const names = some(1, 3, () => pick(['$set', ...Object.keys(MODIFIERS)]));
  const update = {};
  for (const [i, name] of names.entries()) {
    const [makePath, operand] = MODIFIERS[name];
    const path = makePath().replace('_id', 'y');
    // A few conflicts get through, on purpose.
    if (
      i > 0 &&
      Object.values(update).some((fields) => Object.keys(fields).some((other) => other[0] === path[0])) &&
      chance(0.9)
    )
      continue;
    update[name] = {
      ...update[name],
      [path]: operand(
        () => values.valueAt(documents, path),
        () => itemFilter(documents, path),
      ),
    };
  }
  return update;
}

function onItems(path) {
  return oneOf(
    () => ({ $set: { [path]: values.value(1) } }),
    () => ({ $unset: { [path]: 1 } }),
    () => ({ [pick(['$inc', '$mul', '$max'])]: { [path]: values.plainNumber() } }),
  );
}

export const reshaping = () =>
  oneOf(
    () => ({ [pick(['$set', '$addFields'])]: fieldsOf(separatePaths(1, 2, ordinaryPath), computed) }),
    () => ({ $unset: separatePaths(1, 2, ordinaryPath) }),
    () => ({ $replaceWith: { $mergeObjects: ['$$ROOT', expression('object')] } }),
    () => ({ $replaceRoot: { newRoot: { $mergeObjects: [{ _id: '$_id' }, '$o'] } } }),
  );

/** `{ u, arrayFilters }`, and `q` if the update needs a filter of its own. */
export function update(documents) {
  if (chance(0.65)) return { u: modifiers(documents) };
  const [array, inside] = pick([
    ['l', ''],
    ['r', '.k'],
    ['r', '.k'],
  ]);
  const test = () => {
    const operand = () => values.valueAt(documents, array + inside);
    return chance(0.5) ? operand() : { [pick(words('$gt $lte $gte'))]: values.plainNumber() };
  };
  return oneOf(
    () => ({ u: onItems(`${array}.$${inside}`), q: { [array + inside]: test() } }),
    () => ({ u: onItems('r.$.a'), q: { r: { $elemMatch: itemFilter(documents, 'r') } } }),
    () => ({ u: onItems(`${array}.$[e]${inside}`), arrayFilters: [{ [`e${inside}`]: test() }] }),
    () => ({ u: some(1, 2, reshaping) }),
    () => ({ u: onItems('v.$[].$[]') }),
    () => ({ u: { [pick(['$set', '$max', '$unset'])]: { _id: values.small() } } }),
    () => ({ u: merged(0, 3, () => ({ [pick(words('a b s l'))]: values.value() })) }),
    () => unchanged(pick(documents)),
  );
}

/** A document replaced by itself. That counts as a change unless its `_id` comes first. */
function unchanged({ _id, ...fields }) {
  const same = pick([fields, { _id, ...fields }, { ...fields, _id }]);
  return { q: { _id }, u: chance(0.7) ? same : [{ $replaceWith: { $literal: same } }] };
}
