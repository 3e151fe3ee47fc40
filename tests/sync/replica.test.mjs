// What an app sees of sync, against a replica set of one member.

import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { GridFSBucket as ServerBucket } from 'mongodb';
import { Binary, Decimal128, Double, deleteDatabase, GridFSBucket, Long, ObjectId, open } from 'satcheldb';
import { sync, unsync } from 'satcheldb/sync';
import { scratchFolder } from '../node/support.mjs';
import { startReplicaSet } from '../support/deployments.mjs';
import { chaos } from './chaos.mjs';
import { contents, converge, deployment, eventually, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);
const NAMES = ['notes', 'other', 'fs.files'];
const bytesOf = (size, seed = 1) =>
  Buffer.from(Uint8Array.from({ length: size }, (_, i) => Math.imul(i + seed, 0x9e3779b1) >>> 24));
const read = async (device, id) => Buffer.from(await (await new GridFSBucket(device.db).download(id)).arrayBuffer());

/** A server with `notes`, and two devices that have them. */
async function setUp(t, notes = [], options = undefined) {
  const db = mongo.freshDb();
  if (notes.length > 0) await db.collection('notes').insertMany(notes);
  const site = await serveSync(t, db, () => Object.fromEntries(NAMES.map((name) => [name, everything])), options);
  const [a, b] = [site.device(NAMES), site.device(NAMES)];
  await Promise.all([a.reaches('idle'), b.reaches('idle')]);
  return { db, site, a, b, notes: db.collection('notes'), same: (names = ['notes']) => converge(db, [a, b], names) };
}

test('types and the order of fields survive in both directions', slow, async (t) => {
  const odd = (_id) =>
    new Map([
      ['_id', _id],
      ['b', new Double(1)],
      ['2', Long.fromInt(1)],
      ['__proto__', { $ref: 'x', $id: 1 }],
      ['d', Decimal128.fromString('1.50')],
      ['r', /a/i],
      ['bin', new Binary(Buffer.of(1), 128)],
    ]);
  const { db, a, same } = await setUp(t, [odd(1)]);
  await a.collection('notes').insertOne(
    odd(
      new Map([
        ['9', 1],
        ['1', new Double(2)],
      ]),
    ),
  );
  const written = await contents(a.db, 'notes');
  await a.link.flush();
  assert.deepEqual(await contents(db, 'notes'), written);
  await same();
  await a.collection('notes').deleteMany({});
  await a.link.flush();
  await same();
});

test('operators from two offline devices merge', slow, async (t) => {
  const { a, b, notes, same } = await setUp(t, [
    {
      _id: 1,
      n: 0,
      tags: [],
      items: [
        { sku: 'tea', qty: 1 },
        { sku: 'pot', qty: 1 },
      ],
    },
  ]);
  for (const [device, name] of [
    [a, 'a'],
    [b, 'b'],
  ]) {
    device.goOffline();
    await device
      .collection('notes')
      .updateOne({ _id: 1 }, { $inc: { n: 1 }, $push: { tags: name }, $set: { [name]: true } });
    await device.collection('notes').updateOne({ _id: 'views' }, { $inc: { n: 1 } }, { upsert: true });
  }
  await a.collection('notes').updateOne({ _id: 1 }, { $pull: { items: { sku: 'tea' } } });
  await b.collection('notes').updateOne({ b: true, 'items.sku': 'pot' }, { $inc: { 'items.$.qty': 1 } });
  await b.collection('notes').updateOne({ tags: 'b' }, { $set: { 'tags.$': 'bee' } });
  await b
    .collection('notes')
    .updateOne(
      { _id: 1 },
      { $inc: { 'items.$[it].qty': 10 }, $currentDate: { at: true } },
      { arrayFilters: [{ 'it.sku': 'pot' }] },
    );
  const { at } = await b.collection('notes').findOne({ _id: 1 });
  await b.reaches('offline');
  await eventually(() => assert.equal(b.link.status.pending, 5));
  assert.deepEqual([await a.settle(), await b.settle()], [[], []]);
  assert.deepEqual(await notes.find().toArray(), [
    { _id: 1, n: 2, tags: ['a', 'bee'], items: [{ sku: 'pot', qty: 12 }], a: true, b: true, at },
    { _id: 'views', n: 2 },
  ]);
  await same();
});

test('pending writes are rebased on what is pulled', slow, async (t) => {
  const { site, notes } = await setUp(t, [{ _id: 1, n: 0 }]);
  let canPush = false;
  const through = (url, init) =>
    canPush || !Buffer.from(init.body).includes('push') ? fetch(url, init) : Promise.reject(new TypeError('down'));
  const device = site.device(['notes'], { through });
  await device.link.firstSync;
  await device.collection('notes').updateOne({ _id: 1 }, { $inc: { n: 1 } });
  await notes.updateOne({ _id: 1 }, { $inc: { n: 10 } });
  await eventually(async () => assert.deepEqual(await device.collection('notes').findOne(), { _id: 1, n: 11 }));
  const seen = new Set();
  device
    .collection('notes')
    .find()
    .subscribe(([{ n }]) => seen.add(n));
  canPush = true;
  await device.settle();
  assert.deepEqual([[...seen], await notes.findOne()], [[11], { _id: 1, n: 11 }]);
});

test('rejected writes are undone and kept, and those around them arrive', slow, async (t) => {
  const { db, a, notes, same } = await setUp(
    t,
    [1, 2, 3, 4].map((_id) => ({ _id, n: 0, slug: _id })),
  );
  await notes.createIndex({ slug: 1 }, { unique: true });
  await db.command({ collMod: 'notes', validator: { n: { $not: { $lt: 0 } } } });
  a.goOffline();
  const local = a.collection('notes');
  await local.updateOne({ _id: 1 }, { $inc: { n: 1 } });
  await local.replaceOne({ _id: 2 }, { slug: 2, text: 'mine' });
  await local.updateOne({ _id: 3 }, { $inc: { n: 1 } });
  await local.insertOne({ _id: 5, slug: 5 });
  await local.insertOne({ _id: 6, slug: 2 });
  await a.db.transaction(async (tx) => {
    await tx.collection('other').insertOne({ _id: 'half' });
    await tx.collection('notes').deleteOne({ _id: 5 });
    await tx.collection('notes').updateOne({ _id: 4 }, { $inc: { n: -1 } });
  });
  await local.updateOne({ _id: 4 }, [{ $set: { n: 7 } }]);
  await local.updateOne({ _id: 4 }, { $set: { last: true } });
  await notes.deleteOne({ _id: 1 });
  await notes.updateOne({ _id: 2 }, { $set: { text: 'theirs' } });
  await notes.updateOne({ _id: 3 }, { $set: { n: 'text' } });

  const flushed = a.link.flush();
  a.goOnline();
  await assert.rejects(flushed, (error) => error.name === 'SyncRejectedError' && error.rejected.length === 6);
  const rejected = await a.link.rejected();
  assert.deepEqual(Object.fromEntries(rejected.map(({ documentId, code }) => [documentId, code])), {
    1: 47,
    3: 14,
    4: 121,
    5: 121,
    6: 11000,
    half: 121,
  });
  const { write, document } = rejected.find(({ documentId }) => documentId === 4);
  assert.deepEqual([write, document], [{ update: { $inc: { n: -1 } } }, { _id: 4, n: 7, slug: 4 }]);
  await same(['notes', 'other']);
  assert.deepEqual(await notes.find({ _id: { $gt: 3 } }).toArray(), [
    { _id: 4, n: 0, slug: 4, last: true },
    { _id: 5, slug: 5 },
  ]);
  await a.link.dismiss([rejected[0].id]);
  await eventually(() => assert.equal(a.link.status.rejected, 5));
  await a.link.dismiss();
  assert.deepEqual(await a.link.rejected(), []);
});

test('documents and files from before sync are uploaded', slow, async (t) => {
  const { db, site, notes, b } = await setUp(t, [
    { _id: 'same', n: 1 },
    { _id: 'differs', n: 1 },
  ]);
  const device = site.device(NAMES, { starts: false });
  await device
    .collection('notes')
    .insertMany([
      { _id: 'same', n: 1 },
      { _id: 'differs', n: 2 },
      ...Array.from({ length: 2500 }, (_, _id) => ({ _id })),
    ]);
  const id = await new GridFSBucket(device.db).upload('old', bytesOf(600_000));
  await device.start();
  assert.deepEqual(
    (await device.settle()).map(({ write }) => write),
    [{ insert: { _id: 'differs', n: 2 } }],
  );
  assert.equal(await notes.countDocuments(), 2502);
  await converge(db, [device, b], ['notes', 'fs.files', 'fs.chunks']);
  assert.deepEqual(await read(b, id), bytesOf(600_000));
});

test('expiry and eviction stay on the device', slow, async (t) => {
  const { db, site } = await setUp(t);
  const collections = {
    notes: { indexes: [{ key: { until: 1 }, expireAfterSeconds: 0 }] },
    other: { capped: true, size: 1e6, max: 2 },
  };
  const device = site.device(NAMES, { db: open('brief', { storage: 'memory', collections }) });
  await device.collection('notes').insertOne({ _id: 1, until: new Date(Date.now() + 50) });
  await device.collection('other').insertMany([1, 2, 3, 4].map((_id) => ({ _id })));
  await eventually(async () => assert.equal(await device.collection('notes').countDocuments(), 0));
  await device.collection('notes').insertOne({ _id: 2 });
  await device.link.flush();
  assert.deepEqual(
    [await db.collection('notes').countDocuments(), await db.collection('other').countDocuments()],
    [2, 4],
  );
});

test('local indexes cannot block a pull', slow, async (t) => {
  const { db, a, notes } = await setUp(t, [
    { _id: 1, slug: 'x' },
    { _id: 2, slug: 'y' },
  ]);
  await a.collection('notes').createIndexes([{ key: { slug: 1 }, unique: true }, { key: { p: 1, q: 1 } }]);
  a.goOffline();
  await notes.bulkWrite(
    [
      [1, 'y'],
      [2, 'x'],
    ].map(([_id, slug]) => ({ updateOne: { filter: { _id }, update: { $set: { slug } } } })),
  );
  await notes.insertMany([
    { _id: 3, slug: 'z', p: [1], q: [2] },
    { _id: 4, slug: 'w' },
  ]);
  a.goOnline();
  await converge(db, [a], ['notes']);
  assert.deepEqual(await a.link.rejected(), []);
  assert.equal((await a.db.command({ validate: 'notes' })).valid, true);
});

test('files sync in both directions, and appear only when whole', slow, async (t) => {
  const { db, a, b, same } = await setUp(t);
  const [server, local] = [new ServerBucket(db), new GridFSBucket(a.db)];
  const both = () => same(['fs.files', 'fs.chunks']);
  const checks = [];
  b.db
    .live(async (live) =>
      Promise.all(
        (await live.collection('fs.files').find().toArray()).map(({ _id }) => new GridFSBucket(live).download(_id)),
      ),
    )
    .subscribe(
      () => {},
      (error) => checks.push(error),
    );
  const big = await local.upload('big', bytesOf(5_000_000));
  const empty = await local.upload('empty', '');
  await a.link.flush();
  assert.deepEqual(await buffer(server.openDownloadStream(big)), bytesOf(5_000_000));
  assert.ok(Buffer.concat(a.received).length < 100_000, 'the uploader did not download its own file');
  await both();

  const before = Buffer.concat(b.received).length;
  await local.rename(big, 'renamed');
  await a.link.flush();
  await eventually(async () =>
    assert.equal((await b.collection('fs.files').findOne({ _id: big })).filename, 'renamed'),
  );
  assert.ok(Buffer.concat(b.received).length - before < 100_000, 'a rename brings no contents');

  b.goOffline();
  await server.delete(big);
  await new Promise((resolve) => server.openUploadStreamWithId(big, 'again').end(bytesOf(300_000, 2), resolve));
  await a.db.transaction((tx) => new GridFSBucket(tx).delete(empty));
  const stream = local.openUploadStream('abandoned').getWriter();
  await stream.write(bytesOf(9_000_000));
  await stream.abort();
  assert.deepEqual(await a.settle(), []);
  b.goOnline();
  await both();
  assert.deepEqual([await read(a, big), await read(b, big)], [bytesOf(300_000, 2), bytesOf(300_000, 2)]);
  await local.delete(big);
  await a.link.flush();
  await both();
  assert.deepEqual(
    [
      await db.collection('fs.chunks').countDocuments(),
      await db.collection('satchel.uploads').countDocuments(),
      checks,
    ],
    [0, 0, []],
  );
});

test('the first sync reports progress, resumes, and takes ids of every type', slow, async (t) => {
  const ids = Array.from({ length: 3000 }, (_, i) => [i, `s${i}`, new ObjectId(), { i }, new Date(i)][i % 5]);
  const db = mongo.freshDb();
  await db.collection('notes').insertMany(ids.map((_id) => ({ _id, text: 'x'.repeat(2000) })));
  const site = await serveSync(t, db, () => ({ notes: everything }));
  let allowed = 2;
  const device = site.device(['notes', 'secret'], {
    through: (url, init) => (allowed-- > 0 ? fetch(url, init) : Promise.reject(new TypeError('down'))),
  });
  await device.reaches('offline');
  const { loaded, total } = device.link.status.progress;
  assert.deepEqual(
    [total, await device.collection('notes').countDocuments(), device.link.status.denied],
    [3000, loaded, ['secret']],
  );
  assert.ok(loaded > 0 && loaded < total);
  await device.link.stop();
  await assert.rejects(device.link.firstSync, /stopped/);
  await site.restart();
  await db.collection('notes').deleteOne({ _id: 0 });
  allowed = Number.POSITIVE_INFINITY;
  await device.start();
  await converge(db, [device], ['notes']);
  assert.ok(Buffer.concat(device.received).length < 3000 * 2100, 'nothing came twice');
});

test('documents near the size limit sync', slow, async (t) => {
  const { a, notes, b } = await setUp(t);
  await a.collection('notes').insertOne({ _id: 1, text: 'a'.repeat(15e6) });
  await a.collection('notes').replaceOne({ _id: 1 }, { text: 'b'.repeat(15e6) });
  await a.link.flush();
  await eventually(async () => assert.equal(await b.collection('notes').countDocuments({ text: /^b/ }), 1));
  await notes.deleteOne({ _id: 1 });
  await eventually(async () => assert.equal(await b.collection('notes').countDocuments(), 0));
  const many = Array.from({ length: 5001 }, () => ({}));
  await assert.rejects(
    a.db.transaction((tx) => tx.collection('notes').insertMany(many)),
    /5,000 synced writes/,
  );
  await a.db.transaction((tx) => tx.collection('other').insertMany(many.slice(1)));
  assert.deepEqual(await a.settle(), []);
});

test('an expired token is refreshed, and a refused one shows', slow, async (t) => {
  const db = mongo.freshDb();
  let [valid, token, fresh] = ['one', 'one', 'one'];
  const authorize = (request) =>
    request.headers.get('authorization') === valid ? { user: 'ann', collections: { notes: everything } } : null;
  const site = await serveSync(t, db, undefined, { authorize });
  const headers = async ({ refresh }) => {
    if (refresh) token = fresh;
    return { authorization: token };
  };
  const device = site.device(['notes'], { headers });
  const states = new Set();
  device.link.subscribe(({ state }) => states.add(state));
  await device.reaches('idle');
  valid = fresh = 'two';
  await device.collection('notes').insertOne({ _id: 1 });
  await device.link.flush();
  assert.deepEqual([...states], ['syncing', 'idle']);
  valid = 'three';
  await device.collection('notes').insertOne({ _id: 2 });
  await device.reaches('unauthorized');
  fresh = 'three';
  await device.link.flush();
  await device.reaches('idle');
});

test('unsent writes outlive the process, and guard their database', slow, async (t) => {
  const { site, notes } = await setUp(t, [{ _id: 1, n: 0 }]);
  const place = { path: join(scratchFolder(t), 'kept') };
  const first = site.device(['notes'], { db: open('kept', place) });
  await first.link.firstSync;
  await first.db.close();
  assert.equal(first.link.status.state, 'stopped');

  const unsynced = open('kept', place);
  await unsynced.collection('notes').updateOne({ _id: 1 }, { $inc: { n: 1 } });
  for (const refused of [
    unsynced.dropCollection('notes'),
    unsynced.dropDatabase(),
    unsynced.renameCollection('notes', 'x'),
  ]) {
    await assert.rejects(refused, /'notes' is synced/);
  }
  await assert.rejects(unsync(unsynced, ['notes']), /unsent/);
  await unsynced.close();
  await assert.rejects(deleteDatabase('kept', place), /has not sent/);

  const second = site.device(['notes'], { db: open('kept', place) });
  await second.link.flush();
  assert.deepEqual(await notes.findOne(), { _id: 1, n: 1 });
  await unsync(second.db, ['notes']);
  await second.db.dropCollection('notes');
  await second.link.stop();
  await sync(second.db, second.options).stop();
  await second.collection('notes').insertOne({ _id: 2 });
  await second.db.close();
  await deleteDatabase('kept', { ...place, force: true });
});

test('sync starts again by itself when its storage is cleared', slow, async (t) => {
  const { db, site, notes } = await setUp(t, [{ _id: 1 }]);
  const place = { path: join(scratchFolder(t), 'cleared') };
  const device = site.device(['notes'], { db: open('cleared', place) });
  await device.collection('notes').insertOne({ _id: 2 });
  await device.link.flush();
  await deleteDatabase('cleared', place);
  await device.collection('notes').insertOne({ _id: 3 });
  await eventually(async () => assert.equal(await notes.countDocuments(), 3), 30_000);
  await converge(db, [device], ['notes']);
  await device.reaches('idle');
  await device.db.close();
});

test('a copy of a database loses no writes to its original', slow, async (t) => {
  const { db, site, notes } = await setUp(t, [{ _id: 1, n: 0 }]);
  const [path, copy] = ['original', 'copy'].map((name) => join(scratchFolder(t), name));
  const first = site.device(['notes'], { db: open('original', { path }) });
  await first.link.firstSync;
  await first.db.close();
  cpSync(path, copy, { recursive: true });
  const devices = [path, copy].map((path) => site.device(['notes'], { db: open('original', { path }), starts: false }));
  for (const device of devices) await device.collection('notes').updateOne({ _id: 1 }, { $inc: { n: 1 } });
  for (const device of devices) await device.start().then(() => device.link.flush());
  assert.deepEqual(await notes.findOne(), { _id: 1, n: 2 });
  await converge(db, devices, ['notes']);
});

test('a restored copy does not repeat the writes that its original has sent', slow, async (t) => {
  const { db, site, notes } = await setUp(
    t,
    [1, 2].map((_id) => ({ _id, list: [] })),
  );
  const [path, copy] = ['original', 'copy'].map((name) => join(scratchFolder(t), name));
  const first = site.device(['notes'], { db: open('original', { path }) });
  await first.link.firstSync.then(() => first.link.stop());
  await first.collection('notes').updateOne({ _id: 3 }, { $inc: { n: 1 } }, { upsert: true });
  await first.collection('notes').updateOne({ _id: 1 }, { $push: { list: 'both' } });
  await first.db.close();
  cpSync(path, copy, { recursive: true });
  const [original, restored] = [path, copy].map((path) =>
    site.device(['notes'], { db: open('original', { path }), starts: false }),
  );
  for (let _id = 10; _id < 15; _id++) await original.collection('notes').insertOne({ _id });
  await original.start().then(() => original.link.flush());
  for (const _id of [1, 2]) await restored.collection('notes').updateOne({ _id }, { $push: { list: 'copy' } });
  await restored.start();
  assert.deepEqual(
    (await restored.settle()).map(({ documentId }) => documentId),
    [3, 1],
  );
  assert.deepEqual(await notes.find({ _id: { $lt: 10 } }).toArray(), [
    { _id: 1, list: ['both', 'copy'] },
    { _id: 2, list: ['copy'] },
    { _id: 3, n: 1 },
  ]);
  await converge(db, [original, restored], ['notes']);
});

test('a restored copy learns of a rejection that its original has confirmed', slow, async (t) => {
  const { db, site } = await setUp(t);
  await db.command({ collMod: 'notes', validator: { isBad: null } });
  const [path, copy] = ['original', 'copy'].map((name) => join(scratchFolder(t), name));
  const first = site.device(['notes'], { db: open('original', { path }) });
  await first.link.firstSync.then(() => first.link.stop());
  const large = (_id) => ({ _id, text: 'x'.repeat(600_000) });
  await first.collection('notes').insertMany([{ _id: 1, isBad: true }, large(2), large(3)]);
  await first.db.close();
  cpSync(path, copy, { recursive: true });
  const through = async (url, init) => {
    // The second push waits until the rejection in the first has been confirmed, so the server forgets that.
    const hasSent = (await db.collection('notes').countDocuments()) > 0;
    if (hasSent && init.body.length > 600_000 && original.link.status.rejected === 0) throw new TypeError('down');
    return fetch(url, init);
  };
  const original = site.device(['notes'], { db: open('original', { path }), through });
  await original.settle();
  const restored = site.device(['notes'], { db: open('original', { path: copy }) });
  assert.ok((await restored.settle()).some(({ documentId, code }) => documentId === 1 && code === 121));
  await converge(db, [original, restored], ['notes']);
});

test('a collection that is added later, or dropped on the server, follows', slow, async (t) => {
  // A request that meets the drop half done fails, and is tried again.
  const { db, site, notes } = await setUp(t, [{ _id: 1 }], { expectsFaults: true });
  await db.collection('other').insertOne({ _id: 2 });
  const device = site.device(['notes']);
  await device.reaches('idle');
  const second = sync(device.db, { ...device.options, collections: ['other'] });
  await second.firstSync;
  assert.equal(await device.collection('other').countDocuments(), 1);
  await notes.drop();
  await converge(db, [device], ['notes', 'other']);
  await db.collection('other').rename('notes', { dropTarget: true });
  await converge(db, [device], ['notes', 'other']);
  await db.dropDatabase();
  await device.collection('notes').insertOne({ _id: 3 });
  await device.link.flush();
  await converge(db, [device], ['notes', 'other']);
});

test('a migration is applied once, and a tab with outdated code gives way', slow, async (t) => {
  const { db, site, notes } = await setUp(t, [{ _id: 1, price: 2 }]);
  await site.restart({ migrations: { 1() {} } });
  const old = ['m1', 'm2'].map((name) =>
    site.device(['notes'], { db: open(name, { storage: 'memory', migrations: { 1() {} } }) }),
  );
  await Promise.all(old.map((device) => device.reaches('idle')));
  const migrations = { 1() {}, 2: (tx) => tx.collection('notes').updateMany({}, { $mul: { price: 100 } }) };
  const updated = [];
  await site.restart({ migrations });
  for (const device of old) {
    device.goOffline();
    const migrated = await open(device.db.databaseName, { storage: 'memory', migrations }).ready();
    updated.push(site.device(['notes'], { db: migrated, starts: false }));
  }
  for (const device of updated) await device.start().then(() => device.reaches('idle'));
  assert.deepEqual(await notes.findOne(), { _id: 1, price: 200 });
  await converge(db, updated, ['notes']);
  old[0].goOnline();
  await old[0].reaches('stopped');
});

test('idle clients share one change stream', slow, async (t) => {
  const { db, site, notes } = await setUp(t);
  const devices = Array.from({ length: 20 }, () => site.device(['notes']));
  await Promise.all(devices.map((device) => device.reaches('idle')));
  await notes.insertOne({ _id: 1 });
  await converge(db, devices, ['notes']);
  const cursors = [
    { $currentOp: { idleCursors: true } },
    { $match: { 'cursor.tailable': true, ns: new RegExp(`^${db.databaseName}\\.`) } },
  ];
  await eventually(async () => assert.equal((await mongo.client.db('admin').aggregate(cursors).toArray()).length, 1));
});

test('three clients and the driver converge through lost requests and restarts', slow, (t) =>
  chaos(t, mongo.freshDb()),
);
