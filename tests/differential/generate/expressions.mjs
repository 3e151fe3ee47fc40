// Aggregation expressions. Arguments mostly have the type that their operator wants, so that most cases succeed.
import { Decimal128 } from 'bson';
import { between, chance, maybe, merged, oneOf, pick, some, words } from './random.mjs';
import * as values from './values.mjs';

const ZONES = words('UTC +05:30 -08 +0100 America/New_York Europe/London Australia/Lord_Howe Asia/Kolkata');
const UNITS = words('millisecond second minute hour day week month quarter year');
const TYPES = words('double string objectId bool date int long decimal');
const FORMATS = ['%Y-%m-%d', '%H:%M:%S.%L', '%G-W%V-%u', '%j %w %U', '%d/%m/%Y %z %Z', '%b %B %%', '%Y-%m-%dT%H:%M:%S'];
const DATE_TEXTS = words(
  '2020-02-29 2021-03-14T01:59:26.535Z 2021-03-14T02:30:00 2021-11-07T01:30:00+02:00 2021-02-30 x',
);

let depth = 0;
/** The variables in scope, and how many more arguments may be of any type. */
let scope = [];
let wildcards = 0;

const literal = (make) => () => ({ $literal: make() });
const field = (text) => () => `$${pick(words(text))}`;
const variable = () => (scope.length > 0 ? pick(scope) : pick(['$$REMOVE', '$$ROOT.a', '$$CURRENT.o']));

const LEAVES = {
  number: [field('n n x p i o.k'), field('n x'), literal(values.number)],
  int: [field('i o.k'), literal(values.small), literal(() => between(0, 3))],
  string: [field('s s o.s'), literal(values.string)],
  date: [field('t'), literal(values.date)],
  bool: [literal(values.boolean), field('i a')],
  array: [field('l l v v r r.k r.s'), literal(values.array)],
  object: [field('o'), literal(values.object)],
  any: [() => `$${values.namedPath()}`, field('a b'), literal(values.value), variable],
};

function of(type) {
  if (wildcards > 0 && chance(0.15)) {
    wildcards--;
    return oneOf(...LEAVES.any);
  }
  if (depth <= 0 || chance(0.35)) return oneOf(...LEAVES[type]);
  depth--;
  const made = oneOf(...OPERATORS[type === 'any' ? pick(Object.keys(OPERATORS)) : type]);
  depth++;
  return made;
}

const [number, int, string, date, bool, array, object, any] = Object.keys(LEAVES).map((type) => () => of(type));

/** For operators that refuse null. */
const orElse = (make, fallback) => () => (chance(0.8) ? { $ifNull: [make(), fallback] } : make());
const [sureArray, sureString, sureInt] = [orElse(array, []), orElse(string, 'ab'), orElse(int, 1)];
const count = () => (chance(0.9) ? between(1, 3) : int());
const position = () => (chance(0.9) ? between(0, 3) : int());
const zone = () => maybe(0.5, () => ({ timezone: pick(ZONES) }));
const startOfWeek = () => maybe(0.3, () => ({ startOfWeek: pick(words('mon Sunday FRI')) }));
const sought = () => (chance(0.3) ? values.regex() : pick(['a', ',', ' ', 'ab', 'é', '😀']));
const shortArray = () => oneOf(...LEAVES.array);
const notLeastInt = () => ({
  $let: { vars: { n: number() }, in: { $cond: [{ $eq: ['$$n', -(2 ** 31)] }, 0, '$$n'] } },
});
const distinct = () => ({ $setUnion: [array()] });
const sorted = (input) => ({ $sortArray: { input, sortBy: 1 } });

function within(names, make) {
  const outer = scope;
  scope = [...outer, ...names, ...names];
  const made = make();
  scope = outer;
  return made;
}

/** A maker for each of the operators in `names`. */
const each = (names, makeArguments) => words(names).map((name) => () => ({ [name]: makeArguments() }));
const list = (names, ...makers) => each(names, () => makers.map((make) => make()));
const many = (names, make, least = 1) => each(names, () => some(least, 3, make));
const searching = (names, whole, part) => each(names, () => [whole(), part(), ...some(0, 2, position)]);
const matching = (names) =>
  each(names, () => ({
    input: string(),
    ...(chance(0.5) ? { regex: values.regex() } : { regex: values.pattern(), options: values.flags() }),
  }));
const converted = (to) => () => ({
  $convert: { input: any(), to: pick(words(to)), onError: null, ...maybe(0.3, () => ({ onNull: null })) },
});

const OPERATORS = {
  number: [
    ...many('$add $multiply', number),
    ...list('$subtract $divide $mod', number, number),
    ...list('$abs $ceil $floor $toDouble $toDecimal $toLong $toInt $round $trunc', number),
    ...list('$trunc', number, () => between(-2, 3)),
    ...list('$round', notLeastInt, () => between(-2, 3)),
    ...list('$sqrt', () => ({ $abs: number() })),
    ...list('$subtract', date, date),
    ...list('$toLong $toDouble $toDecimal', date),
    ...many('$sum $avg $min $max', number),
    ...each('$sum $avg', array),
    ...each('$median', () => ({ input: distinct(), method: 'approximate' })),
    ...each('$dateDiff', () => ({
      startDate: date(),
      endDate: date(),
      unit: pick(UNITS),
      ...zone(),
      ...startOfWeek(),
    })),
    ...list('$tsSecond $tsIncrement', () => ({ $cond: [{ $eq: [{ $type: '$b' }, 'timestamp'] }, '$b', null] })),
    converted('double int long decimal'),
  ],
  int: [
    ...list('$size', sureArray),
    ...list('$strLenCP $strLenBytes $binarySize', sureString),
    ...list('$bsonSize', object),
    ...list('$cmp', any, any),
    ...list('$strcasecmp', string, string),
    ...many('$bitAnd $bitOr $bitXor', int),
    ...list('$bitNot', int),
    ...searching('$indexOfArray', array, any),
    ...searching('$indexOfCP $indexOfBytes', string, sureString),
    ...each('$month $dayOfMonth $hour $minute $second $dayOfWeek $week $isoWeek $isoDayOfWeek', () => ({
      date: date(),
      ...zone(),
    })),
    ...list('$year $isoWeekYear $millisecond $dayOfYear', date),
  ],
  string: [
    ...many('$concat', string),
    ...list('$toLower $toUpper', string),
    ...list('$toString $type', any),
    ...list('$toString $toLower', number),
    ...list('$substrCP $substrBytes $substr', string, position, position),
    ...each('$trim $ltrim $rtrim', () => ({ input: string(), ...maybe(0.5, () => ({ chars: string() })) })),
    ...each('$replaceOne $replaceAll', () => ({ input: string(), find: sought(), replacement: string() })),
    ...each('$dateToString', () => ({
      date: date(),
      ...maybe(0.8, () => ({ format: pick(FORMATS) })),
      ...zone(),
      ...maybe(0.2, () => ({ onNull: string() })),
    })),
    ...each('$convert', () => {
      const format = pick(words('base64 base64url hex utf8'));
      const input = { $convert: { input: { $toString: string() }, to: 'binData', format: 'utf8' } };
      return { input, to: 'string', format };
    }),
  ],
  date: [
    ...list('$add $subtract', date, values.plainNumber),
    ...each('$dateAdd $dateSubtract', () => ({
      startDate: date(),
      unit: pick(UNITS),
      amount: values.small(),
      ...zone(),
    })),
    ...each('$dateTrunc', () => ({
      date: date(),
      unit: pick(UNITS),
      ...maybe(0.5, () => ({ binSize: between(1, 7) })),
      ...zone(),
      ...startOfWeek(),
    })),
    ...each('$dateFromParts', () => {
      const [year, ...parts] = words(pick(['year month day', 'isoWeekYear isoWeek isoDayOfWeek']));
      const part = () => ({
        [pick([...parts, ...words('hour minute second millisecond')])]: oneOf(int, () => between(-70, 70)),
      });
      return { [year]: between(1980, 2025), ...merged(0, 4, part), ...zone() };
    }),
    ...each('$dateFromString', () => ({
      dateString: pick(DATE_TEXTS),
      ...zone(),
      ...maybe(0.8, () => ({ onError: null })),
    })),
    ...each('$dateFromString', () => {
      const format = pick([FORMATS[0], FORMATS[2], FORMATS[6]]);
      return { dateString: { $dateToString: { date: date(), format } }, format, ...zone() };
    }),
    ...list('$toDate', () => ({ $toString: date() })),
    ...list('$toDate', () => ({ $toLong: date() })),
  ],
  bool: [
    ...list('$eq $ne $gt $gte $lt $lte', any, any),
    ...list('$eq $gt $lte', number, number),
    ...list('$eq $gte $lt', string, string),
    ...many('$and $or', bool, 0),
    ...list('$not $isArray $isNumber $toBool', any),
    ...list('$in', any, sureArray),
    ...list('$setEquals $setIsSubset', sureArray, sureArray),
    ...list('$allElementsTrue $anyElementTrue', sureArray),
    ...matching('$regexMatch'),
  ],
  array: [
    () => some(0, 3, any),
    ...many('$concatArrays', array),
    ...[...many('$setUnion $setIntersection', array), ...list('$setDifference', array, array)].map(
      (make) => () => sorted(make()),
    ),
    ...list('$reverseArray', array),
    ...list('$slice', array, int),
    ...list('$slice', array, int, count),
    ...list(
      '$range',
      values.small,
      () => ({ $mod: [sureInt(), 9] }),
      () => pick([1, 2, -1]),
    ),
    ...list('$split', string, sought),
    ...list('$objectToArray', object),
    ...matching('$regexFindAll'),
    ...each('$firstN $lastN', () => ({ input: sureArray(), n: count() })),
    ...each('$minN $maxN', () => ({ input: { $setUnion: [sureArray()] }, n: count() })),
    ...each('$percentile', () => ({
      input: distinct(),
      p: some(1, 2, () => between(0, 8) / 8),
      method: 'approximate',
    })),
    ...each('$sortArray', () => ({ input: shortArray(), sortBy: values.direction() })),
    ...each('$sortArray', () => ({
      input: oneOf(field('r'), shortArray),
      sortBy: merged(1, 2, () => ({ [pick(words('k s a a.b'))]: values.direction() })),
    })),
    ...each('$zip', () => ({
      inputs: [array(), array()],
      ...maybe(0.5, () => ({
        useLongestLength: true,
        ...maybe(0.5, () => ({ defaults: some(2, 2, () => ({ $ifNull: [any(), null] })) })),
      })),
    })),
    ...each('$map', () => ({ input: array(), in: within(['$$this', '$$this.k'], any) })),
    ...each('$map', () => ({ input: array(), as: 'e', arrayIndexAs: 'at', in: within(['$$e', '$$at'], any) })),
    ...each('$filter', () => ({
      input: array(),
      cond: within(['$$this', '$$this.a'], bool),
      ...maybe(0.3, () => ({ limit: count() })),
    })),
  ],
  object: [
    () => merged(1, 2, () => ({ [pick(['a', 'b', 'k'])]: any() })),
    ...many('$mergeObjects', object),
    ...list('$arrayToObject', () =>
      oneOf(
        () => ({ $objectToArray: object() }),
        () => some(0, 3, () => [pick(['a', 'b']), any()]),
      ),
    ),
    ...each('$setField', () => ({ field: pick(['a', 'k', 'y']), input: object(), value: { $ifNull: [any(), null] } })),
    ...each('$setField', () => ({ field: 's', input: object(), value: '$$REMOVE' })),
    ...each('$unsetField', () => ({ field: pick(['b', 's']), input: object() })),
    ...each('$dateToParts', () => ({ date: date(), ...zone(), ...maybe(0.4, () => ({ iso8601: values.boolean() })) })),
    ...matching('$regexFind'),
  ],
  any: [
    ...list('$cond', bool, any, any),
    ...many('$ifNull', any, 2),
    ...many('$min $max', any),
    ...list('$arrayElemAt', array, int),
    ...list('$first $last', array),
    ...each('$switch', () => ({
      // biome-ignore lint/suspicious/noThenProperty: it is $switch's name
      branches: some(1, 2, () => ({ case: bool(), then: any() })),
      ...maybe(0.9, () => ({ default: any() })),
    })),
    ...each('$let', () => ({ vars: { u: any() }, in: ['$$u', within(['$$u', '$$u.a'], any)] })),
    ...each('$reduce', () => ({ input: array(), initialValue: any(), in: within(['$$this', '$$value'], any) })),
    ...each('$getField', () => ({ field: pick(['a', 'k']), input: oneOf(object, any) })),
    ...list('$toObjectId', () => '5f1d7f3e9b1e8a3c4d5e6f70'),
    ...list('$subtype', () => ({ $toUUID: '3b241101-e2bb-4255-8caf-4136c566a962' })),
    converted(TYPES.join(' ')),
  ],
};

const unit = () => ({ $divide: ['$x', 11] });
const positive = () => ({ $add: [{ $abs: number() }, 1] });

/** Their last digits depend on the maths library, so they stand only where nothing else reads their result. */
const INEXACT = [
  ...list('$exp $atan $sinh $cosh $tanh $asinh $degreesToRadians $radiansToDegrees', number),
  ...list('$sin $cos $tan', () => oneOf(field('x p'), values.plainNumber)),
  ...each('$sigmoid', number),
  ...list('$asin $acos $atanh', unit),
  ...list('$ln $log10 $acosh', positive),
  ...list('$log', positive, () => pick([2, 10, 1.5])),
  ...list('$pow $atan2', number, () => pick(['$x', '$i', 2, 0.5, Decimal128.fromString('1.5')])),
  ...many('$stdDevPop $stdDevSamp', field('x p i')),
];

function start(levels, make) {
  [depth, wildcards] = [levels, chance(0.2) ? 1 : 0];
  return make();
}

/** An expression that usually gives a value of `type`. It may be a bare path or a constant. */
export const expression = (type = 'any', levels = 1) => start(levels, () => of(type));
export const operation = () => start(between(0, 2), () => oneOf(...Object.values(OPERATORS).flat()));
export const inexactOperation = () => start(0, () => oneOf(...INEXACT));
