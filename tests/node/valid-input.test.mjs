// Input that looks odd, but that mongod 8.3 takes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DBRef } from 'satcheldb';
import { collectionOf, freshDb } from './support.mjs';

const aggregate = (stage) => ({ aggregate: 'c', pipeline: [stage], cursor: {} });
const JOIN = { from: 'c', localField: 'a', foreignField: 'a', as: 'joined' };

/** A command that takes some fields, and those that may be null. */
const OPTIONAL = [
  [(more) => ({ find: 'c', ...more }), 'let limit readConcern $readPreference'],
  [(more) => ({ count: 'c', ...more }), 'query collation fields'],
  [(more) => ({ distinct: 'c', key: 'a', ...more }), 'query collation'],
  [(more) => ({ ...aggregate({ $limit: 1 }), ...more }), 'collation let'],
  [(more) => ({ update: 'c', updates: [{ q: {}, u: { $set: { a: 1 } }, ...more }] }), 'arrayFilters collation sort c'],
  [(more) => ({ delete: 'c', deletes: [{ q: { a: 9 }, limit: 1 }], ...more }), 'let writeConcern'],
  [(more) => ({ findAndModify: 'c', update: { $set: { a: 1 } }, ...more }), 'query sort fields arrayFilters let'],
  [(more) => ({ create: 'new', ...more }), 'validator collation pipeline changeStreamPreAndPostImages timeseries'],
  [(more) => ({ collMod: 'c', ...more }), 'index validator'],
  [(more) => ({ listIndexes: 'c', ...more }), 'cursor'],
  [(more) => ({ listCollections: 1, nameOnly: true, ...more }), 'filter cursor'],
  [(more) => aggregate({ $lookup: { ...JOIN, ...more } }), 'let'],
  [(more) => aggregate({ $unionWith: { pipeline: [{ $documents: [{}] }], ...more } }), 'coll'],
  [(more) => aggregate({ $setWindowFields: { output: { n: { $sum: 1 } }, ...more } }), 'sortBy partitionBy'],
  [(more) => aggregate({ $fill: { output: { b: { value: 1, ...more } } } }), 'method'],
  [(more) => aggregate({ $merge: { into: 'c', ...more } }), 'let'],
];

test('null for an optional field is as good as leaving it out', async (t) => {
  const db = freshDb(t);
  await db.collection('c').insertOne({ _id: 1, a: 1 });
  for (const [command, names] of OPTIONAL) {
    const expected = await db.command(command({}));
    for (const name of names.split(' ')) assert.deepEqual(await db.command(command({ [name]: null })), expected, name);
  }
});

test('null is refused where mongod needs an object', async (t) => {
  const db = freshDb(t);
  await db.collection('c').insertOne({ _id: 1 });
  for (const name of ['filter', 'projection', 'sort', 'collation'])
    await assert.rejects(db.command({ find: 'c', [name]: null }), { code: 14 });
  const index = { key: { a: 1 }, name: 'a', partialFilterExpression: null };
  await assert.rejects(db.command({ createIndexes: 'c', indexes: [index] }), { code: 14 });
  await assert.rejects(db.command({ delete: 'c', deletes: [{ q: null, limit: 0 }] }), { code: 40414 });
});

test('a projection may name the fields of a DBRef in the nested form', async (t) => {
  const c = await collectionOf(t, [{ _id: 1, owner: new DBRef('people', 7, 'shop') }]);
  assert.deepEqual(await c.findOne({}, { projection: { owner: { $id: 1 } } }), { _id: 1, owner: { $id: 7 } });
  const projected = await c.aggregate([{ $project: { owner: { $db: 0 } } }]).next();
  assert.deepEqual(projected, { _id: 1, owner: new DBRef('people', 7) });
  await assert.rejects(c.aggregate([{ $set: { owner: { $id: 1 } } }]).next(), { code: 168 });
});
