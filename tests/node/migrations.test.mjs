import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { deleteDatabase, GridFSBucket, open } from 'satcheldb';
import { connect, serve } from 'satcheldb/remote';
import { watchWasm } from '../browser/page/wasm.mjs';
import { numbered } from './support.mjs';

const wasm = watchWasm();

/** Opens handles on one database on disk. */
function shopFor(t) {
  const [path, handles] = [mkdtempSync(join(tmpdir(), 'satcheldb-migrations-')), []];
  t.after(async () => {
    await Promise.all(handles.map((db) => db.close()));
    rmSync(path, { recursive: true, force: true });
  });
  return Object.assign((options) => handles[handles.push(open('shop', { path, ...options })) - 1], { path });
}

const log = (number) => (tx) => tx.collection('log').insertOne({ number });
const logged = async (db) => (await db.collection('log').find().toArray()).map(({ number }) => number);
const versionOf = async (db) => (await db.command({ schemaVersion: 1 })).version;
const OUTDATED = { name: 'MongoSchemaVersionError' };

test('migrations run in the order of their numbers, once, however many handles start them', async (t) => {
  const shop = shopFor(t);
  let runs = 0;
  const migrations = { 20270104000000: log('late'), 10: log(10), 2: log(2), 3: () => runs++ };
  const handles = [1, 2, 3].map(() => shop({ migrations, writeConcern: { w: 0 } }));
  for (const numbers of await Promise.all(handles.map(logged))) assert.deepEqual(numbers, [2, 10, 'late']);
  await Promise.all(handles.map((db) => db.close()));
  const db = shop({ migrations });
  assert.deepEqual([await logged(db), await versionOf(db), runs], [[2, 10, 'late'], 20270104000000, 1]);
});

test('one that throws stores nothing, leaves older code working, and is tried again by the next call', async (t) => {
  const shop = shopFor(t);
  const old = await shop({ migrations: { 1: log(1) } }).ready();
  let bug = new Error('a bug');
  const second = async (tx) => {
    await log(2)(tx);
    await tx.createCollection('made');
    if (bug) throw bug;
  };
  const db = shop({ migrations: { 1: log(1), 2: second } });
  await assert.rejects(db.ready(), { message: "migration 2 of 'shop' failed: a bug", cause: bug });
  await log('old')(old);
  assert.deepEqual([await logged(old), await versionOf(old)], [[1, 'old'], 1]);
  bug = undefined;
  assert.deepEqual(await logged(db), [1, 'old', 2]);
});

test('older code is told, can read, and cannot write in any way', async (t) => {
  const shop = shopFor(t);
  const old = await shop({ migrations: { 1: log(1) } }).ready();
  const { port1, port2 } = new MessageChannel();
  serve(old, port1);
  t.after(() => port1.close());
  const remote = await connect(port2).ready();
  const told = [old, remote].map((db) => new Promise((resolve) => db.on('versionchange', resolve)));
  const session = old.startSession();
  session.startTransaction();
  await old.collection('log').insertOne({ number: 'straggler' }, { session });

  await shop({ migrations: { 2: log(2) } }).ready();
  for (const change of await Promise.all(told)) assert.deepEqual(change, { oldVersion: 1, newVersion: 2 });
  await assert.rejects(session.commitTransaction(), OUTDATED);
  for (const db of [old, remote]) {
    await assert.rejects(log('old')(db), OUTDATED);
    await assert.rejects(db.dropDatabase(), OUTDATED);
    await assert.rejects(db.collection('log').aggregate().out('copy').toArray(), OUTDATED);
    await assert.rejects(new GridFSBucket(db).upload('a', 'text'), OUTDATED);
    assert.deepEqual(await logged(db), [1, 2]);
  }
  await assert.rejects(shop({ migrations: { 1: log(1) } }).ready(), { ...OUTDATED, message: /version 2.* only 1/ });
  await assert.rejects(shop({ migrations: {} }).ready(), OUTDATED);
  await log('a tool')(shop());
});

test('no write of older code slips in behind a running migration', async (t) => {
  const shop = shopFor(t);
  const old = shop({ migrations: {} });
  await old.collection('c').insertMany(numbered(3));
  const first = async (tx) => {
    await tx.collection('c').updateMany({}, { $set: { migrated: true } });
    await assert.rejects(old.collection('c').insertOne({}), { ...OUTDATED, message: /is migrating/ });
  };
  const db = shop({ migrations: { 1: first } });
  assert.deepEqual(await db.collection('c').distinct('migrated'), [true]);
});

test('a migration may reshape collections and indexes before the declared ones are made', async (t) => {
  const shop = shopFor(t);
  const old = shop({ collections: { users: { indexes: [{ key: { email: 1 } }] } } });
  await old.collection('users').insertMany([{ email: 'a' }, { email: 'a' }]);
  await old.close();
  const first = async (tx) => {
    const people = await tx.renameCollection('users', 'people');
    await people.dropIndex('email_1');
    await people.deleteOne({ email: 'a' });
  };
  const collections = { people: { indexes: [{ key: { email: 1 }, unique: true }] } };
  const people = shop({ migrations: { 1: first }, collections }).collection('people');
  await assert.rejects(people.insertOne({ email: 'a' }), { code: 11000 });
  assert.equal(await people.countDocuments(), 1);
});

test('declared options that can change are brought up to date, and others are an error', async (t) => {
  const shop = shopFor(t);
  const declared = (max, field) => ({
    collections: {
      log: { capped: true, size: 1e6, max },
      c: { validator: { [field]: { $exists: true } }, collation: { locale: 'en', strength: 2 } },
    },
  });
  await shop(declared(2, 'a')).ready();
  for (const db of [shop(declared(3, 'b')), shop(declared(3, 'b'))]) {
    assert.equal(Number((await db.collection('log').options()).max), 3);
    await assert.rejects(db.collection('c').insertOne({ a: 1 }), { code: 121 });
  }
  await assert.rejects(shop({ collections: { c: { collation: { locale: 'en', strength: 1 } } } }).ready(), {
    code: 48,
  });
});

test('on a new install, changing what is absent does nothing', async (t) => {
  const first = async (tx) => {
    const people = await tx.renameCollection('users', 'people', { dropTarget: true });
    await Promise.all([people.dropIndex('email_1'), people.dropIndexes(), tx.dropCollection('old')]);
    await tx.command({ collMod: 'people', validator: { name: { $exists: true } } });
    assert.equal(await people.indexExists('email_1'), false);
    assert.equal(await people.isCapped(), false);
    await log(1)(tx);
    await tx.command({ collMod: 'log', index: { name: 'at_1', expireAfterSeconds: 5 }, validator: { number: 1 } });
  };
  const db = shopFor(t)({ migrations: { 1: first } });
  assert.deepEqual([await logged(db), await versionOf(db), (await db.collections()).length], [[1], 1, 1]);
  await assert.rejects(db.renameCollection('users', 'people'), { code: 26 });
  await assert.rejects(log(2)(db), { code: 121 });
});

test('on a new install, a migration gets the declared indexes that it needs', async (t) => {
  const collections = { people: { indexes: [{ key: { email: 1 }, unique: true }, { key: { name: 'text' } }] } };
  const migrations = {
    1: (tx) => tx.collection('users').insertOne({ email: 'a', name: 'Ada' }),
    2: (tx) =>
      tx
        .collection('users')
        .aggregate([{ $unset: '_id' }, { $merge: { into: 'people', on: 'email' } }])
        .toArray(),
    3: (tx) => tx.collection('people').updateMany({ $text: { $search: 'ada' } }, { $set: { found: true } }),
    // These would fail if the unique index, or an empty `labels`, had been left behind.
    4: (tx) => tx.collection('people').insertMany([{}, {}]),
    5: (tx) => tx.collection('people').deleteMany({ email: null }),
    6: (tx) => tx.renameCollection('users', 'labels'),
  };
  collections.labels = { indexes: [{ key: { name: 1 } }] };
  assert.equal(await shopFor(t)({ collections, migrations }).collection('people').countDocuments({ found: true }), 1);
});

test('a migration that runs with the declared indexes keeps the options that it gives an empty collection', async (t) => {
  const collections = { people: { indexes: [{ key: { name: 'text' } }] } };
  const migration = async (tx) => {
    await tx.command({ collMod: 'people', validator: { name: { $type: 'string' } } });
    await tx.collection('other').insertOne({ name: 'Ada' });
    await tx.collection('other').updateMany({ $text: { $search: 'ada' } }, { $set: { found: true } });
  };
  const db = shopFor(t)({ collections: { ...collections, other: collections.people }, migrations: { 1: migration } });
  await assert.rejects(db.collection('people').insertOne({ name: 1 }), { code: 121 });
});

test('a collection that a migration makes by writing to it has its declared cap and collation', async (t) => {
  const collections = { log: { capped: true, size: 1e6 }, names: { collation: { locale: 'en', strength: 1 } } };
  const migrations = { 1: log(1), 2: (tx) => tx.collection('names').createIndex({ name: 1 }, { unique: true }) };
  const db = shopFor(t)({ collections, migrations });
  assert.equal(await db.collection('log').isCapped(), true);
  await assert.rejects(db.collection('names').insertMany([{ name: 'e' }, { name: 'É' }]), { code: 11000 });
});

test('a migration of any size is stored whole or not at all, in little memory', async (t) => {
  const shop = shopFor(t);
  const c = shop({ cacheBytes: 8e6 }).collection('c');
  await c.insertMany(numbered(3000));
  const before = wasm.memory.buffer.byteLength;
  let bug = new Error('a bug');
  const first = async (tx) => {
    const change = { $set: { text: Array.from(Array(200).keys()).join().repeat(145) } };
    await tx.collection('c').updateMany({ _id: { $lt: 1500 } }, change);
    for await (const filter of tx.collection('c').find({ text: null }))
      await tx.collection('c').updateOne(filter, change);
    await tx.collection('c').aggregate().project({ _id: 1 }).out('copy').toArray();
    await new GridFSBucket(tx).upload('file', new Uint8Array(20e6).fill(7), { id: 1 });
    if (bug) throw bug;
  };
  const db = shop({ cacheBytes: 8e6, migrations: { 1: first } });
  const migrated = () => c.countDocuments({ text: { $exists: true } });
  await assert.rejects(db.ready(), /a bug/);
  assert.equal(await migrated(), 0);
  bug = undefined;
  assert.deepEqual([await db.collection('copy').countDocuments(), await migrated()], [3000, 3000]);
  assert.deepEqual([...(await (await new GridFSBucket(db).download(1, { start: 1e6, end: 1e6 + 1 })).bytes())], [7]);
  const growth = wasm.memory.buffer.byteLength - before;
  assert.ok(growth < 60e6, `${growth} more bytes for 300 MB of documents`);
});

test('a declared index whose definition has changed is rebuilt, or else left as it was', async (t) => {
  const shop = shopFor(t);
  const declared = (...indexes) => shop({ collections: { c: { indexes } } }).collection('c');
  const specs = async (c) => (await c.indexes()).slice(1).map(({ v, ...spec }) => spec);
  const c = declared({ key: { a: 1 } }, { key: { title: 'text' } });
  await c.insertMany([
    { a: 1, b: 0, body: 'tea' },
    { a: 2, b: 0 },
  ]);
  assert.equal((await declared({ key: { body: 'text' } }).search('tea')).length, 1);
  await c.dropIndex('body_text');
  for (const spec of [
    { key: { a: 1 }, name: 'a_1', unique: true },
    { key: { a: 1 }, name: 'a_1', expireAfterSeconds: 5 },
    { key: { a: 1 }, name: 'renamed', expireAfterSeconds: 5 },
    { key: { b: 1 }, name: 'renamed' },
  ]) {
    assert.deepEqual(await specs(declared(spec)), [spec]);
  }
  await assert.rejects(declared({ key: { b: 1 }, name: 'renamed', unique: true }).findOne(), { code: 11000 });
  assert.deepEqual(await specs(c), [{ key: { b: 1 }, name: 'renamed' }]);
});

test('after deleteDatabase, an open handle migrates and declares again', async (t) => {
  const shop = shopFor(t);
  const db = shop({ migrations: { 1: log(1) }, collections: { c: { capped: true, size: 4096 } } });
  await log('before')(db);
  await deleteDatabase('shop', { path: shop.path });
  await db.collection('c').insertOne({});
  assert.deepEqual([await logged(db), await db.collection('c').isCapped()], [[1], true]);
});

test('a migration that awaits the handle which waits for it fails, and says why', async (t) => {
  t.mock.timers.enable({ apis: ['setInterval'] });
  const ticking = () => {
    t.mock.timers.tick(1000);
    timer = setTimeout(ticking, 1);
  };
  let timer = setTimeout(ticking, 1);
  const db = open('stalled', { storage: 'memory', migrations: { 1: () => log(1)(db) } });
  await assert.rejects(db.ready(), /migration 1 .* the database's handle/);
  clearTimeout(timer);
  await db.close();
});

test('migrations are whole numbers with functions', () => {
  for (const migrations of [{ 0: log(0) }, { v1: log(1) }, { 1.5: log(1) }, { 1: 'text' }, [log(0)], new Map()]) {
    assert.throws(() => open('a', { storage: 'memory', migrations }), /migrations/);
  }
});
