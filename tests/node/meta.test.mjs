// Text and place queries beside other features. The expected values are those of mongod 8.3.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshDb } from './support.mjs';

const point = (...coordinates) => ({ type: 'Point', coordinates });
const CAKE = { $text: { $search: 'cake' } };
const SCORE = { $meta: 'textScore' };
const DISTANCE = { $meta: 'geoNearDistance' };
const NEAREST = { $geoNear: { near: point(0, 0) } };

async function shops(t, textKey = { name: 'text' }, textOptions = {}) {
  const db = freshDb(t);
  const c = db.collection('c');
  await c.createIndex(textKey, textOptions);
  await c.createIndexes([{ key: { at: '2dsphere' } }, { key: { floor: 1 } }]);
  await c.insertMany([
    { _id: 1, name: 'cake tea', owner: 1, tags: ['a', 'b'], floor: 1, at: point(0, 2) },
    { _id: 2, name: 'cake', owner: 2, tags: ['b', 'a'], floor: 2, at: point(0, 1) },
    { _id: 3, name: 'tea', owner: 2, tags: [], floor: 1, at: point(0, 3) },
  ]);
  return { db, c };
}

const scores = (cursor) => cursor.map(({ _id, score }) => [_id, score]).toArray();
const scored = (c, filter) => scores(c.find(filter, { projection: { score: SCORE }, sort: { _id: 1 } }));

test('findOneAnd… returns the score or distance with which the document was found', async (t) => {
  const { c } = await shops(t);
  const best = { projection: { name: 1, score: SCORE }, sort: { score: SCORE }, returnDocument: 'after' };
  const renamed = await c.findOneAndUpdate(CAKE, { $set: { name: 'pie' } }, best);
  assert.deepEqual(renamed, { _id: 2, name: 'pie', score: 1.1 });
  assert.deepEqual(await c.findOneAndReplace(CAKE, { name: 'bun' }, best), { _id: 1, name: 'bun', score: 0.75 });
  const near = { at: { $near: { $geometry: point(0, 0) } } };
  const { _id, metres } = await c.findOneAndDelete(near, { projection: { metres: DISTANCE } });
  assert.deepEqual([_id, Math.round(metres)], [2, 111319]);
});

test('a score or distance passes through a view, $unionWith and the let of $merge', async (t) => {
  const { db, c } = await shops(t);
  const view = await db.createCollection('cakes', { viewOn: 'c', pipeline: [{ $match: CAKE }] });
  const ranked = [{ $project: { score: SCORE } }, { $sort: { score: -1, _id: 1 } }];
  assert.deepEqual(await scores(view.aggregate(ranked)), [
    [2, 1.1],
    [1, 0.75],
  ]);
  const teas = { $unionWith: { coll: 'c', pipeline: [{ $match: { $text: { $search: 'tea' } } }] } };
  const both = await scores(c.aggregate([{ $match: CAKE }, teas, ...ranked]));
  assert.deepEqual(both, [
    [2, 1.1],
    [3, 1.1],
    [1, 0.75],
    [1, 0.75],
  ]);
  const $merge = { into: 'c', let: { metres: DISTANCE }, whenMatched: [{ $set: { metres: { $round: '$$metres' } } }] };
  await c.aggregate([NEAREST, { $merge }]).toArray();
  assert.deepEqual(await c.distinct('metres'), [111319, 222638, 333957]);
});

test('a $meta that the query does not give is refused in every stage', async (t) => {
  const { db, c } = await shops(t);
  const view = await db.createCollection('all', { viewOn: 'c', pipeline: [] });
  for (const meta of [SCORE, DISTANCE]) {
    const pipelines = [
      [{ $project: { m: meta } }],
      [{ $sort: { m: meta } }],
      [{ $match: { $expr: { $gt: [meta, 0] } } }],
      [{ $group: { _id: null, m: { $max: meta } } }],
      [{ $group: { _id: '$floor' } }, { $set: { m: meta } }],
      [{ $bucketAuto: { groupBy: meta, buckets: 1 } }],
      [{ $facet: { all: [{ $set: { m: meta } }] } }],
      [{ $setWindowFields: { sortBy: { m: meta }, output: { rank: { $rank: {} } } } }],
      [{ $lookup: { from: 'c', pipeline: [{ $set: { m: meta } }], as: 'joined' } }],
    ];
    for (const pipeline of pipelines) {
      for (const source of [c, view])
        await assert.rejects(source.aggregate(pipeline).toArray(), { code: 40218 }, JSON.stringify(pipeline));
    }
    await assert.rejects(c.find(CAKE, { let: { m: meta } }).toArray(), { code: 4890500 });
  }
  await assert.rejects(c.aggregate([NEAREST, { $set: { m: SCORE } }]).toArray(), { code: 40218 });
});

test('in a pipeline update, $meta is missing', async (t) => {
  const { c } = await shops(t);
  const { matchedCount, modifiedCount } = await c.updateMany(CAKE, [{ $set: { score: SCORE } }]);
  assert.deepEqual([matchedCount, modifiedCount], [2, 0]);
});

test('the field before the text may be a position in an array', async (t) => {
  const { c } = await shops(t, { 'tags.0': 1, name: 'text' });
  assert.deepEqual(await scored(c, { ...CAKE, 'tags.0': 'b' }), [[2, 1.1]]);
  await c.updateOne({ _id: 1 }, { $pop: { tags: -1 } });
  assert.deepEqual(await scored(c, { ...CAKE, 'tags.0': 'b' }), [
    [1, 0.75],
    [2, 1.1],
  ]);
  assert.deepEqual(await scored(c, { ...CAKE, $and: [{ 'tags.0': 'a' }, { 'tags.0': 'b' }] }), []);
  await assert.rejects(c.insertOne({ name: 'cake', tags: [['a']] }), { code: 201 });
});

test('$text in a branch of $or takes its conditions from that branch, and scores only what that finds', async (t) => {
  const filter = { $or: [{ ...CAKE, owner: 2 }, { floor: 1 }] };
  for (const index of [
    [],
    [{ owner: 1, name: 'text' }],
    [{ name: 'text' }, { partialFilterExpression: { owner: 2 } }],
  ]) {
    const { c } = await shops(t, ...index);
    assert.deepEqual(await scored(c, filter), [
      [1, undefined],
      [2, 1.1],
      [3, undefined],
    ]);
    if (index.length > 0) await assert.rejects(scored(c, { $or: [CAKE, { floor: 1 }] }), { code: 291 });
  }
});

test('$geoNear in a filter is $near, and a legacy point may end in the greatest distance', async (t) => {
  const { c } = await shops(t);
  const ids = (at) =>
    c
      .find({ at })
      .map(({ _id }) => _id)
      .toArray();
  assert.deepEqual(await ids({ $geoNear: { $geometry: point(0, 0), $maxDistance: 250_000 } }), [2, 1]);
  assert.deepEqual(await ids({ $nearSphere: [0, 0, 0.02] }), [2]);
});
