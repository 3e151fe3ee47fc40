// shop.ts is written for the official driver. With only its import changed, it must compile, run and agree on satcheldb.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { EJSON } from 'bson';
import { transform } from 'esbuild';
import { MongoClient } from 'mongodb';
import { assertCompiles, freshDb } from '../node/support.mjs';
import { needsMongod, startMongod } from '../support/mongod.mjs';

/** What shop.ts gives when it imports `library`, with each value's BSON type spelt out. */
async function tradeOn(library, db) {
  const source = readFileSync(new URL('shop.ts', import.meta.url), 'utf8');
  const changed = source.replace("from 'mongodb'", `from '${import.meta.resolve(library)}'`);
  const { code } = await transform(changed, { loader: 'ts', target: 'node26' });
  const { tradeForADay } = await import(`data:text/javascript,${encodeURIComponent(code)}`);
  return EJSON.serialize(await tradeForADay(db), { relaxed: false });
}

/** Transactions and change streams need a replica set. */
async function serverDb(t) {
  const server = await startMongod(['--replSet', 'rs']);
  const client = new MongoClient(server.uri);
  t.after(() => client.close().finally(() => server.stop()));
  const admin = client.db('admin');
  await admin.command({ replSetInitiate: { _id: 'rs', members: [{ _id: 0, host: server.host }] } });
  while (!(await admin.command({ hello: 1 })).isWritablePrimary) await sleep(100);
  return client.db('shop');
}

test("the module and idioms.ts compile with the driver's types", () => assertCompiles('tests/driver'));

test("the module and idioms.ts compile with satcheldb's types", () =>
  assertCompiles('tests/driver/tsconfig.satcheldb.json'));

test('the module runs on satcheldb', async (t) => {
  const seen = await tradeOn('satcheldb', freshDb(t));
  assert.equal(seen['order 1'], 'kettle is sold out, with 2 orders');
  assert.deepEqual(EJSON.deserialize(seen.report), [{ _id: 'kettle', revenue: 55.5 }, false]);
});

test('every step gives what it gives on the driver and a real server', needsMongod, async (t) => {
  assert.deepEqual(await tradeOn('satcheldb', freshDb(t)), await tradeOn('mongodb', await serverDb(t)));
});

test("a cursor's count stays in the cursor's transaction", async (t) => {
  const db = freshDb(t);
  const session = db.startSession();
  session.startTransaction();
  await db.collection('c').insertOne({}, { session });
  assert.equal(await db.collection('c').find({}, { session }).count(), 1);
});
