// A device's clock hides synced documents, and only the server's deletes them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startReplicaSet } from '../support/deployments.mjs';
import { cutOff, goThrough, pair, reasons, versions } from './pair.mjs';
import { converge, deployment, eventually, slow } from './support.mjs';

const mongo = deployment(() => startReplicaSet({ args: ['--setParameter', 'ttlMonitorEnabled=false'] }));
const DAY_MS = 86_400_000;
const INDEXES = [
  { key: { at: 1 }, expireAfterSeconds: (30 * DAY_MS) / 1000 },
  { key: { slug: 1 }, unique: true, sparse: true },
];
const opened = { collections: { notes: { indexes: INDEXES } } };
const stored = async (device) => (await device.db.command({ collStats: 'notes' })).count;

/** Puts the clock of this process ahead, until the function that it gives is called. MongoDB keeps its own. */
function skipAhead(t, days) {
  const { now } = Date;
  const { mock } = t.mock.method(Date, 'now', () => now() + days * DAY_MS);
  return () => mock.restore();
}

test('documents that a wrong clock has hidden come back', slow, async (t) => {
  const all = Array.from({ length: 100 }, (_, _id) => ({ _id, at: new Date() }));
  const { a, same } = await pair(t, mongo, all, { opened });
  const mend = skipAhead(t, 40);
  await a.notes.insertOne({ _id: 'new' });
  await a.db.command({ deleteExpired: 1 });
  await goThrough(a);
  assert.deepEqual([await a.notes.distinct('_id'), await a.notes.findOne({ _id: 1 })], [['new'], null]);
  assert.equal((await a.notes.deleteMany({ at: { $exists: true } })).deletedCount, 0);
  mend();
  assert.equal(await a.notes.countDocuments(), 101);
  await same();
});

test('a live query loses a document when it expires, and storage when the server agrees', slow, async (t) => {
  const { a, notes } = await pair(t, mongo, [], { opened });
  await cutOff(a);
  const counts = [];
  await a.notes.insertMany([700, 1200].map((ms) => ({ at: new Date(Date.now() - 30 * DAY_MS + ms) })));
  a.notes.find().subscribe((found) => counts.push(found.length));
  await eventually(() => assert.equal(counts.at(-1), 0));
  assert.equal(await stored(a), 2);
  await goThrough(a);
  await eventually(async () => {
    await notes.updateOne({ _id: 'tick' }, { $inc: { n: 1 } }, { upsert: true });
    assert.equal(await stored(a), 1);
  });
  // Without the index, they are documents like any other, and the server still has them.
  await a.notes.dropIndex('at_1');
  await eventually(async () => assert.equal(await a.notes.countDocuments(), 3));
});

for (const [name, age, skew] of [
  ['by a wrong clock', 0, 40],
  ['and is still on the server', 31, 0],
]) {
  test(`an upsert goes through where a document has expired ${name}`, slow, async (t) => {
    const old = [1, 2, 3, 4].map((_id) => ({
      _id,
      slug: `s${_id}`,
      text: 'old',
      at: new Date(Date.now() - age * DAY_MS),
    }));
    const { a, notes, same } = await pair(t, mongo, old, { opened });
    await notes.createIndexes(INDEXES);
    await cutOff(a);
    const mend = skipAhead(t, skew);
    const [fresh, upsert] = [{ text: 'new', at: new Date(Date.now()) }, { upsert: true }];
    await a.notes.replaceOne({ _id: 1 }, { slug: 's1', ...fresh }, upsert);
    await a.notes.updateOne({ _id: 2 }, { $set: { slug: 's2', ...fresh } }, upsert);
    await a.notes.findOneAndUpdate({ slug: 's3' }, { $set: fresh }, upsert);
    await a.db.transaction((tx) => tx.collection('notes').replaceOne({ slug: 's4' }, { slug: 's4', ...fresh }, upsert));
    assert.equal(await a.notes.countDocuments(fresh), 4);
    assert.deepEqual(await a.settle(), []);
    // The app never saw what it overwrote, so that is kept unless it had truly expired.
    assert.deepEqual(
      (await versions(a)).map(({ base, theirs }) => [base, theirs]),
      skew > 0 ? old.map((theirs) => [null, theirs]) : [],
    );
    mend();
    assert.deepEqual([await notes.countDocuments(), await notes.countDocuments(fresh)], [4, 4]);
    await same();
    assert.equal((await a.db.command({ validate: 'notes' })).valid, true);
  });
}

test(
  'an insert in the place of a document that only the device takes for expired is kept as rejected',
  slow,
  async (t) => {
    const { a, same } = await pair(t, mongo, [{ _id: 1, slug: 'x', at: new Date() }], { opened });
    const mend = skipAhead(t, 40);
    await cutOff(a);
    await a.notes.insertMany([
      { _id: 2, slug: 'y' },
      { _id: 1, text: 'new' },
    ]);
    await assert.rejects(a.notes.insertOne({ _id: 1 }), { code: 11000 });
    await assert.rejects(a.notes.insertOne({ slug: 'y' }), { code: 11000 });
    assert.deepEqual(reasons(await a.settle()), [[1, 11000, { _id: 1, text: 'new' }]]);
    mend();
    await same();
  },
);

test('a rejected upsert keeps the document that it made, not the expired one that it displaced', slow, async (t) => {
  const { db, a } = await pair(t, mongo, [{ _id: 1, old: true, at: new Date() }], { opened });
  await db.command({ collMod: 'notes', validator: { text: null } });
  skipAhead(t, 40);
  await a.notes.updateOne({ _id: 1 }, { $set: { text: 'new' }, $setOnInsert: { n: 1 } }, { upsert: true });
  assert.deepEqual(reasons(await a.settle()), [[1, 121, { _id: 1, n: 1, text: 'new' }]]);
});

test('after an upsert that changes nothing on the server, the device has the document that it met', slow, async (t) => {
  const capped = { collections: { ...opened.collections, other: { capped: true, size: 1e6, max: 1 } } };
  const { db, a } = await pair(t, mongo, [{ _id: 1, text: 'kept', at: new Date() }], { opened: capped });
  await a.collection('other').insertMany([{ _id: 1, text: 'kept' }, { _id: 2 }]);
  await goThrough(a);
  const mend = skipAhead(t, 40);
  for (const name of ['notes', 'other']) {
    await a.collection(name).updateOne({ _id: 1 }, { $setOnInsert: { text: '' } }, { upsert: true });
  }
  await goThrough(a);
  mend();
  await converge(db, [a], ['notes', 'other'], { _id: 1 });
});
