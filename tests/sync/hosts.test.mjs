// What the handler needs of the driver, of MongoDB and of `authorize`, and what it says when something is lacking.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { MongoClient, GridFSBucket as ServerBucket } from 'mongodb';
import { GridFSBucket } from 'satcheldb';
import { createSyncHandler } from 'satcheldb/server';
import { scratchFolder } from '../node/support.mjs';
import { startReplicaSet } from '../support/deployments.mjs';
import { pullNotes } from './pulls.mjs';
import { post } from './requests.mjs';
import { converge, deployment, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);
const grants = () => ({ notes: everything, 'fs.files': everything });

test('a user with only readWrite starts on an empty database', slow, async (t) => {
  const keyFile = join(scratchFolder(t), 'key');
  writeFileSync(keyFile, randomBytes(32).toString('hex'), { mode: 0o400 });
  const set = await startReplicaSet({ args: ['--keyFile', keyFile] });
  const password = randomBytes(8).toString('hex');
  const clients = ['root', 'app'].map((username) => new MongoClient(set.uri, { auth: { username, password } }));
  const [root, app, anonymous] = [...clients, new MongoClient(set.uri)];
  await anonymous.db('admin').command({ createUser: 'root', pwd: password, roles: ['root'] });
  await root.db('admin').command({ createUser: 'app', pwd: password, roles: [{ role: 'readWrite', db: 'app' }] });
  t.after(async () => {
    await Promise.all([root, app, anonymous].map((client) => client.close()));
    await set.stop();
  });
  const db = app.db('app');
  await assert.rejects(anonymous.db('app').collection('notes').findOne(), /requires authentication/);

  await t.test('it syncs documents and files', async (t) => {
    const own = { read: { owner: 'ann' }, write: { owner: 'ann' } };
    const site = await serveSync(t, db, () => ({ ...grants(), notes: own }), { migrations: {} });
    const [a, b] = [1, 2].map(() => site.device(['notes', 'fs.files']));
    await a.collection('notes').insertMany([1, 2].map((_id) => ({ _id, owner: 'ann', n: 0 })));
    const id = await new GridFSBucket(a.db).upload('a', 'contents');
    await a.link.flush();
    await converge(db, [a, b], ['notes', 'fs.files', 'fs.chunks']);
    await b.collection('notes').updateOne({ _id: 1, n: 0 }, { $inc: { n: 1 } });
    await b.collection('notes').deleteOne({ _id: 2 });
    await b.link.flush();
    await converge(db, [a, b], ['notes']);
    assert.equal(String(await buffer(new ServerBucket(db).openDownloadStream(id))), 'contents');
  });

  await t.test('it migrates', async (t) => {
    const migrations = { 1: (tx) => tx.collection('notes').updateMany({}, { $inc: { n: 10 } }) };
    const site = await serveSync(t, db, grants, { migrations });
    assert.equal((await pullNotes(site, { schemaVersion: 1 })).sections[0].docs[0].n, 11);
  });

  await t.test('it syncs the collections that a migration has made', async (t) => {
    const seed = async (tx) => {
      await tx.dropCollection('a');
      await tx.collection('a').insertOne({ _id: 1 });
      await tx.collection('b').updateOne({ _id: 1 }, { $set: { n: 1 } }, { upsert: true });
      await tx.command({ insert: 'c', documents: [{ _id: 1 }] });
      await tx.collection('local').updateMany({}, { $set: { n: 1 } });
    };
    const site = await serveSync(t, db, () => ({ a: everything, b: everything, c: everything }), {
      migrations: { 2: seed },
    });
    const { sections } = await post(site, 'ann', { op: 'pull', collections: ['a', 'b', 'c'], schemaVersion: 2 });
    assert.deepEqual(
      sections.map(({ docs }) => docs.length),
      [1, 1, 1],
    );
    assert.deepEqual(await db.listCollections({ name: 'local' }).toArray(), []);
  });

  await t.test('it is told what an existing collection lacks', async (t) => {
    await db.collection('old').insertOne({});
    const site = await serveSync(t, db, () => ({ old: everything }), { expectsFaults: true });
    assert.equal((await post(site, 'ann', { op: 'pull', collections: ['old'] })).status, 503);
    assert.match(site.faults[0].message, /'old' cannot be synced without changeStreamPreAndPostImages/);
  });
});

test('the strict Stable API is refused when the handler is made, and the lenient one works', slow, async (t) => {
  const [strict, lenient] = [true, false].map(
    (strict) => new MongoClient(mongo.uri, { serverApi: { version: '1', strict, deprecationErrors: true } }),
  );
  assert.throws(() => createSyncHandler({ db: strict.db('a'), authorize() {} }), /serverApi: \{ strict: true \}/);
  const device = (await serveSync(t, lenient.db('lenient'), grants)).device(['notes']);
  t.after(() => Promise.all([strict.close(), lenient.close()]));
  await device.collection('notes').insertOne({});
  await device.link.flush();
});

test('a driver that is too old, or has another bson, is refused when the handler is made', () => {
  const withDriver = (major) => {
    const session = { id: { id: { [Symbol.for('@@mdb.bson.version')]: major } }, endSession() {} };
    const db = { runCursorCommand() {}, client: { startSession: () => session } };
    return () => createSyncHandler({ db, authorize() {} });
  };
  assert.throws(withDriver(6), /needs version 7.10 or later of the 'mongodb' driver, not 6/);
  assert.throws(withDriver(99), /install bson@99/);
});

test('MongoDB before 8.0 is refused, and nothing is written to it', slow, async (t) => {
  const db = mongo.freshDb();
  const command = db.command.bind(db);
  db.command = async (...args) => ({ ...(await command(...args)), maxWireVersion: 21 });
  for (const migrations of [undefined, {}]) {
    const site = await serveSync(t, db, grants, { migrations, expectsFaults: true });
    assert.equal((await pullNotes(site)).status, 503);
    assert.match(site.faults[0].message, /needs MongoDB 8.0 or later/);
  }
  assert.deepEqual(await db.listCollections().toArray(), []);
});

test("a bucket's chunks get their unique index, even if the collection was there", slow, async (t) => {
  for (const prepare of [
    (chunks) => chunks.insertOne({ files_id: 0, n: 0 }),
    (chunks) => chunks.createIndex({ files_id: 1, n: 1 }),
    (chunks) => chunks.createIndex({ files_id: 1, n: 1 }, { unique: true, name: 'own' }),
  ]) {
    const db = mongo.freshDb();
    const chunks = db.collection('fs.chunks');
    await prepare(chunks);
    assert.equal(
      (await post(await serveSync(t, db, grants), 'ann', { op: 'pull', collections: ['fs.files'] })).status,
      200,
    );
    await assert.rejects(chunks.insertMany([1, 2].map((_id) => ({ _id, files_id: 1, n: 0 }))), { code: 11000 });
  }
});

test('a grant with an unknown key, or a rule that is no object, is refused by name', slow, async (t) => {
  let grant;
  const site = await serveSync(t, mongo.freshDb(), undefined, { authorize: () => grant, expectsFaults: true });
  const withRule = (other) => ({ user: 'ann', collections: { notes: everything, other } });
  for (const [wrong, message] of [
    [{ ...withRule(everything), readOnly: true }, /unknown key 'readOnly' in a grant/],
    [{ user: 'ann', collection: {} }, /unknown key 'collection' in a grant/],
    [{ user: 'ann', collections: null }, /must give null, or \{ user, collections \}/],
    [{ user: 'ann', collections: ['notes'] }, /must give null/],
    [withRule({ read: {}, wirte: {} }), /unknown key 'wirte' in the rule for 'other'/],
    ...[true, null, 'read', [], new Map(), Promise.resolve({})].map((rule) => [withRule(rule), /rule for 'other'/]),
  ]) {
    grant = wrong;
    assert.equal((await pullNotes(site)).status, 503);
    assert.match(site.faults.pop().message, message);
  }
  grant = withRule(undefined);
  assert.equal((await pullNotes(site)).status, 200);
});

test('a capped collection, a view and a time series are refused by name', slow, async (t) => {
  for (const [options, message] of [
    [{ capped: true, size: 1e5 }, /'notes' cannot be synced: it is capped/],
    [{ viewOn: 'other', pipeline: [] }, /'notes' cannot be synced: it is a view/],
    [{ timeseries: { timeField: 'at' } }, /'notes' cannot be synced: it is a timeseries/],
  ]) {
    const db = mongo.freshDb();
    await db.createCollection('notes', options);
    const site = await serveSync(t, db, grants, { expectsFaults: true });
    assert.equal((await pullNotes(site)).status, 503);
    assert.match(site.faults[0].message, message);
  }
});

test("one user's unsyncable collection fails no other user's request", slow, async (t) => {
  const db = mongo.freshDb();
  await db.createCollection('odd', { collation: { locale: 'en' } });
  const site = await serveSync(t, db, (user) => ({ [user]: everything }), { expectsFaults: true });
  const pull = async (user) => (await post(site, user, { op: 'pull', collections: [user] })).status;
  // The feed has the collection of some, and must be opened again for the others.
  for (const user of ['ann', 'ann', 'ann', 'bob', 'bob', 'cy']) {
    assert.deepEqual(await Promise.all([pull('odd'), pull(user)]), [503, 200]);
  }
});
