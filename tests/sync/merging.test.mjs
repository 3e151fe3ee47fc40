// Unsent writes are merged where one means the same as several.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { randomFrom } from '../node/support.mjs';
import { startReplicaSet } from '../support/deployments.mjs';
import { cutOff, goThrough, pair, reasons } from './pair.mjs';
import { deployment, eventually, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);

/** The bytes that a device uploads from now on. */
async function countUploads(device) {
  const [{ fetch }, uploaded] = [device.options, { bytes: 0 }];
  device.options.fetch = async (url, init) => {
    const response = await fetch(url, init);
    uploaded.bytes += init.body.length;
    return response;
  };
  await device.link.stop().then(() => device.start());
  return uploaded;
}

const SAVES = {
  'an update': (db, _id, text) =>
    db
      .collection('notes')
      .updateOne({ _id, isDraft: true }, { $set: { text }, $inc: { saves: 1 }, $currentDate: { at: true } }),
  'a replacement': (db, _id, text) => db.collection('notes').replaceOne({ _id }, { text }),
  'a pipeline': (db, _id, text) => db.collection('notes').updateOne({ _id }, [{ $set: { text } }]),
};

for (const [name, save] of Object.entries(SAVES)) {
  test(`offline saves of a large note by ${name} are uploaded once`, slow, async (t) => {
    const { a, notes, same } = await pair(t, mongo, [{ _id: 1, isDraft: true }]);
    const uploaded = await countUploads(a);
    await cutOff(a);
    await a.db.transaction((tx) => save(tx, 1, 'first'.padEnd(100_000)));
    for (let i = 0; i < 50; i++) {
      await save(a.db, 1, String(i).padEnd(100_000));
      await a.collection('other').insertOne({ saved: i });
    }
    await eventually(() => assert.equal(a.link.status.pending, 101));
    const expected = await a.notes.find().toArray();
    await goThrough(a);
    assert.deepEqual(await notes.find().toArray(), expected);
    assert.ok(uploaded.bytes < 130_000, `${uploaded.bytes} bytes`);
    await same();
  });
}

test('a large write is not moved past one that needs the key which it frees', slow, async (t) => {
  const { a, notes } = await pair(t, mongo, [{ _id: 1, slug: 'a' }]);
  await notes.createIndex({ slug: 1 }, { unique: true });
  await cutOff(a);
  await a.notes.replaceOne({ _id: 1 }, { slug: 'b', text: 'first'.padEnd(5000) });
  await a.notes.insertOne({ _id: 2, slug: 'a' });
  await a.notes.replaceOne({ _id: 1 }, { slug: 'b', text: 'second'.padEnd(5000) });
  await goThrough(a);
});

test('a write that may have been sent is not merged, so a lost answer repeats nothing', slow, async (t) => {
  const { a, notes } = await pair(t, mongo, [{ _id: 1, list: [] }]);
  const [{ fetch }, random] = [a.options, randomFrom(1)];
  a.options.fetch = async (url, init) => {
    const response = await fetch(url, init);
    if (random(3) === 0) throw new TypeError('the answer was lost');
    return response;
  };
  await a.link.stop().then(() => a.start());
  const list = Array.from({ length: 3000 }, (_, i) => i);
  for (const item of list) {
    await a.notes.updateOne({ _id: 1 }, { $push: { list: item } });
    if (item % 100 === 0) await new Promise((resolve) => setTimeout(resolve, 5)).then(() => a.link.retry());
  }
  await goThrough(a);
  assert.deepEqual((await notes.findOne()).list, list);
});

test('writes that the server may judge differently stay apart', slow, async (t) => {
  const { db, a, notes } = await pair(t, mongo, [
    { _id: 1, stock: 2 },
    { _id: 2 },
    { _id: 3, slug: 'x' },
    { _id: 4, slug: 'y' },
  ]);
  await db.command({ collMod: 'notes', validator: { stock: { $not: { $lt: 0 } }, bad: null } });
  await notes.createIndex({ slug: 1 }, { unique: true, sparse: true });
  await cutOff(a);
  for (let i = 0; i < 3; i++) await a.notes.updateOne({ _id: 1 }, { $inc: { stock: -1 } });
  await a.notes.updateOne({ _id: 2 }, { $set: { text: 'alone' } });
  await a.db.transaction(async (tx) => {
    await tx.collection('notes').updateOne({ _id: 2 }, { $set: { text: 'in a transaction' } });
    await tx.collection('notes').insertOne({ _id: 5, bad: true });
  });
  for (const [_id, slug] of [
    [3, 'free'],
    [4, 'x'],
    [3, 'y'],
  ])
    await a.notes.updateOne({ _id }, { $set: { slug } });
  assert.deepEqual(
    reasons(await a.settle()).map(([id]) => id),
    [1, 2, 5],
  );
  assert.deepEqual(await notes.find().toArray(), [
    { _id: 1, stock: 0 },
    { _id: 2, text: 'alone' },
    { _id: 3, slug: 'y' },
    { _id: 4, slug: 'x' },
  ]);
});

test('flush() waits for a write although a later one could have taken it over', slow, async (t) => {
  const { a, notes } = await pair(t, mongo, [{ _id: 1 }]);
  await cutOff(a);
  await a.notes.updateOne({ _id: 1 }, { $set: { text: 'first'.padEnd(5000) } });
  const flushed = a.link.flush().then(() => notes.findOne());
  await a.collection('other').insertMany(Array.from({ length: 3000 }, () => ({})));
  await a.notes.updateOne({ _id: 1 }, { $set: { text: 'second'.padEnd(5000) } });
  a.goOnline();
  assert.ok((await flushed).text);
});
