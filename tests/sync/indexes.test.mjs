// No local index or validator keeps a server's document out, or locks the database.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open } from 'satcheldb';
import { dump, restore } from 'satcheldb/io';
import { unsync } from 'satcheldb/sync';
import { freshDb } from '../node/support.mjs';
import { startReplicaSet } from '../support/deployments.mjs';
import { goThrough, pair } from './pair.mjs';
import { contents, deployment, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);
const INDEXES = [
  { key: { slug: 1 }, unique: true, sparse: true },
  { key: { p: 1, q: 1 } },
  { key: { p: 'hashed' } },
  { key: { text: 'text' } },
  { key: { place: '2dsphere' } },
];
const collections = { notes: { indexes: INDEXES, validator: { n: { $not: { $lt: 0 } } } } };
const MISFITS = [
  { _id: 1, slug: 'twin', p: 1, place: [1, 1] },
  { _id: 2, slug: 'twin' },
  { _id: 3, p: [1, 2], q: [3] },
  { _id: 4, text: 'bonjour', language: 'fr' },
  { _id: 5, place: 'nowhere' },
  { _id: 6, n: -1 },
];

async function assertWhole(db) {
  const notes = db.collection('notes');
  const ids = (filter, options) =>
    notes
      .find(filter, options)
      .map(({ _id }) => _id)
      .toArray();
  assert.deepEqual(await ids({ slug: 'twin' }), [1, 2]);
  for (const hint of [undefined, 'p_1_q_1', 'p_hashed']) assert.deepEqual(await ids({ p: 1 }, { hint }), [1, 3]);
  assert.equal((await ids({}, { sort: { p: 1, _id: 1 } })).length, MISFITS.length);
  assert.deepEqual([await ids({ $text: { $search: 'bonjour' } }), (await notes.search('bonjour')).length], [[4], 1]);
  assert.deepEqual(await ids({ place: { $near: { $geometry: { type: 'Point', coordinates: [0, 0] } } } }), [1]);
  assert.deepEqual((await db.command({ validate: 'notes' })).errors, []);
}

test('documents that the indexes would refuse arrive, are found, and can be edited and mended', slow, async (t) => {
  const { a, b, notes, same } = await pair(t, mongo, MISFITS, { opened: { collections } });
  await same();
  await assertWhole(a.db);
  await a.notes.updateMany({ _id: { $lt: 6 } }, { $set: { seen: true } });
  await goThrough(a);
  await same();
  await assertWhole(b.db);
  for (const [_id, code] of [
    [1, 11000],
    [3, 171],
    [4, 17262],
    [5, 16755],
    [6, 121],
  ]) {
    await assert.rejects(a.notes.insertOne({ ...MISFITS[_id - 1], _id: 'own' }), { code });
  }
  const plan = async (device) =>
    JSON.stringify((await device.notes.find({ p: 1, q: 3 }).explain()).queryPlanner.winningPlan);
  assert.match(await plan(a), /COLLSCAN/);
  await a.notes.updateOne({ _id: 3 }, { $set: { p: 1 } });
  await notes.deleteMany({ _id: { $in: [4, 5] } });
  await goThrough(a);
  await same();
  for (const device of [a, b]) {
    assert.match(await plan(device), /IXSCAN/);
    assert.deepEqual((await device.db.command({ validate: 'notes' })).errors, []);
  }
});

test('indexes can be declared over them, rebuilt, dumped and restored', slow, async (t) => {
  const { a, join, same } = await pair(t, mongo, MISFITS);
  const declared = await join(open(a.db.databaseName, { storage: 'memory', collections }));
  await assertWhole(declared.db);
  await same();
  await unsync(a.db, ['notes']);
  for (const command of [{ reIndex: 'notes' }, { compact: 'notes' }]) await a.db.command(command);
  await assertWhole(a.db);
  for (const options of [{}, { collections }]) {
    const copy = freshDb(t, options);
    await restore(copy, await dump(a.db));
    await assertWhole(copy);
    assert.deepEqual(await contents(copy, 'notes'), await contents(a.db, 'notes'));
    await assert.rejects(copy.collection('notes').insertOne({ slug: 'twin' }), { code: 11000 });
  }
});

test('ids that a local collation takes for equal both arrive', slow, async (t) => {
  const opened = { collections: { notes: { collation: { locale: 'en', strength: 1 } } } };
  const { a, notes, same } = await pair(t, mongo, [{ _id: 'ann' }, { _id: 'Ann' }], { opened });
  await a.db.transaction((tx) => tx.collection('notes').updateMany({}, { $set: { seen: true } }));
  await goThrough(a);
  await same();
  const copy = freshDb(t);
  await restore(copy, await dump(a.db));
  assert.deepEqual(await contents(copy, 'notes'), await contents(a.db, 'notes'));
  await notes.deleteOne({ _id: 'Ann' });
  await same();
});

test('a document that is too deep to store is listed once, until the server mends it', slow, async (t) => {
  let deep = {};
  for (let i = 0; i < 120; i++) deep = { deep };
  const { a, notes, same } = await pair(t, mongo, [{ _id: 1, deep }]);
  await notes.updateOne({ _id: 1 }, { $set: { n: 1 } });
  await a.notes.insertOne({ _id: 2 });
  assert.deepEqual(
    (await a.settle()).map(({ write }) => write.received.n),
    [1],
  );
  await notes.updateOne({ _id: 1 }, { $unset: { deep: 1 } });
  await same();
  assert.deepEqual(await a.link.rejected(), []);
});
