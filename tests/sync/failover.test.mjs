import assert from 'node:assert/strict';
import { test } from 'node:test';
import { MongoClient } from 'mongodb';
import { startReplicaSet } from '../support/deployments.mjs';
import { chaos } from './chaos.mjs';
import { converge, deployment, eventually, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(() => startReplicaSet({ members: 3 }));

/** Has the primary fail, and checks that changes flow both ways once there is another. */
async function goesOnAfter(t, fail) {
  // With these, the driver by itself would wait for the old primary for longer than the test does.
  const patient = new MongoClient(mongo.uri, { serverSelectionTimeoutMS: 3_600_000, connectTimeoutMS: 0 });
  const db = patient.db(mongo.freshDb().databaseName);
  const site = await serveSync(t, db, () => ({ notes: everything }), { expectsFaults: true });
  const device = site.device(['notes']);
  await device.reaches('idle');
  const { primary } = await db.command({ hello: 1 });
  const observer = new MongoClient(mongo.uri, { writeConcern: { w: 'majority' }, heartbeatFrequencyMS: 500 });
  await observer.connect();
  const elected = new Promise((resolve) =>
    observer.on('serverDescriptionChanged', ({ address, newDescription }) => {
      if (address !== primary && newDescription.isWritable) resolve();
    }),
  );
  const recover = await fail(mongo.servers.find(({ host }) => host === primary));
  try {
    await device.collection('notes').insertOne({ _id: 'device' });
    await elected;
    const server = observer.db(db.databaseName);
    await server.collection('notes').insertOne({ _id: 'server' });
    await eventually(() => assert.equal(device.link.status.pending, 0));
    await converge(server, [device], ['notes']);
    assert.equal(await device.collection('notes').countDocuments(), 2);
  } finally {
    await recover();
    t.after(() => Promise.all([patient.close(), observer.close()]));
  }
}

test('changes flow again once a killed primary is replaced', slow, (t) =>
  goesOnAfter(t, async (server) => {
    await server.stop({ keep: true });
    return () => server.restart();
  }),
);

test('changes flow again once a silent primary is replaced', slow, (t) =>
  goesOnAfter(t, ({ pid }) => {
    process.kill(pid, 'SIGSTOP');
    return () => process.kill(pid, 'SIGCONT');
  }),
);

test('clients converge when the primary of three is killed', slow, (t) => {
  const db = mongo.freshDb();
  const primary = async () => (await db.command({ hello: 1 })).primary;
  const pushed = async () =>
    (await db.collection('satchel.clients').find().toArray()).reduce((sum, { seq }) => sum + seq, 0);
  const pushesPass = (count) => eventually(async () => assert.ok((await pushed()) > count));
  const disturb = async () => {
    await pushesPass(30);
    const killed = await primary();
    await mongo.servers.find(({ host }) => host === killed).stop();
    await eventually(async () => assert.notEqual((await primary()) ?? killed, killed));
    await pushesPass((await eventually(pushed)) + 30);
  };
  return chaos(t, db, { disturb, expectsFaults: true });
});
