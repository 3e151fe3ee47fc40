// The schema version on the server: its migrations, and the devices that it turns away.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { createSyncHandler } from 'satcheldb/server';
import { startReplicaSet } from '../support/deployments.mjs';
import { pullAll, pullNotes } from './pulls.mjs';
import { post, range } from './requests.mjs';
import { converge, deployment, eventually, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(() => startReplicaSet({ args: ['--setParameter', 'enableTestCommands=1'] }));
const grants = () => ({ notes: everything });
const toCents = (tx) => tx.collection('notes').updateMany({}, { $mul: { price: 100 } });

/** Pushes an insert as the device's first write. */
const pushNote = (site, note, header) =>
  post(site, 'ann', { op: 'push', after: 0, ...header }, [{ c: 'notes', id: note._id, stamp: 1, insert: note }]);

async function withNote() {
  const db = mongo.freshDb();
  await db.collection('notes').insertOne({ _id: 1, price: 2 });
  return db;
}

const stored = (db) => db.collection('satchel.schema').find().toArray();
const reaches = (db, version) =>
  eventually(async () => assert.deepEqual(await stored(db), [{ _id: 'version', version }]));
const prices = async (db) => (await db.collection('notes').find().sort('_id').toArray()).map(({ price }) => price);

/** A migration that stops halfway, until `finish` is called. */
function paused() {
  const [started, finished] = [Promise.withResolvers(), Promise.withResolvers()];
  const migration = async (tx) => {
    await toCents(tx);
    started.resolve();
    await finished.promise;
  };
  return { migration, started: started.promise, finish: finished.resolve };
}

test('each migration runs once and in order, however many handlers start', slow, async (t) => {
  const db = await withNote();
  const migrations = { 10: (tx) => tx.collection('notes').updateMany({}, { $inc: { price: 1 } }), 2: toCents };
  const sites = await Promise.all([1, 2, 3, 4].map(() => serveSync(t, db, grants, { migrations })));
  await reaches(db, 10);
  await db.collection('satchel.keys').drop();
  await sites[0].restart();
  const pages = await pullAll(sites[0], { schemaVersion: 10 });
  assert.deepEqual(pages[0].sections[0].docs, [{ _id: 1, price: 201 }]);
  assert.deepEqual(new Set(pages.map(({ schemaVersion }) => schemaVersion)), new Set([10]));
});

test('a map that open would refuse is refused', slow, () => {
  const create = (migrations) => () => createSyncHandler({ db: mongo.freshDb(), authorize() {}, migrations });
  assert.throws(create({ 0() {} }), /whole numbers from 1 to functions, and '0' does not/);
  assert.throws(create([]), /'migrations' must be an object/);
});

test('every handler obeys the recorded version, and any device may sync where there is none', slow, async (t) => {
  const db = await withNote();
  const plain = await serveSync(t, db, grants);
  const page = await pullNotes(plain, { schemaVersion: 7 });
  assert.deepEqual([page.status, 'schemaVersion' in page], [200, false]);

  const older = await serveSync(t, db, grants, { migrations: {} });
  assert.equal((await pullNotes(older)).schemaVersion, 0);
  const newer = await serveSync(t, db, grants, { migrations: { 1: toCents } });
  await reaches(db, 1);
  for (const site of [plain, older, newer]) {
    for (const [schemaVersion, status, text] of [
      [0, 426, /upgrade the app/],
      [2, 409, /has not been migrated yet/],
    ]) {
      for (const reply of [
        await pullNotes(site, { schemaVersion }),
        await pushNote(site, { _id: 2 }, { schemaVersion }),
        await post(site, 'ann', { op: 'push', after: 0, schemaVersion }),
      ]) {
        assert.equal(reply.status, status);
        assert.match(String(reply.bytes), text);
      }
    }
    assert.equal((await pullNotes(site, { schemaVersion: 1 })).schemaVersion, 1);
  }
  assert.deepEqual(await prices(db), [200]);
});

test('a client of an older protocol is told to upgrade', slow, async (t) => {
  const reply = await pushNote(await serveSync(t, mongo.freshDb(), grants), { _id: 1 }, { protocol: 1 });
  assert.equal(reply.status, 426);
  assert.match(String(reply.bytes), /upgrade satcheldb in the app/);
});

test('a migration ends a waiting pull, and no checkpoint outlives its version', slow, async (t) => {
  for (const migration of [toCents, () => {}]) {
    const db = await withNote();
    const site = await serveSync(t, db, grants, { migrations: {} });
    const { checkpoint } = (await pullAll(site)).at(-1);
    const waiting = pullNotes(site, { checkpoint, waits: true });
    await pullNotes(site, { checkpoint });
    await serveSync(t, db, grants, { migrations: { 1: migration } });
    assert.equal((await waiting).status, 426);
    assert.equal((await pullNotes(site, { checkpoint, schemaVersion: 1 })).begins, true);
  }
});

test('a page is never read in another shape than it says, even if the version has gone back', slow, async (t) => {
  const db = await withNote();
  const site = await serveSync(t, db, grants, { migrations: {} });
  const { checkpoint } = (await pullAll(site)).at(-1);
  await serveSync(t, db, grants, {
    migrations: { 1: (tx) => tx.collection('notes').insertMany([2, 3].map((_id) => ({ _id, new: 'x'.repeat(2e6) }))) },
  });
  await reaches(db, 1);
  await db.collection('notes').deleteMany({ _id: { $gt: 1 } });
  await db.collection('satchel.schema').updateOne({ _id: 'version' }, { $set: { version: 0 } });
  const pages = await pullAll(site, { checkpoint });
  assert.ok(pages.every(({ status, bytes }) => status === 200 && bytes.length < 1e6));
});

test('while a migration runs, pushes and newer devices are asked to wait', slow, async (t) => {
  const db = await withNote();
  const other = await serveSync(t, db, grants, { migrations: {} });
  await pullAll(other);
  const { migration, started, finish } = paused();
  const own = await serveSync(t, db, grants, { migrations: { 1: migration } });
  await started;
  assert.equal((await pushNote(other, { _id: 2, price: 3 })).status, 423);
  assert.equal((await pullNotes(other, { schemaVersion: 1 })).status, 423);
  assert.equal((await pullNotes(own, { schemaVersion: 1, waitMS: 10 })).status, 423);
  assert.deepEqual((await pullNotes(other)).sections[0].docs, [{ _id: 1, price: 2 }]);
  const held = pullNotes(own, { schemaVersion: 1 });
  finish();
  assert.deepEqual((await held).sections[0].docs, [{ _id: 1, price: 200 }]);
});

test('a push that is under way when a migration starts is migrated with the rest', slow, async (t) => {
  const db = await withNote();
  const site = await serveSync(t, db, grants, { migrations: {} });
  await pullAll(site);
  const admin = mongo.client.db('admin');
  const failPoint = { configureFailPoint: 'hangBeforeCommitingTxn' };
  const { count } = await admin.command({ ...failPoint, mode: 'alwaysOn' });
  const pushed = pushNote(site, { _id: 2, price: 3 });
  await admin.command({ waitForFailPoint: failPoint.configureFailPoint, timesEntered: count + 1, maxTimeMS: 60_000 });
  let hasRun = false;
  const migration = (tx) => toCents(tx).finally(() => (hasRun = true));
  await serveSync(t, db, grants, { migrations: { 1: migration } });
  const isFencing = async () =>
    (await admin.command({ currentOp: 1, 'command.u.$set.fence': { $exists: true } })).inprog.length > 0;
  await eventually(async () => assert.ok(hasRun || (await isFencing())));
  await admin.command({ ...failPoint, mode: 'off' });
  assert.equal((await pushed).seq, 1);
  await reaches(db, 1);
  assert.deepEqual(await prices(db), [200, 300]);
});

test('a migration that fails leaves nothing, is reported, and is tried again later', slow, async (t) => {
  const db = await withNote();
  let [runs, isBroken] = [0, true];
  const migration = async (tx) => {
    runs++;
    await toCents(tx);
    if (isBroken) throw new Error('a typo');
  };
  const site = await serveSync(t, db, grants, { migrations: { 1() {}, 2: migration }, expectsFaults: true });
  await eventually(() => assert.match(site.faults[0].message, /migration 2 of 'db\d+' failed: a typo/));
  await reaches(db, 1);
  assert.deepEqual(await prices(db), [2]);
  for (let i = 0; i < 30; i++) assert.equal((await pullNotes(site, { schemaVersion: 2 })).status, 409);
  assert.ok(runs < 10, 'requests do not start it again');
  await eventually(async () => assert.equal((await pushNote(site, { _id: 2, price: 3 }, { schemaVersion: 1 })).seq, 1));
  isBroken = false;
  await reaches(db, 2);
  assert.deepEqual(await prices(db), [200, 300]);
});

test('a handler that is killed in a migration holds nothing up for good', slow, async (t) => {
  const db = await withNote();
  const program = `
    import { MongoClient } from 'mongodb';
    import { createSyncHandler } from 'satcheldb/server';
    const db = new MongoClient('${mongo.uri}').db('${db.databaseName}');
    const migration = (tx) =>
      tx.collection('notes').updateMany({}, { $mul: { price: 100 } }).then(() => new Promise(() => console.log()));
    createSyncHandler({ db, authorize() {}, migrations: { 1: migration } });`;
  const plain = await serveSync(t, db, grants);
  await pullAll(plain);
  const crash = async () => {
    const child = spawn(process.execPath, ['--input-type=module', '-e', program], { cwd: import.meta.dirname });
    await once(child.stdout, 'data');
    child.kill('SIGKILL');
    await once(child, 'exit');
    // What MongoDB and the clock would do within a minute.
    const admin = mongo.client.db('admin');
    const open = await admin.aggregate([{ $currentOp: {} }, { $match: { transaction: { $exists: true } } }]).toArray();
    await admin.command({ killSessions: open.map(({ lsid }) => ({ id: lsid.id })) });
    await db.collection('satchel.schema').updateMany({ until: { $exists: true } }, { $set: { until: new Date(0) } });
  };
  await crash();
  await eventually(async () => assert.equal((await pushNote(plain, { _id: 2, price: 3 })).seq, 1));
  await crash();
  await serveSync(t, db, grants, { migrations: { 1: toCents } });
  await reaches(db, 1);
  assert.deepEqual(await prices(db), [200, 300]);
});

test('a migration that has lost its claim does not commit', slow, async (t) => {
  const db = await withNote();
  const plain = await serveSync(t, db, grants);
  await pullAll(plain);
  const { migration, started, finish } = paused();
  const site = await serveSync(t, db, grants, { migrations: { 1: migration }, expectsFaults: true });
  await started;
  await db.collection('satchel.schema').deleteMany({ until: { $exists: true } });
  await eventually(async () => assert.equal((await pushNote(plain, { _id: 2, price: 3 })).seq, 1));
  finish();
  await reaches(db, 1);
  assert.deepEqual(await prices(db), [200, 300]);
  assert.match(site.faults[0].message, /its claim lapsed/);
});

test('closing the handler rolls its migration back', slow, async () => {
  const db = await withNote();
  const { migration, started } = paused();
  const handler = createSyncHandler({ db, authorize() {}, migrations: { 1: migration }, onError: assert.fail });
  await started;
  await handler.close();
  assert.deepEqual([await stored(db), await prices(db)], [[{ _id: 'version', version: 0 }], [2]]);
});

test('a database that is dropped gets its version again', slow, async (t) => {
  const db = await withNote();
  const site = await serveSync(t, db, grants, { migrations: { 1: toCents }, expectsFaults: true });
  await pullAll(site, { schemaVersion: 1 });
  await db.dropDatabase();
  await eventually(async () => assert.equal((await pullNotes(site, { schemaVersion: 1 })).schemaVersion, 1));
});

/** Runs `migration` and then fails it. Gives what it returned or threw. */
async function tryOut(db, migration) {
  const [outcome, reported] = [Promise.withResolvers(), Promise.withResolvers()];
  const failing = async (tx) => {
    outcome.resolve(await (async () => migration(tx))().catch((error) => error));
    throw new Error('roll back');
  };
  const handler = createSyncHandler({ db, authorize() {}, migrations: { 1: failing }, onError: reported.resolve });
  await reported.promise;
  await handler.close();
  return outcome.promise;
}

test("every read and write of a migration's tx is in its transaction", slow, async () => {
  const db = await withNote();
  let late;
  const seen = await tryOut(db, async (tx) => {
    const notes = tx.collection('notes');
    const inc = { $inc: { price: 1 } };
    late = notes;
    await notes.insertOne({ _id: 2 });
    await notes.insertMany([3, 4, 5, 6].map((_id) => ({ _id })));
    await notes.replaceOne({ _id: 1 }, { price: 10 });
    await notes.findOneAndReplace({ price: 10 }, { price: 20 });
    await notes.updateOne({ _id: 1 }, inc, { session: undefined });
    await notes.updateMany({ _id: 1 }, inc);
    await notes.findOneAndUpdate({ _id: 1 }, inc);
    await notes.bulkWrite([{ updateOne: { filter: { _id: 1 }, update: inc } }]);
    await notes.initializeOrderedBulkOp().find({ _id: 1 }).updateOne(inc).execute();
    await notes.initializeUnorderedBulkOp().find({ _id: 1 }).updateOne(inc).execute();
    await tx.command({ update: 'notes', updates: [{ q: { _id: 1 }, u: inc }] });
    await notes.deleteOne({ _id: 2 });
    await notes.deleteMany({ _id: 3 });
    await notes.findOneAndDelete({ _id: 4 });
    await (await tx.createCollection('made')).insertOne({});
    return [
      await notes.findOne(),
      await notes.find().batchSize(1).toArray(),
      await notes.aggregate([{ $count: 'n' }]).toArray(),
      await tx.aggregate([{ $documents: [{ n: 3 }] }]).toArray(),
      await notes.distinct('price'),
      await notes.countDocuments(),
      await notes.estimatedDocumentCount(),
    ];
  });
  const first = { _id: 1, price: 27 };
  assert.deepEqual(seen, [first, [first, { _id: 5 }, { _id: 6 }], [{ n: 3 }], [{ n: 3 }], [27], 3, 3]);
  assert.throws(() => late.insertOne({}), /'insertOne' was called after its migration had ended/);
  assert.deepEqual(await db.collection('notes').find().toArray(), [{ _id: 1, price: 2 }]);
  assert.equal(await db.collection('made').countDocuments(), 0);
});

test('what cannot be in the transaction is refused by name', slow, async () => {
  const db = await withNote();
  for (const [migration, message] of [
    [(tx) => tx.dropDatabase(), /'dropDatabase' cannot be used in a migration on the server/],
    [(tx) => tx.client, /'client' cannot/],
    [(tx) => tx.admin(), /'admin' cannot/],
    [(tx) => tx.listCollections(), /'listCollections' cannot/],
    [(tx) => tx.command({ dropDatabase: 1 }), /the command 'dropDatabase' cannot/],
    [(tx) => tx.collection('notes').watch(), /'watch' cannot/],
    [(tx) => tx.collection('notes').find().clone(), /'clone' cannot/],
    [(tx) => tx.collection('notes').aggregate().out('copy').toArray(), /\$out cannot be used in a transaction/],
    [(tx) => tx.dropCollection('notes'), /cannot drop 'notes', which the server has/],
    [(tx) => tx.command({ drop: 'notes' }), /cannot drop 'notes'/],
    [(tx) => tx.collection('notes').rename('x'), /cannot rename 'notes'/],
    [
      (tx) =>
        tx
          .collection('new')
          .insertOne({})
          .then(() => tx.renameCollection('new', 'x')),
      /cannot rename 'new'/,
    ],
  ]) {
    assert.match((await tryOut(db, migration))?.message ?? '', message);
  }
});

test('calls that concern only devices do nothing on the server', slow, async (t) => {
  const db = await withNote();
  await db.collection('notes').createIndex({ price: 1 });
  const migration = async (tx) => {
    const notes = tx.collection('notes');
    assert.equal(await notes.createIndex({ a: 1 }, { unique: true }), 'a_1');
    await notes.createIndexes([{ key: { b: 1 } }]);
    await tx.createIndex('notes', 'c');
    await notes.dropIndex('price_1');
    await notes.dropIndexes();
    assert.deepEqual([await notes.indexes(), await notes.listIndexes().toArray()], [[], []]);
    await tx.command({ collMod: 'notes', validator: { never: true } });
    await tx.createCollection('drafts', { capped: true, size: 1e6 });
    await tx.renameCollection('drafts', 'cache');
    await tx.dropCollection('cache');
    // It is not awaited, but is part of the migration all the same.
    void toCents(tx);
  };
  await serveSync(t, db, grants, { migrations: { 1: migration } });
  await reaches(db, 1);
  assert.deepEqual(await prices(db), [200]);
  assert.deepEqual(Object.keys(await db.collection('notes').indexInformation()), ['_id_', 'price_1']);
  assert.deepEqual(await db.collection('notes').options(), {});
  assert.deepEqual(await db.listCollections({ name: { $in: ['drafts', 'cache'] } }).toArray(), []);
});

test('an outdated device keeps everything, and goes on by itself if the server goes back', slow, async (t) => {
  const db = await withNote();
  const site = await serveSync(t, db, grants, { migrations: {} });
  const device = site.device(['notes']);
  await device.reaches('idle');
  await site.restart({ migrations: { 1: toCents } });
  await device.reaches('outdated');
  await device.collection('notes').insertOne({ _id: 2, price: 3 });
  await eventually(() => assert.deepEqual([device.link.status.state, device.link.status.pending], ['outdated', 1]));
  assert.deepEqual([await prices(device.db), await prices(db)], [[2, 3], [200]]);

  await site.restart({ migrations: {} });
  await db.collection('notes').updateMany({}, { $set: { price: 2 } });
  await db.collection('satchel.schema').updateOne({ _id: 'version' }, { $set: { version: 0 } });
  await device.reaches('idle');
  assert.deepEqual(await prices(db), [2, 3]);
  await converge(db, [device], ['notes']);
});

test("a migration's cursor does not see the writes made while it is read", slow, async () => {
  const db = mongo.freshDb();
  await db.collection('notes').insertMany(range(300, (_id) => ({ _id, price: 12 })));
  await db.collection('notes').createIndex({ price: 1 });
  const filter = { price: { $gt: 0 } };
  async function* byNext(cursor) {
    while (await cursor.hasNext()) yield await cursor.next();
  }
  async function* byCommands(tx) {
    let { cursor } = await tx.command({ find: 'notes', filter, batchSize: 7 });
    yield* cursor.firstBatch;
    while (String(cursor.id) !== '0') {
      ({ cursor } = await tx.command({ getMore: cursor.id, collection: 'notes', batchSize: 50 }));
      yield* cursor.nextBatch;
    }
  }
  for (const read of [
    (tx) => tx.collection('notes').find(filter),
    (tx) => byNext(tx.collection('notes').find().sort('_id').batchSize(10)),
    (tx) =>
      tx
        .collection('notes')
        .aggregate()
        .match(filter)
        .map(({ _id }) => ({ _id }))
        .stream(),
    byCommands,
  ]) {
    const seen = await tryOut(db, async (tx) => {
      const notes = tx.collection('notes');
      let count = 0;
      for await (const { _id } of read(tx)) {
        if (++count > 300) break;
        await notes.updateOne({ _id }, { $mul: { price: 100 } });
        if (count === 1) await notes.insertOne({ _id: 1000, price: 1200 });
      }
      return [count, await notes.distinct('price')];
    });
    assert.deepEqual(seen, [300, [1200]]);
  }
});

test('a migration that hangs fails when its transaction has run out of time', slow, async (t) => {
  const limit = (seconds) =>
    mongo.client.db('admin').command({ setParameter: 1, transactionLifetimeLimitSeconds: seconds });
  await limit(1);
  t.after(() => limit(60));
  const migrations = { 1: () => new Promise(() => {}) };
  const site = await serveSync(t, await withNote(), grants, { migrations, expectsFaults: true });
  await eventually(() => assert.match(site.faults[0].message, /migration 1 .* did not end within 1 s/), 10_000);
  await eventually(async () => assert.equal((await pushNote(site, { _id: 2 })).seq, 1));
});
