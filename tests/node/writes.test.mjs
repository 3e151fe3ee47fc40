// Writes that change nothing, fill in a time or merge by a key. The expected values are those of mongod 8.3.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Timestamp } from 'satcheldb';
import { dump, restore } from 'satcheldb/io';
import { collectionOf, freshDb } from './support.mjs';

/** It is long because mongod reports a pipeline update of a small document as a replacement. */
const STORED = { _id: 1, a: 1, l: [1, 2], text: 'x'.repeat(300) };
const { _id, ...FIELDS } = STORED;

/** Each leaves `STORED` as it is. The second value is the event, if it counts as a change all the same. */
const IDLE_UPDATES = [
  [STORED],
  [{ $set: { a: 1 } }],
  [[{ $set: { a: 1 } }]],
  [FIELDS, 'replace'],
  [{ ...FIELDS, _id }, 'replace'],
  [[{ $replaceWith: FIELDS }], 'update'],
  [{ $push: { l: { $each: [3], $slice: 2 } } }, 'update'],
];

test('an update that leaves the same document is counted, reported and validated as on mongod', async (t) => {
  const db = freshDb(t);
  const c = db.collection('c');
  await c.insertOne(STORED);
  const update = (u) => db.command({ update: 'c', updates: [{ q: {}, u }] });
  const stream = c.watch([], { maxAwaitTimeMS: 1 });
  await stream.tryNext();
  for (const [u, event] of IDLE_UPDATES) {
    assert.equal((await update(u)).nModified, event ? 1 : 0, JSON.stringify(u));
    assert.equal((await stream.tryNext())?.operationType, event, JSON.stringify(u));
  }
  await stream.close();
  await db.command({ collMod: 'c', validator: { a: 2 } });
  for (const [u, event] of IDLE_UPDATES)
    assert.equal((await update(u)).writeErrors?.[0].code, event && 121, JSON.stringify(u));
  await assert.rejects(c.findOneAndReplace({}, FIELDS), { code: 121 });
  assert.deepEqual(await c.find().toArray(), [STORED]);
});

test('an identical replacement in a transaction is reported at the commit, and conflicts like any write', async (t) => {
  const db = freshDb(t);
  const c = db.collection('c');
  await c.insertOne(STORED);
  const stream = c.watch([], { maxAwaitTimeMS: 1 });
  await stream.tryNext();
  const { modifiedCount } = await db.transaction((tx) => tx.collection('c').replaceOne({}, FIELDS));
  assert.deepEqual([modifiedCount, (await stream.tryNext())?.operationType], [1, 'replace']);
  await stream.close();

  const session = db.startSession();
  session.startTransaction();
  await c.replaceOne({}, FIELDS, { session });
  await c.updateOne({}, { $inc: { a: 1 } });
  await assert.rejects(session.commitTransaction(), { code: 112 });
  await session.endSession();
});

const EMPTY = new Timestamp({ t: 0, i: 0 });

test('an empty Timestamp at the top of an insert or a replacement becomes the time, each later than the last', async (t) => {
  const c = await collectionOf(t, [{ _id: EMPTY, a: EMPTY, b: EMPTY, inner: { a: EMPTY } }]);
  const first = await c.findOne();
  assert.deepEqual([first._id, first.inner.a], [EMPTY, EMPTY]);
  assert.ok(Math.abs(first.a.t - Date.now() / 1000) < 600 && first.b.greaterThan(first.a));
  let latest = first.b;
  for (const write of [
    () => c.replaceOne({}, { a: EMPTY }),
    () => c.findOneAndReplace({}, { a: EMPTY }),
    () => c.aggregate([{ $set: { a: EMPTY } }, { $out: 'c' }]).toArray(),
    () => c.aggregate([{ $set: { a: EMPTY } }, { $merge: { into: 'c', whenMatched: 'replace' } }]).toArray(),
  ]) {
    await write();
    const { a } = await c.findOne();
    assert.ok(a.greaterThan(latest), String(write));
    latest = a;
  }
  await c.updateOne({}, { $set: { a: EMPTY } });
  assert.deepEqual((await c.findOne()).a, EMPTY);
});

test('an empty Timestamp is kept on request, and by a restore', async (t) => {
  const [db, copy] = [freshDb(t), freshDb(t)];
  const c = db.collection('c');
  await c.insertMany([{ _id: 1, a: EMPTY }, { _id: 2 }], { bypassEmptyTsReplacement: true });
  await c.replaceOne({ _id: 2 }, { a: EMPTY }, { bypassEmptyTsReplacement: true });
  await restore(copy, await dump(db));
  assert.equal(await copy.collection('c').countDocuments({ a: EMPTY }), 2);
});

test('$merge refuses a key that does not identify one document', async (t) => {
  const db = freshDb(t);
  const merge = (into, on, doc) => db.aggregate([{ $documents: [doc] }, { $merge: { into, on } }]).toArray();
  await db.collection('c').createIndexes(['a.b', 'a.0'].map((path) => ({ key: { [path]: 1 }, unique: true })));
  for (const on of ['a.b', 'a.0']) {
    for (const a of [[], [1], [{ b: 1 }]]) await assert.rejects(merge('c', on, { a }), { code: 51185 });
  }
  await merge('c', 'a.b', { a: 1 });
  assert.equal(await db.collection('c').countDocuments(), 1);
  await db.collection('sparse').createIndex({ key: 1 }, { unique: true, sparse: true });
  for (const doc of [{}, { key: null }]) await assert.rejects(merge('sparse', 'key', doc), { code: 51132 });
});
