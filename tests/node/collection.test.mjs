import assert from 'node:assert/strict';
import { test } from 'node:test';
import { MongoBulkWriteError, MongoServerError, ObjectId } from 'satcheldb';
import { collectionOf, freshDb, numbered } from './support.mjs';

const ids = (collection) => collection.distinct('_id');

test('an insert sets a missing _id on its argument, unless that is frozen', async (t) => {
  const collection = await collectionOf(t);
  const document = { a: 1 };
  assert.deepEqual(await collection.insertOne(document), { acknowledged: true, insertedId: document._id });
  assert.ok(document._id instanceof ObjectId);
  const { insertedId } = await collection.insertOne(Object.freeze({ a: 2 }));
  assert.deepEqual(Object.entries(await collection.findOne({ a: 2 })), [
    ['_id', insertedId],
    ['a', 2],
  ]);
  const pkFactory = { createPk: () => 'made' };
  assert.deepEqual(await collection.insertMany([new Map([['a', 3]]), { _id: null }], { pkFactory }), {
    acknowledged: true,
    insertedCount: 2,
    insertedIds: { 0: 'made', 1: null },
  });
});

test('a duplicate key is a MongoServerError that names the key', async (t) => {
  const collection = await collectionOf(t, [{ _id: 1 }]);
  const write = collection.insertOne({ _id: 1 });
  await assert.rejects(write, MongoServerError);
  await assert.rejects(write, { code: 11000, keyPattern: { _id: 1 }, keyValue: { _id: 1 } });
  await assert.rejects(write, ({ message }) => message.includes(`collection: ${collection.namespace} index: _id_`));
});

test('a failed insertMany says what it stored', async (t) => {
  for (const [ordered, insertedIds] of [
    [true, { 0: 2 }],
    [false, { 0: 2, 2: 3 }],
  ]) {
    const collection = await collectionOf(t, [{ _id: 1 }]);
    const error = await collection.insertMany([{ _id: 2 }, { _id: 1 }, { _id: 3 }], { ordered }).catch((e) => e);
    assert.ok(error instanceof MongoBulkWriteError);
    assert.equal(error.code, 11000);
    assert.deepEqual(error.insertedIds, insertedIds);
    assert.equal(error.result.insertedCount, Object.keys(insertedIds).length);
    assert.deepEqual(
      error.writeErrors.map((e) => [e.index, e.code, e.getOperation()]),
      [[1, 11000, { _id: 1 }]],
    );
    assert.deepEqual(await ids(collection), [1, ...Object.values(insertedIds)]);
  }
});

test('writes too large for one command are split, and indexes count across the parts', async (t) => {
  const collection = await collectionOf(t);
  const text = 'x'.repeat(10e6);
  const documents = [0, 1, 2, 3, 4, 5, 0, 7].map((_id) => ({ _id, text }));
  const write = collection.insertMany(documents);
  documents[5]._id = 'changed too late';
  const error = await write.catch((e) => e);
  assert.equal(error.writeErrors[0].index, 6);
  assert.equal(error.insertedCount, 6);
  assert.deepEqual(await ids(collection), [0, 1, 2, 3, 4, 5]);
});

test('bulkWrite and its builder report each kind of write', async (t) => {
  const collection = await collectionOf(t, numbered(3));
  const bulk = collection.initializeOrderedBulkOp().insert({ _id: 3 });
  bulk.find({ _id: { $lt: 2 } }).update({ $set: { a: 1 } });
  bulk.find({ _id: 9 }).upsert().replaceOne({ a: 2 });
  bulk.find({ _id: 2 }).deleteOne();
  assert.deepEqual(
    { ...(await bulk.execute()) },
    {
      insertedCount: 1,
      matchedCount: 2,
      modifiedCount: 2,
      deletedCount: 1,
      upsertedCount: 1,
      upsertedIds: { 2: 9 },
      insertedIds: { 0: 3 },
    },
  );
  await assert.rejects(bulk.execute(), /already been executed/);
  await assert.rejects(collection.bulkWrite([]), /cannot be empty/);
  await assert.rejects(collection.bulkWrite([{ insertOne: { document: {} } }, { removeOne: {} }]), /removeOne/);
  await assert.rejects(collection.bulkWrite([{ deleteMany: {} }]), /filter must be an object/);
  assert.deepEqual(await ids(collection), [0, 1, 3, 9]);
});

test('the short forms', async (t) => {
  const collection = await collectionOf(t);
  assert.equal((await collection.insert({ _id: 0 })).insertedId, 0);
  assert.equal((await collection.insert([{ _id: 1 }, { _id: 2 }])).insertedCount, 2);
  assert.equal((await collection.update({}, { $set: { a: 1 } })).modifiedCount, 1);
  assert.equal((await collection.update({}, { $set: { b: 1 } }, { multi: true })).modifiedCount, 3);
  assert.equal((await collection.update({ _id: 7 }, { c: 1 }, { upsert: true })).upsertedId, 7);
  await assert.rejects(collection.update({}, { c: 1 }, { multi: true }), /atomic operators/);
  await assert.rejects(collection.remove(), /filter must be an object/);
  assert.equal((await collection.remove({ b: 1 }, { justOne: true })).deletedCount, 1);
  assert.equal((await collection.remove({ b: 1 })).deletedCount, 2);
  assert.deepEqual(await collection.find().toArray(), [{ _id: 7, c: 1 }]);
});

test('findOneAndUpdate gives the document before, after, or with metadata', async (t) => {
  const collection = await collectionOf(t, [{ _id: 1, n: 0 }]);
  const bump = (options) => collection.findOneAndUpdate({ _id: 1 }, { $inc: { n: 1 } }, options);
  assert.deepEqual(await bump(), { _id: 1, n: 0 });
  assert.deepEqual(await bump({ returnDocument: 'after', projection: { _id: 0 } }), { n: 2 });
  assert.deepEqual(await bump({ includeResultMetadata: true }), {
    lastErrorObject: { n: 1, updatedExisting: true },
    value: { _id: 1, n: 2 },
    ok: 1,
  });
  await assert.rejects(bump({ returnDocument: 'new' }), /'before' or 'after'/);
  await assert.rejects(collection.findOneAndUpdate({}), /must be an object/);
  assert.equal(await collection.findOneAndDelete({ _id: 2 }), null);
});

test('an unknown option is refused by name', async (t) => {
  const collection = await collectionOf(t, numbered(1));
  await assert.rejects(collection.createIndex({ at: 1 }, { expireAfterSecs: 1 }), /expireAfterSeconds/);
  await assert.rejects(collection.findOne({}, { projecton: {} }), /projecton/);
  await assert.rejects(collection.updateOne({}, { $set: { a: 1 } }, { upsrt: true }), /upsrt/);
  await assert.rejects(collection.bulkWrite([{ deleteOne: { filter: {}, hnt: 1 } }]), /hnt/);
  await assert.rejects(collection.deleteMany({}, { session: {} }), /session must come from startSession/);
  await assert.rejects(collection.findOne({ _id: 5 }, { filter: {} }), /'filter' is not an option/);
  await assert.rejects(collection.findOne('an id'), /filter must be an object/);
  assert.equal(await collection.countDocuments(), 1);
});

test('indexes are created in every spelling, listed and dropped', async (t) => {
  const collection = await collectionOf(t);
  assert.equal(await collection.dropIndexes(), false);
  assert.equal(await collection.createIndex('a'), 'a_1');
  assert.equal(await collection.createIndex(['b', -1], { unique: true }), 'b_-1');
  assert.equal(await collection.createIndex(['c', ['0', -1], { d: 1 }]), 'c_1_0_-1_d_1');
  assert.deepEqual(await collection.createIndexes([{ key: { e: 1 }, name: 'mine' }]), ['mine']);
  await collection.dropIndex('c_1_0_-1_d_1');
  assert.deepEqual(await collection.indexInformation(), {
    _id_: [['_id', 1]],
    a_1: [['a', 1]],
    'b_-1': [['b', -1]],
    mine: [['e', 1]],
  });
  assert.equal((await collection.indexes())[2].unique, true);
  assert.equal(await collection.indexExists(['a_1', 'mine']), true);
  assert.equal(await collection.dropIndexes(), true);
  assert.equal(await collection.indexExists('a_1'), false);
});

test('{ w: 0 } does not wait, keeps its order, and reports a failure as an event', async (t) => {
  const db = freshDb(t);
  const failure = new Promise((resolve) => db.on('error', resolve));
  const collection = db.collection('c', { writeConcern: { w: 0 } });
  assert.deepEqual(await collection.insertOne({ _id: 1 }), { acknowledged: false, insertedId: 1 });
  assert.equal((await collection.insertMany([{ _id: 1 }])).acknowledged, false);
  assert.equal((await collection.updateOne({}, { $set: { a: 1 } })).acknowledged, false);
  assert.deepEqual(await collection.find().toArray(), [{ _id: 1, a: 1 }]);
  assert.equal((await failure).code, 11000);
});
