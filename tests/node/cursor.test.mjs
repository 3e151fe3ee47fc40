import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { collectionOf, freshDb, numbered } from './support.mjs';

const idOf = ({ _id }) => _id;

test('every way of reading gives every document once, across batches', async (t) => {
  const documents = numbered(250).map((document) => ({ ...document, text: 'x'.repeat(10_000) }));
  const collection = await collectionOf(t, documents);
  const expected = documents.map(idOf);
  const cursor = (options) => collection.find({}, options).map(idOf);
  const drain = async (iterable) => {
    const seen = [];
    for await (const id of iterable) seen.push(id);
    return seen;
  };
  assert.deepEqual(await cursor().toArray(), expected);
  assert.deepEqual(await cursor({ promoteLongs: false }).batchSize(7).toArray(), expected);
  assert.deepEqual(await drain(cursor({ useBigInt64: true })), expected);
  assert.deepEqual(await drain(cursor().stream()), expected);
  assert.deepEqual(await drain(collection.aggregate([], { batchSize: 9 }).map(idOf)), expected);

  const shared = cursor().batchSize(3);
  const taken = await Promise.all(expected.map(() => shared.next()));
  assert.deepEqual(
    taken.sort((a, b) => a - b),
    expected,
  );
  assert.equal(await shared.hasNext(), false);
  assert.equal(await shared.next(), null);
  assert.equal(shared.closed, true);
});

test('sort takes each of the driver’s spellings', async (t) => {
  const collection = await collectionOf(t, [
    { _id: 0, a: 1, 1: 1 },
    { _id: 1, a: 2, 1: 3 },
    { _id: 2, a: 2, 1: 2 },
  ]);
  const order = (...sort) =>
    collection
      .find()
      .sort(...sort)
      .map(idOf)
      .toArray();
  assert.deepEqual(await order('1'), [0, 2, 1]);
  assert.deepEqual(await order('1', 'desc'), [1, 2, 0]);
  assert.deepEqual(await order(['1', -1]), [1, 2, 0]);
  assert.deepEqual(await order(['a', '_id']), [0, 1, 2]);
  assert.deepEqual(await order({ a: 'descending', _id: -1 }), [2, 1, 0]);
  assert.deepEqual(await order(new Map().set('a', -1).set('1', 1)), [2, 1, 0]);
  await assert.rejects(order({ a: 'up' }), /direction for 'a'/);
});

test('a cursor is set up before it starts, and can be cloned, rewound, counted and explained', async (t) => {
  const collection = await collectionOf(t, numbered(10));
  const cursor = collection.find({ _id: { $gte: 2 } }).skip(1);
  assert.deepEqual(await cursor.limit(2).next(), { _id: 3 });
  assert.throws(() => cursor.limit(5), { name: 'MongoCursorInUseError' });
  assert.equal(await cursor.count(), 2);
  assert.deepEqual(await cursor.clone().limit(-1).toArray(), [{ _id: 3 }]);
  cursor.rewind();
  assert.deepEqual(await cursor.toArray(), [{ _id: 3 }, { _id: 4 }]);
  assert.equal((await cursor.explain('executionStats')).executionStats.nReturned, 2);
  await cursor.close();
  await assert.rejects(cursor.next(), { name: 'MongoCursorExhaustedError' });
});

test('a pipeline can be built by methods', async (t) => {
  const collection = await collectionOf(t, numbered(6));
  const cursor = collection.aggregate().match({ _id: { $gt: 0 } });
  cursor.group({ _id: { $mod: ['$_id', 2] }, sum: { $sum: '$_id' } }).sort({ sum: 'desc' });
  assert.deepEqual(await cursor.limit(1).toArray(), [{ _id: 1, sum: 9 }]);
});

test('the engine lets go of a cursor that is left, aborted or abandoned', async (t) => {
  const db = freshDb(t);
  const collection = db.collection('c');
  await collection.insertMany(numbered(1000));
  const isOpen = (getMore) =>
    db.command({ getMore, collection: 'c', batchSize: 1 }).then(
      () => true,
      (error) => error.code !== 43,
    );
  const started = async (options) => {
    const cursor = collection.find({}, { batchSize: 1, ...options });
    await cursor.next();
    assert.equal(await isOpen(cursor.id), true);
    return [cursor.id, cursor];
  };

  const [leftId, left] = await started();
  for await (const _ of left) break;
  assert.equal(await isOpen(leftId), false);

  const controller = new AbortController();
  const [abortedId, aborted] = await started({ signal: controller.signal });
  controller.abort();
  await assert.rejects(aborted.toArray(), { name: 'AbortError' });
  assert.equal(await isOpen(abortedId), false);

  setFlagsFromString('--expose-gc');
  const abandonedId = await started().then(([id]) => id);
  for (let round = 0; round < 50 && (await isOpen(abandonedId)); round++) {
    runInNewContext('gc')();
    await setTimeout(1);
  }
  assert.equal(await isOpen(abandonedId), false);
});

test('a single batch may be as large as on the server', async (t) => {
  const c = await collectionOf(
    t,
    numbered(50).map(({ _id }) => ({ _id, text: 'x'.repeat(100_000) })),
  );
  assert.equal((await c.find({}, { limit: -40 }).toArray()).length, 40);
});
