// The unified test format's rules for comparing a result with what was expected.
import assert from 'node:assert/strict';

const TYPES = {
  objectId: (value) => value?._bsontype === 'ObjectId',
  date: (value) => value instanceof Date,
  int: Number.isInteger,
  long: Number.isInteger,
  object: (value) => value?.constructor === Object,
  array: Array.isArray,
  double: (value) => typeof value === 'number',
  string: (value) => typeof value === 'string',
};

const OPERATORS = {
  $$exists: (wanted, actual, path) => assert.equal(actual !== undefined, wanted, `whether ${path} exists`),
  $$type: (types, actual, path) =>
    assert.ok(
      [types].flat().some((type) => TYPES[type](actual)),
      `${path} is no ${types}`,
    ),
  $$unsetOrMatches: (wanted, actual, ...context) => actual === undefined || match(wanted, actual, ...context),
  $$matchesEntity: (id, actual, path, entities) => assert.deepEqual(actual, entities[id], path),
  $$matchesHexBytes: (hex, actual, path) => assert.equal(Buffer.from(actual).toString('hex'), hex.toLowerCase(), path),
};

const isNumber = (value) => typeof value === 'number' || ['Int32', 'Long', 'Double'].includes(value?._bsontype);

/** Only a root document, or each of a root array, may have more keys than expected. */
export function match(expected, actual, path, entities, root) {
  if (isNumber(expected) && isNumber(actual)) {
    assert.equal(Number(actual), Number(expected), `${path} is ${actual}, not ${expected}`);
  } else if (Array.isArray(expected)) {
    assert.equal(actual?.length, expected.length, `${path} is ${JSON.stringify(actual)}`);
    for (const [i, item] of expected.entries()) match(item, actual[i], `${path}.${i}`, entities, root);
  } else if (expected?.constructor === Object) matchDocument(expected, actual, path, entities, root);
  else if (expected?._bsontype === 'Binary') assert.equal(actual?.toString('hex'), expected.toString('hex'), path);
  else assert.deepEqual(actual, expected, `${path} is ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`);
}

function matchDocument(expected, actual, path, entities, root) {
  const keys = Object.keys(expected);
  if (keys[0]?.startsWith('$$')) return OPERATORS[keys[0]](expected[keys[0]], actual, path, entities, root);
  assert.ok(typeof actual === 'object' && actual !== null, `${path} is ${actual}, not a document`);
  for (const key of keys) match(expected[key], actual[key], `${path}.${key}`, entities, false);
  const extra = root ? [] : Object.keys(actual).filter((key) => !keys.includes(key));
  assert.deepEqual(extra, [], `${path} also has ${extra}`);
}
