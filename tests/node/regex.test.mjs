// Regular expressions through the API, with mongod's values. src/regex/tests.rs has the details of the syntax.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { BSONRegExp } from 'satcheldb';
import { collectionOf, freshDb } from './support.mjs';

const { raw } = String;

/** A backreference leaves it to backtracking, which takes exponential time on `ALMOST`. */
const EXPONENTIAL = new BSONRegExp(raw`^(\w+\s?)+\1$`);
const ALMOST = `${'a'.repeat(40)}!`;

const evaluate = async (collection, e) => (await collection.aggregate([{ $project: { e } }]).next()).e;

test('filters and expressions give the answers of PCRE, where JavaScript has others', async (t) => {
  for (const [pattern, options, text, captures] of [
    ['[[:^ascii:]]', 'i', 'kiss', null],
    [raw`^(")?\w+\1$`, '', 'abc', null],
    [raw`(a|b)\g<1>`, '', 'ab', ['a']],
    [raw`[\p{Lu}]`, 'i', 'a', null],
    ['(?<=(?>a))b', '', 'ab', []],
    [raw`\N{U+41}`, '', 'A', []],
    ['(?:(a)|b)+', '', 'ab', ['a']],
    // Here mongod's expressions give up at a limit.
    [raw`^(\w+\s?)+$`, '', ALMOST, null],
  ]) {
    const [collection, regex] = [await collectionOf(t, [{ text }]), new BSONRegExp(pattern, options)];
    const count = captures ? 1 : 0;
    assert.equal(await collection.countDocuments({ text: regex }), count, pattern);
    assert.equal(await collection.countDocuments({ text: { $not: regex } }), 1 - count, pattern);
    await collection.createIndex({ text: 1 });
    assert.equal(await collection.countDocuments({ text: { $in: [regex] } }, { hint: 'text_1' }), count, pattern);
    assert.equal(await evaluate(collection, { $regexMatch: { input: '$text', regex } }), count === 1, pattern);
    const found = await evaluate(collection, { $regexFind: { input: '$text', regex } });
    assert.deepEqual(found?.captures ?? null, captures, pattern);
  }
});

test('a text of 12 million characters is matched to its end', async (t) => {
  const collection = await collectionOf(t, [{ text: `${'a'.repeat(12e6)}b` }]);
  // The second takes a DFA, and the third takes backtracking.
  for (const regex of [/^a*b$/, /^(?:a|bc)*b$/, /^(?=a)[ab]*$/]) {
    assert.equal(await collection.countDocuments({ text: regex }), 1, String(regex));
  }
  assert.equal(await collection.countDocuments({ text: /^(a|bc)*$/ }), 0);
  assert.equal((await evaluate(collection, { $regexFind: { input: '$text', regex: /[^a]$/ } })).idx, 12e6);
});

test('a match that reaches a limit fails its command, wherever the pattern stands', async (t) => {
  const collection = await collectionOf(t, [{ _id: 1, text: ALMOST, list: [{ text: ALMOST }] }]);
  const limit = { code: 51156, message: /limit of steps/ };
  for (const filter of [
    { text: EXPONENTIAL },
    { text: { $nin: [EXPONENTIAL] } },
    { list: { $elemMatch: { text: { $not: EXPONENTIAL } } } },
    { $jsonSchema: { not: { properties: { text: { pattern: EXPONENTIAL.pattern } } } } },
    { $expr: { $regexFindAll: { input: '$text', regex: EXPONENTIAL } } },
  ]) {
    await assert.rejects(collection.deleteMany(filter), limit);
  }
  await assert.rejects(collection.updateOne({}, { $pull: { list: { text: EXPONENTIAL } } }), limit);
  await assert.rejects(collection.findOne({}, { projection: { list: { $elemMatch: { text: EXPONENTIAL } } } }), limit);
  assert.equal(await collection.countDocuments({ list: { $size: 1 } }), 1);

  const checked = await freshDb(t).createCollection('c', { validator: { text: { $not: EXPONENTIAL } } });
  await assert.rejects(checked.insertOne({ text: ALMOST }), { code: 121, message: limit.message });
});

test('maxTimeMS stops one match', async (t) => {
  // Without it, this search is quadratic and ends with code 51156.
  const collection = await collectionOf(t, [{ text: `${'a'.repeat(1e6)}\nab` }]);
  const [regex, options] = [/(a).*?\1b/, { maxTimeMS: 20 }];
  await assert.rejects(collection.findOne({ text: regex }, options), { code: 50 });
  const pipeline = [{ $project: { e: { $regexFind: { input: '$text', regex } } } }];
  await assert.rejects(collection.aggregate(pipeline, options).next(), { code: 50 });
});

test('a pattern may be as long and as deeply nested as on the server', async (t) => {
  const collection = await collectionOf(t, [{ text: 'a'.repeat(32_764) }]);
  const count = ($regex) => collection.countDocuments({ text: { $regex } });
  assert.equal(await count('a'.repeat(32_764)), 1);
  await assert.rejects(count('a'.repeat(32_765)), { code: 51091 });
  for (const [opening, closing] of [
    ['(', ')'],
    ['(?<=', ')'],
    ['(?:b|c?', ')+'],
  ]) {
    const nested = (depth) => `${opening.repeat(depth)}a${closing.repeat(depth)}`;
    assert.equal(await count(nested(250)), 1);
    await assert.rejects(count(nested(251)), { code: 51091, message: /nested/ });
  }
});
