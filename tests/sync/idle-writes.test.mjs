// Writes that change no byte, or that the server would change, beside sync.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Timestamp } from 'satcheldb';
import { startReplicaSet } from '../support/deployments.mjs';
import { converge, deployment, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);

test('an identical replacement is not sent, and a filled-in Timestamp arrives as it is', slow, async (t) => {
  const db = mongo.freshDb();
  const onServer = db.collection('notes');
  await onServer.insertOne({ _id: 1, n: 1 });
  const device = (await serveSync(t, db, () => ({ notes: everything }))).device(['notes']);
  await device.reaches('idle');
  const notes = device.collection('notes');

  device.goOffline();
  await onServer.updateOne({ _id: 1 }, { $set: { n: 2 } });
  assert.equal((await notes.replaceOne({ _id: 1 }, { n: 1 })).modifiedCount, 1);
  await notes.insertOne({ _id: 2, at: new Timestamp({ t: 0, i: 0 }) });
  await notes.updateOne({ _id: 2 }, { $set: { n: 3 } }, { arrayFilters: null });
  const stamped = await notes.findOne({ _id: 2 });
  device.goOnline();

  await converge(db, [device], ['notes']);
  assert.deepEqual(await device.link.rejected(), []);
  assert.deepEqual(await notes.find().sort('_id').toArray(), [{ _id: 1, n: 2 }, stamped]);
});
