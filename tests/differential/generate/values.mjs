// Values and documents. They come from small pools, so that filters match and keys collide.
import {
  Binary,
  BSONRegExp,
  BSONSymbol,
  Code,
  Decimal128,
  Double,
  Long,
  MaxKey,
  MinKey,
  ObjectId,
  Timestamp,
} from 'bson';
import { between, chance, fraction, merged, oneOf, pick, some, words } from './random.mjs';

const doubles = (...numbers) => numbers.map((number) => new Double(number));
const longs = (text) => words(text).map((digits) => Long.fromString(digits));
const decimals = (text) => words(text).map((digits) => Decimal128.fromString(digits));

const PLAIN_NUMBERS = [
  ...doubles(0, 1, 2, 3, -1, 0.5, 1.5, 2.5, -2.5, 0.1, 3.75, 100),
  ...longs('0 1 2 3 -2 7'),
  ...decimals('0 1 1.0 2.50 -1.5 3 0.1 1E+2'),
];
const AWKWARD_NUMBERS = [
  2147483647,
  -2147483648,
  65536,
  ...doubles(-0, NaN, Infinity, -Infinity, 2 ** 31, 2 ** 53, 2 ** 63, -(2 ** 63), 1e21, 1e-7, 1e308, 5e-324, 1 / 3),
  ...longs('2147483648 -2147483649 9007199254740993 9223372036854775807 -9223372036854775808'),
  ...decimals('-0 0.00 NaN Infinity -Infinity 9007199254740993 1E+400 1E-400 0.3333333333333333333333333333333333'),
];
const PLAIN_STRINGS = ['a', 'b', 'ab', 'abc', 'A', 'B', 'Ab', 'ba', 'a b', 'x1', 'x10', 'x2', ''];
const AWKWARD_STRINGS = [
  ...words(
    'é É e E e\u0301 ñ n ß ss Straße ø ż ł α Ω я Я й 灭火器 😀 a😀b 10 9 007 1.5 -3 1e3 true a.b a,b,,c a-b a_b $a',
  ),
  ...[' a ', '\tb\n', 'a\nb', '2020-02-29', '2021-03-14T01:59:26.535Z', '5f1d7f3e9b1e8a3c4d5e6f70'],
];
const DATES = words(`1970-01-01T00:00:00Z 1969-12-31T23:59:59.999Z 2000-02-29T12:00:00Z 2020-12-31T23:59:59.999Z
  2021-01-03T00:00:00Z 2021-03-14T07:00:00Z 2021-11-07T05:30:00Z 2021-10-31T00:30:00Z 2024-01-31T10:20:30.400Z
  1955-06-15T08:00:00Z 2030-12-30T18:45:00Z`).map((text) => new Date(text));
const RARE_VALUES = [
  new MinKey(),
  new MaxKey(),
  new ObjectId('5f1d7f3e9b1e8a3c4d5e6f70'),
  new ObjectId('000000000000000000000001'),
  new Binary(new Uint8Array([])),
  new Binary(new Uint8Array([97, 98])),
  new Binary(new Uint8Array([5, 0, 0, 128]), 128),
  new Binary(new Uint8Array(16).fill(171), 4),
  new Timestamp({ t: 1, i: 2 }),
  new Timestamp({ t: 1600000000, i: 1 }),
  new BSONRegExp('^a', 'i'),
  new BSONRegExp('b'),
  new Code('f()'),
  new Code('f()', { a: 1 }),
];

/** mongod cannot collate or text-index these two faithfully, so they appear only in rounds that do neither. */
const UNCOLLATABLE = [new BSONSymbol('ab'), 'a\0b'];
let rareValues = RARE_VALUES;

export function allowUncollatable(isAllowed) {
  rareValues = isAllowed ? [...RARE_VALUES, ...UNCOLLATABLE, ...UNCOLLATABLE] : RARE_VALUES;
}

export const small = () => between(-1, 4);
export const plainNumber = () => (chance(0.5) ? small() : pick(PLAIN_NUMBERS));
export const number = () =>
  chance(0.75) ? plainNumber() : chance(0.8) ? pick(AWKWARD_NUMBERS) : new Double((fraction() - 0.5) * 2000);
export const string = () => pick(chance(0.6) ? PLAIN_STRINGS : AWKWARD_STRINGS);
export const date = () => (chance(0.6) ? pick(DATES) : new Date(Math.floor(fraction() * 2e12)));
export const boolean = () => chance(0.5);
export const direction = () => pick([1, -1]);
export const scalar = () =>
  oneOf(
    small,
    small,
    number,
    number,
    string,
    string,
    date,
    boolean,
    () => null,
    () => pick(rareValues),
  );

export const object = (depth = 1) => merged(0, 3, () => ({ [pick(['a', 'a', 'b', 'b', 'c'])]: value(depth - 1) }));
export const array = (depth = 1) => some(0, 3, () => (chance(0.3) ? object(depth) : value(depth - 1)));
export const value = (depth = 2) =>
  depth <= 0 || chance(0.55) ? scalar() : chance(0.5) ? array(depth) : object(depth);

const record = () => ({ k: small(), s: string(), ...object() });

/** Each field of a document, and what it usually holds. */
export const FIELDS = {
  a: value,
  b: () => value(1),
  i: small,
  n: number,
  s: string,
  t: date,
  l: () => some(0, 4, number),
  v: () => array(2),
  o: record,
  r: () => some(0, 3, record),
};

/** `p` and `x` are always there and always plain, for the operators that refuse anything else. */
export function document(_id) {
  const fields = { _id, p: 3 * _id + between(0, 2), x: chance(0.5) ? small() : new Double(between(-20, 40) / 4) };
  for (const [name, make] of Object.entries(FIELDS)) if (chance(0.93)) fields[name] = chance(0.03) ? null : make();
  return fields;
}

const PATHS =
  words(`a a a b b i i n n s s t l l v v o r p x _id z a.a a.b a.a.a a.a.b b.a v.a v.b o.k o.s o.a r.k r.k r.s
  r.a`);
const POSITIONS = words('a.0 a.1 l.0 l.2 v.0 v.1 v.0.a v.0.0 r.0 r.0.k r.1.s a.a.0 a.0.a');

export const namedPath = () => pick(PATHS);
export const path = () => pick(chance(0.85) ? PATHS : POSITIONS);

/** A value that one of `documents` holds at or under a path, if any does. */
export function valueAt(documents, dotted) {
  let found = pick(documents);
  for (const part of dotted.split('.')) {
    if (Array.isArray(found) && !/\d/.test(part)) found = pick(found);
    found = found?.constructor === Object || Array.isArray(found) ? found[part] : undefined;
  }
  if (Array.isArray(found) && chance(0.7)) found = pick(found);
  return found === undefined || chance(0.15) ? value(1) : found;
}

const PATTERNS =
  words(String.raw`a ^a ^ab b$ ^a.*c$ a|b ^a|b [a-c]+ \d+ ^x\d$ (a)(b)? \w+ \s ^$ . ^.$ é \bb (?i)a [^a] a{2}
  a* ^ab? (?<n>[ab])\1? a(?=b) (?<!a)b \p{Lu} [[:alpha:]]+ \Aa b\z \. ^\Qa.b\E (?:a|ab)c? a+? \W 火`);

export const pattern = () => pick(PATTERNS);
export const flags = () => pick(['', '', '', 'i', 'i', 'm', 's', 'x', 'im']);
export const regex = () => new BSONRegExp(pattern(), flags());

export function collation() {
  const spec = { locale: pick(words('en en en fr de es pl ru el')), strength: between(1, 3) };
  if (chance(0.3)) spec.numericOrdering = true;
  if (chance(0.1)) spec.caseLevel = true;
  if (chance(0.1)) spec.alternate = 'shifted';
  if (chance(0.15) && spec.strength === 3) spec.caseFirst = pick(['upper', 'lower']);
  return spec;
}
