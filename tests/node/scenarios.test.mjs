// Queries that users of other browser databases have reported wrong answers to.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { collectionOf, numbered, randomFrom } from './support.mjs';

test('null matches a missing field but not false, with or without an index', async (t) => {
  const c = await collectionOf(t, [{}, { a: null }, { a: false }]);
  const counts = () =>
    Promise.all([null, { $in: [null, false] }].map(async (a) => (await c.find({ a }).toArray()).length));
  assert.deepEqual(await counts(), [2, 3]);
  await c.createIndex({ a: 1 });
  assert.deepEqual(await counts(), [2, 3]);
});

test('a path passes through nested arrays', async (t) => {
  const c = await collectionOf(t, [{ a: [{ b: [{ c: 1 }] }] }, { a: [{ b: [{ c: 2 }] }] }]);
  assert.equal(await c.countDocuments({ 'a.b.c': 1 }), 1);
});

test('random queries give the same documents before and after createIndex', async (t) => {
  const random = randomFrom(4);
  const pick = (choices) => choices[random(choices.length)];
  const value = () => pick([null, false, 0, 1, 1.5, '', 'a', new Date(1), [], [0, 'a'], { x: 1 }]);
  const documents = numbered(200).map(({ _id }) => (random(5) ? { _id, a: value(), b: random(4) } : { _id }));
  const c = await collectionOf(t, documents);
  const condition = () =>
    random(4) ? { [pick(['$eq', '$ne', '$gt', '$lte'])]: value() } : { [pick(['$in', '$nin'])]: [value(), value()] };
  const filters = numbered(200).map(() => (random(2) ? { a: condition() } : { a: condition(), b: condition() }));
  const answers = () => Promise.all(filters.map((filter) => c.distinct('_id', filter)));
  const before = await answers();
  await c.createIndex({ a: 1, b: -1 });
  assert.deepEqual(await answers(), before);
});

test('a sort comes before paging, and a compound index serves both', async (t) => {
  const orders = numbered(10_000).map(({ _id }) => ({ _id, status: _id % 3, date: new Date((_id * 7919) % 10_007) }));
  const c = await collectionOf(t, orders);
  await c.createIndex({ status: 1, date: 1 });
  const page = () => c.find({ status: 1 }).sort({ date: -1 }).skip(20).limit(10);
  const sorted = orders.filter(({ status }) => status === 1).sort((a, b) => b.date - a.date);
  assert.deepEqual(await page().toArray(), sorted.slice(20, 30));
  const { totalKeysExamined, totalDocsExamined } = (await page().explain('executionStats')).executionStats;
  assert.ok(totalKeysExamined > 0 && totalKeysExamined <= 31 && totalDocsExamined <= 30);
});

test('a Date is a Date from find, aggregate and a live query', async (t) => {
  const documents = [{ _id: 1, at: new Date(5) }];
  const c = await collectionOf(t, documents);
  const live = new Promise((resolve) => c.find().subscribe(resolve));
  for (const rows of [c.find().toArray(), c.aggregate([]).toArray(), live]) assert.deepEqual(await rows, documents);
});

test('a collation of strength 2 sorts without regard to case', async (t) => {
  const c = await collectionOf(t, [{ _id: 'b' }, { _id: 'A' }, { _id: 'C' }]);
  const sorted = c.find().sort({ _id: 1 }).collation({ locale: 'en', strength: 2 });
  assert.deepEqual(await sorted.map(({ _id }) => _id).toArray(), ['A', 'b', 'C']);
});
