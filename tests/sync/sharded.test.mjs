import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GridFSBucket, Long } from 'satcheldb';
import { SHARDS, startCluster } from '../support/deployments.mjs';
import { chaos } from './chaos.mjs';
import { COLLECTIONS } from './edits.mjs';
import { range, serveMonitored, together } from './requests.mjs';
import { converge, deployment, eventually, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(startCluster);
const admin = (command) => mongo.client.db('admin').command(command);

async function shard(db, name, key) {
  await admin({ shardCollection: `${db.databaseName}.${name}`, key });
}

/**
 * Moves the documents from `min` up to the end of its chunk. Waiting for the old copies to go lets them move back.
 * As the balancer does, it tries again when a transaction was in the way.
 */
const move = (db, name, min, toShard) =>
  eventually(() => admin({ moveRange: `${db.databaseName}.${name}`, min, toShard, waitForDelete: true }));

for (const [kind, key, middle] of [
  ['ranged', { place: 1 }, { place: 4 }],
  ['hashed', { _id: 'hashed' }, { _id: Long.ZERO }],
]) {
  test(`clients converge through mongos while the chunks of a ${kind} key move`, slow, async (t) => {
    const db = mongo.freshDb();
    await admin({ enableSharding: db.databaseName, primaryShard: SHARDS[0] });
    for (const name of COLLECTIONS) {
      await shard(db, name, key);
      await move(db, name, middle, SHARDS[1]);
    }
    const disturb = async () => {
      for (const toShard of SHARDS) {
        for (const name of COLLECTIONS) await move(db, name, middle, toShard);
      }
    };
    await chaos(t, db, { disturb, expectsFaults: true, seesWholeTransactions: false });
  });
}

test('on shards, ids stay unique, keys can change, and filters hold', slow, async (t) => {
  const db = mongo.freshDb();
  await admin({ enableSharding: db.databaseName, primaryShard: SHARDS[0] });
  await shard(db, 'notes', { owner: 1 });
  await move(db, 'notes', { owner: 'b' }, SHARDS[1]);
  await db.collection('notes').insertMany([
    { _id: 1, owner: 'ann' },
    { _id: 2, owner: 'ann' },
  ]);
  const site = await serveSync(t, db, (user) => ({
    notes: { read: { owner: user }, write: user === 'ann' ? {} : { owner: user } },
    'fs.files': { read: {}, write: {} },
  }));
  const [ann, bob] = ['ann', 'bob'].map((user) => site.device(['notes', 'fs.files'], { user }));
  await ann.link.firstSync;
  await bob.collection('notes').insertOne({ _id: 1, owner: 'bob' });
  assert.deepEqual(
    (await bob.settle()).map(({ code }) => code),
    [13],
  );
  await ann.collection('notes').updateOne({ _id: 2 }, { $set: { owner: 'bob' } });
  await new GridFSBucket(ann.db).upload('a', 'contents');
  await ann.link.flush();
  for (const device of [ann, bob]) await converge(db, [device], ['notes'], { owner: device.user });
  await converge(db, [bob], ['fs.files', 'fs.chunks']);
  assert.equal(await db.collection('notes').countDocuments(), 2);
});

test('on shards, a batch may move documents, miss its filters and meet twins', slow, async (t) => {
  const { ann, db, notes, commands } = await serveMonitored(t, mongo, () => ({ notes: everything }));
  await admin({ enableSharding: db.databaseName, primaryShard: SHARDS[0] });
  await shard(db, 'notes', { place: 1 });
  await move(db, 'notes', { place: 1 }, SHARDS[1]);
  await notes.insertMany(range(300, (_id) => ({ _id, place: _id % 2, n: 0 })));
  const set = (id, $set, filter = {}) => ({ id, update: { $set }, filter });
  await ann.judge([{ skip: true }]);
  commands.length = 0;
  const updates = range(300, (id) => set(id, id % 100 ? { n: 1 } : { place: 1 }));
  assert.deepEqual(new Set(await ann.codes(together(updates))), new Set([0]));
  assert.ok(commands.length < 50, `${commands.length} round trips`);
  assert.deepEqual([await notes.countDocuments({ place: 1 }), await notes.countDocuments({ n: 1 })], [153, 297]);

  const reasons = await ann.judge([
    set(1, { n: 1 }, { n: 0 }),
    set(2, { n: 2 }, { n: 0 }),
    { id: 3, delete: true, filter: { n: 0 } },
    { id: 3, insert: { _id: 3, place: 0 } },
    set(4, { n: 2 }, { n: { $size: 'x' } }),
  ]);
  assert.deepEqual(
    reasons.map((reason) => reason?.code),
    [undefined, 112, 112, 11000, 2],
  );
  assert.doesNotMatch(reasons[4].message, /\$and/);
  assert.equal(await notes.countDocuments(), 300);
});
