import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startReplicaSet } from '../support/deployments.mjs';
import { chaos } from './chaos.mjs';
import { deployment, eventually, slow } from './support.mjs';

const mongo = deployment(() => startReplicaSet({ members: 3 }));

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
