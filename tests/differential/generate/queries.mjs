// Filters, projections, sorts and indexes. Operands are drawn from the documents, so that filters match some.
import { Binary } from 'bson';
import { expression } from './expressions.mjs';
import { between, chance, maybe, merged, oneOf, pick, some, words } from './random.mjs';
import * as values from './values.mjs';

const TYPES = words(
  'number double string object array binData objectId bool date null regex int long decimal timestamp minKey',
);
const isRegex = (value) => value?._bsontype === 'BSONRegExp';

/** `operand` makes a likely value. */
export function operators(operand, depth = 1) {
  const ordered = () => {
    const value = operand();
    return isRegex(value) ? null : value;
  };
  const compare = () => ({ [pick(words('$gt $gte $lt $lte'))]: ordered() });
  const members = () => some(0, 4, () => (chance(0.1) ? values.regex() : operand()));
  const simple = [
    compare,
    compare,
    compare,
    () => ({ ...compare(), ...compare() }),
    () => ({ $eq: operand() }),
    () => ({ $ne: ordered() }),
    () => ({ $in: members() }),
    () => ({ $in: members() }),
    () => ({ $nin: members() }),
    () => ({ $exists: values.boolean() }),
    () => ({ $type: chance(0.7) ? pick(TYPES) : some(1, 3, () => pick(TYPES)) }),
    () => ({ $size: between(0, 3) }),
    () => ({ $all: some(1, 2, operand) }),
    () => ({ $mod: [pick([2, 3, -2, 2.5]), between(0, 1)] }),
    () => ({ $regex: values.pattern(), $options: values.flags() }),
    () => ({
      [`$bits${pick(words('AllSet AnySet AllClear AnyClear'))}`]: pick([
        1,
        6,
        [0],
        [1, 40],
        [70],
        new Binary(new Uint8Array([3])),
      ]),
    }),
  ];
  if (depth <= 0 || chance(0.8)) return oneOf(...simple);
  return oneOf(
    () => ({ $not: chance(0.2) ? values.regex() : operators(operand, depth - 1) }),
    () => ({ $elemMatch: operators(operand, depth - 1) }),
  );
}

/** A filter for the fields of an array's items. */
export const itemFilter = (documents, path) =>
  merged(1, 2, () => {
    const name = pick(words(path === 'r' ? 'k k s a' : 'a b a.a'));
    const operand = () => values.valueAt(documents, `${path}.${name}`);
    return { [name]: chance(0.4) ? operand() : operators(operand, 0) };
  });

function condition(documents, paths) {
  if (chance(0.08)) {
    const path = pick(['r', 'r', 'v', 'a']);
    const test = () => ({ $elemMatch: itemFilter(documents, path) });
    return {
      [path]: oneOf(
        test,
        test,
        () => ({ $all: some(1, 2, test) }),
        () => ({ $not: test() }),
      ),
    };
  }
  const path = paths.length > 0 && chance(0.6) ? pick(paths) : values.path();
  const operand = () => (chance(0.07) ? null : values.valueAt(documents, path));
  return { [path]: chance(0.25) ? operand() : chance(0.03) ? values.regex() : operators(operand) };
}

/** Favours `paths`, which are the indexed ones. */
export function filter(documents, paths = [], depth = 2) {
  if (depth > 0 && chance(0.3)) {
    const branches = some(1, 3, () => filter(documents, paths, depth - 1));
    return { [pick(words('$or $or $or $and $nor'))]: branches, ...maybe(0.2, () => condition(documents, paths)) };
  }
  return merged(1, chance(0.7) ? 1 : 2, () => condition(documents, paths));
}

export function schema(depth = 2) {
  const inner = () => schema(depth - 1);
  const name = () => pick(words('a b i n s l v o r k'));
  const bound = (side) => ({
    [side]: values.number(),
    ...maybe(0.3, () => ({ [`exclusiveM${side.slice(1)}`]: true })),
  });
  const simple = [
    () => ({ bsonType: [...new Set(some(1, 4, () => pick(TYPES)))] }),
    () => ({ type: pick(words('object array number boolean string null')) }),
    () => ({ enum: [values.scalar(), values.object(), values.array()] }),
    () => bound(pick(['minimum', 'maximum'])),
    () => ({ [pick(['min', 'max']) + pick(['Length', 'Items', 'Properties'])]: between(0, 3) }),
    () => ({ multipleOf: pick([2, 0.5, 0.1]) }),
    () => ({ pattern: values.pattern() }),
    () => ({ required: [name()] }),
    () => ({ uniqueItems: true }),
    () => ({ dependencies: { [name()]: [name()] } }),
  ];
  const nested = [
    () => ({ properties: merged(1, 2, () => ({ [name()]: inner() })) }),
    () => ({ items: inner() }),
    () => ({ items: some(1, 2, inner), additionalItems: oneOf(values.boolean, inner) }),
    () => ({ patternProperties: { '^[ab]': inner() }, additionalProperties: oneOf(values.boolean, inner) }),
    () => ({ [pick(words('allOf anyOf oneOf'))]: some(1, 2, inner) }),
    () => ({ not: inner() }),
  ];
  return depth === 2 ? nested[0]() : oneOf(...simple, ...(depth > 0 ? nested : []));
}

/** Also uses the operators that only a whole filter may have. */
export const topFilter = (documents, paths) =>
  chance(0.88)
    ? filter(documents, paths)
    : oneOf(
        () => ({ $jsonSchema: schema() }),
        () => ({ $expr: expression('bool', 2) }),
        () => {
          const path = paths.find((path) => !/\d/.test(path)) ?? values.namedPath();
          return {
            $expr: { [pick(words('$eq $eq $lt $gte'))]: [`$${path}`, { $literal: values.valueAt(documents, path) }] },
          };
        },
      );

/** Paths of which none lies inside another. */
export function separatePaths(least, most, make) {
  const overlap = (a, b) => `${a}.`.startsWith(`${b}.`) || `${b}.`.startsWith(`${a}.`);
  return some(least, most, make).filter((path, i, all) => !all.slice(0, i).some((other) => overlap(path, other)));
}

export const fieldsOf = (paths, make) => Object.fromEntries(paths.map((path) => [path, make(path)]));
export const ordinaryPath = () => values.namedPath().replace('_id', 'y');
/** A bare number would mean "keep", and a bare object would name fields. */
export const computed = () => ({ $let: { vars: {}, in: expression() } });

export function projection(documents, isFind) {
  const keeps = chance(0.6);
  const rule = (path) => {
    if (isFind && chance(0.15)) return { $slice: chance(0.5) ? between(-2, 2) : [between(-3, 2), between(1, 2)] };
    if (isFind && ['r', 'v', 'a'].includes(path) && chance(0.3)) return { $elemMatch: itemFilter(documents, path) };
    return keeps && chance(0.25) ? computed() : pick(keeps ? [1, true] : [0, false]);
  };
  return fieldsOf(separatePaths(1, 3, ordinaryPath), rule);
}

/** It ends in `_id`, since the order of ties is not specified. */
export function sort(paths = [], otherPath = values.path) {
  const first = paths.length > 0 && chance(0.6) ? pick(paths) : otherPath();
  return {
    [first]: values.direction(),
    ...maybe(0.3, () => ({ [pick(words('i n s t o.k'))]: values.direction() })),
    _id: values.direction(),
  };
}

export const sortByNames = (paths) =>
  sort(
    paths.filter((path) => !/\d/.test(path)),
    values.namedPath,
  );

export function index(name, collation) {
  const [first, ...rest] = separatePaths(1, 3, (i) => (i === 0 ? values.path() : pick(words('i n s t o.k r.s _id'))));
  if (chance(0.08)) return { name, key: { [pick(words('i n s t o o.k'))]: 'hashed' } };
  const spec = { name, key: fieldsOf([first.replace('_id', 'p'), ...rest], values.direction) };
  const operand = () => pick([0, 1, 2, 'a', 'b']);
  const partial = () => ({
    [chance(0.6) ? first : 'i']: pick([
      { $exists: true },
      { $gte: operand() },
      { $lt: operand() },
      { $type: 'number' },
      { $in: [operand(), operand()] },
    ]),
  });
  if (chance(0.3)) Object.assign(spec, chance(0.5) ? { sparse: true } : { partialFilterExpression: partial() });
  return { ...spec, ...maybe(0.08, () => ({ unique: true })), ...maybe(collation ? 0.25 : 0, () => ({ collation })) };
}
