// Whether two replies say the same. Bytes decide, except where README.md says that MongoDB leaves something open.
import { deserialize, onDemand } from 'bson';

const [DOUBLE, OBJECT, ARRAY, DECIMAL] = [1, 3, 4, 19];
/** mongod may cut a character in two when it shortens a message. */
const EXACT = { promoteValues: false, bsonRegExp: true, validation: { utf8: false } };
const DOUBLE_TOLERANCE = 1e-11;
/** Of a decimal's 34. */
const DECIMAL_DIGITS = 30n;

export const decode = (bytes) => deserialize(bytes, EXACT);

const fieldsOf = (bytes) =>
  Array.from(onDemand.parseToElements(bytes), ([type, nameAt, nameLength, at, length]) => ({
    type,
    name: bytes.toString('utf8', nameAt, nameAt + nameLength),
    bytes: bytes.subarray(at, at + length),
  }));
const field = (bytes, wanted) => fieldsOf(bytes).find(({ name }) => name === wanted);
const decodeField = ({ type, bytes }) => {
  const whole = Buffer.concat([Buffer.from([0, 0, 0, 0, type, 118, 0]), bytes, Buffer.from([0])]);
  whole.writeInt32LE(whole.length);
  return decode(whole).v;
};

/** What counts in a reply: `{ code, isNamed }` for a failure, else its `items` and its other `facts`. */
export function outcome(reply) {
  const fields = fieldsOf(reply);
  const get = (wanted) => fields.find(({ name }) => name === wanted);
  if (get('code')) {
    const { code, codeName } = decode(reply);
    return { code: Number(code), isNamed: !codeName.startsWith('Location') };
  }
  const list = get('cursor') ? field(get('cursor').bytes, 'firstBatch') : get('values');
  const errors = get('writeErrors')
    ? fieldsOf(get('writeErrors').bytes).map(({ bytes }) => deserialize(bytes, { validation: EXACT.validation }))
    : [];
  return {
    items: list && fieldsOf(list.bytes),
    facts: ['n', 'nModified', 'upserted', 'lastErrorObject', 'value'].flatMap((name) => get(name) ?? []),
    errors: errors.map(({ index, code }) => ({ index, code, isNamed: code < 1000 || code === 11000 })),
  };
}

const isRounded = (decimal) => /[1-9][\d.]{32}/.test(decimal.toString());

function closeDecimals(a, b) {
  const parts = [a, b].map((decimal) => /^(-?\d+)\.?(\d*)(?:E(.+))?$/.exec(decimal.toString()));
  if (parts.includes(null)) return false;
  const exponents = parts.map(([, , fraction, exponent = 0]) => Number(exponent) - fraction.length);
  const [x, y] = parts.map(
    ([, whole, fraction], i) => BigInt(whole + fraction) * 10n ** BigInt(exponents[i] - Math.min(...exponents)),
  );
  const size = (n) => (n < 0n ? -n : n);
  return size(x - y) * 10n ** DECIMAL_DIGITS <= size(x);
}

function same(a, b, rules) {
  if (a.type !== b.type) return false;
  if (a.bytes.equals(b.bytes)) return true;
  if (a.type === DOUBLE) {
    const [x, y] = [a.bytes.readDoubleLE(), b.bytes.readDoubleLE()];
    const isClose = Number.isFinite(x) && Math.abs(x - y) <= DOUBLE_TOLERANCE * Math.max(Math.abs(x), rules.inexact);
    return Object.is(x, y) || (rules.inexact && isClose);
  }
  if (a.type === DECIMAL) {
    const [x, y] = [a, b].map(decodeField);
    return `${x}${y}` === 'NaNNaN' || ((rules.inexact || (rules.sums && isRounded(x))) && closeDecimals(x, y));
  }
  if (a.type !== OBJECT && a.type !== ARRAY) return false;
  const [ours, theirs] = [a, b].map(({ bytes }) => fieldsOf(bytes));
  if (a.type === OBJECT && rules.anyFieldOrder)
    for (const fields of [ours, theirs]) fields.sort((x, y) => (x.name < y.name ? -1 : 1));
  return sameFields(ours, theirs, rules);
}

const sameFields = (a, b, rules) =>
  a.length === b.length && a.every((x, i) => x.name === b[i].name && same(x, b[i], rules));

function sameItems(expected, actual, rules) {
  if (expected.length !== actual.length) return false;
  if (rules.ordered) return sameFields(expected, actual, rules);
  const left = [...actual];
  return expected.every((item) => {
    const at = left.findIndex((other) => same(item, other, rules));
    return at >= 0 && left.splice(at, 1);
  });
}

const sameError = (expected, actual, { exactCodes }) =>
  actual.code !== undefined && (expected.code === actual.code || !(expected.isNamed || exactCodes));

/** `expected` and `actual` are outcomes; `rules` is the case. */
export function agree(expected, actual, rules) {
  if (expected.code !== undefined) return sameError(expected, actual, rules);
  return (
    actual.code === undefined &&
    sameItems(expected.items ?? [], actual.items ?? [], rules) &&
    sameFields(expected.facts, actual.facts, rules) &&
    expected.errors.length === actual.errors.length &&
    expected.errors.every(
      (error, i) => error.index === actual.errors[i].index && sameError(error, actual.errors[i], rules),
    )
  );
}

export const codeOf = ({ code, errors }) => code ?? errors[0]?.code;

/** Whether it succeeded, and found or changed something. */
export function isFruitful(result) {
  if (codeOf(result) !== undefined) return false;
  const facts = Object.fromEntries(result.facts.map((fact) => [fact.name, decodeField(fact)]));
  const { n, nModified, upserted, lastErrorObject } = facts;
  return result.items ? result.items.length > 0 : Boolean(upserted) || Number(nModified ?? n ?? lastErrorObject.n) > 0;
}
