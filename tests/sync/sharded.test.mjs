import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GridFSBucket, Long } from 'satcheldb';
import { SHARDS, startCluster } from '../support/deployments.mjs';
import { chaos } from './chaos.mjs';
import { COLLECTIONS } from './edits.mjs';
import { converge, deployment, eventually, serveSync, slow } from './support.mjs';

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
