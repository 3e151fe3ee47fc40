import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { GridFSBucket } from 'satcheldb';
import { freshDb, numbered } from './support.mjs';

const all = (db, name = 'c') => db.collection(name).find().toArray();

test('a callback may await anything, and is stored whole or not at all', async (t) => {
  const db = freshDb(t);
  const work = (fails) => async (tx) => {
    await tx.collection('c').insertOne({ _id: 1 });
    await sleep(50);
    await tx.collection('d').insertOne({ _id: 2 });
    assert.deepEqual([await all(db), await all(tx)], [[], [{ _id: 1 }]]);
    if (fails) throw new Error('changed my mind');
    return 'done';
  };
  await assert.rejects(db.transaction(work(true)), /changed my mind/);
  assert.deepEqual(await db.listCollections().toArray(), []);
  assert.equal(await db.transaction(work(false)), 'done');
  assert.deepEqual([await all(db), await all(db, 'd')], [[{ _id: 1 }], [{ _id: 2 }]]);
});

test('reads see one snapshot, and writes to other documents do not conflict', async (t) => {
  const db = freshDb(t);
  await db.collection('c').insertMany(numbered(300));
  let runs = 0;
  await db.transaction(async (tx) => {
    runs++;
    const cursor = tx.collection('c').find().batchSize(10);
    await cursor.next();
    await db.collection('c').deleteMany({ _id: { $gt: 0 } });
    assert.equal((await cursor.toArray()).length, 299);
    await tx.collection('c').updateOne({ _id: 0 }, { $set: { seen: true } });
  });
  assert.deepEqual([runs, await all(db)], [1, [{ _id: 0, seen: true }]]);
});

test('a document, unique key or collection that someone else changed is a conflict', async (t) => {
  const db = freshDb(t);
  const c = db.collection('c');
  const bump = (session) => c.updateOne({ _id: 1 }, { $inc: { n: 1 } }, { session });
  const rivals = [
    [bump, () => bump()],
    [bump, () => c.deleteOne({ _id: 1 })],
    [bump, () => c.drop()],
    [bump, () => c.createIndex({ n: 1 })],
    [(session) => c.insertOne({ email: 'a' }, { session }), () => c.insertOne({ email: 'a' })],
    [(session) => c.drop({ session }), () => c.rename('elsewhere')],
  ];
  for (const [inside, outside] of rivals) {
    await db.dropDatabase();
    await c.createIndex({ email: 1 }, { unique: true });
    await c.insertOne({ _id: 1, n: 0 });
    const session = db.startSession();
    session.startTransaction();
    await db.collection('other').insertOne({}, { session });
    await inside(session);
    await outside();
    await assert.rejects(session.commitTransaction(), { code: 112, errorLabels: ['TransientTransactionError'] });
    assert.deepEqual(await all(db, 'other'), []);
  }
});

test('many read-then-write transactions at once lose no update', async (t) => {
  const db = freshDb(t);
  await db.collection('c').insertOne({ _id: 1, n: 0 });
  const increment = async (tx) => {
    const { n } = await tx.collection('c').findOne({ _id: 1 });
    await tx.collection('c').replaceOne({ _id: 1 }, { n: n + 1 });
  };
  await Promise.all(Array.from({ length: 200 }, () => db.transaction(increment)));
  assert.deepEqual(await all(db), [{ _id: 1, n: 200 }]);
});

test('forgetting tx never hangs, and tx is refused afterwards', async (t) => {
  const db = freshDb(t);
  await db.collection('c').insertOne({ _id: 1, n: 0 });
  const bump = (handle) => handle.collection('c').updateOne({ _id: 1 }, { $inc: { n: 1 } });
  const kept = await db.transaction(async (tx) => {
    await bump(db);
    return { tx };
  });
  await assert.rejects(bump(kept.tx), /has ended/);
  await assert.rejects(
    db.transaction(async (tx) => [await bump(tx), await bump(db)]),
    /write outside its transaction/,
  );
});

/** Adds 1 to the document's `n` every 50 ms. Gives the way to stop, which resolves to how often it did. */
function keepBumping(db) {
  const bumps = [];
  const timer = setInterval(() => bumps.push(db.collection('c').updateOne({ _id: 1 }, { $inc: { n: 1 } })), 50);
  return async () => (await Promise.all(clearInterval(timer) ?? bumps)).length;
}

test('slow transactions get through beside quick writes, even if they use other collections outside tx', async (t) => {
  const db = freshDb(t);
  await db.collection('c').insertOne({ _id: 1, n: 0 });
  const stop = keepBumping(db);
  t.after(stop);
  let runs = 0;
  const slow = async (c, options) => {
    runs++;
    await c.updateOne({ _id: 1 }, { $inc: { n: 1000 } }, options);
    await sleep(120);
    await db.collection('log').insertOne({});
    await db.collection('log').countDocuments();
  };
  await Promise.all([
    db.transaction((tx) => slow(tx.collection('c'))),
    db.withSession((session) => session.withTransaction(() => slow(db.collection('c'), { session }))),
  ]);
  const bumps = await stop();
  assert.ok(runs <= 40, `${runs} runs`);
  assert.deepEqual(await all(db), [{ _id: 1, n: 2000 + bumps }]);
});

test('calls that wait for the turn of a transaction keep their order, and their time limits', async (t) => {
  const db = freshDb(t);
  const c = db.collection('c');
  await c.insertOne({ _id: 1, trail: [] });
  const add = (collection, word, options) => collection.updateOne({ _id: 1 }, { $push: { trail: word } }, options);
  let [runs, seen] = [0];
  await db.transaction(async (tx) => {
    await add(tx.collection('c'), 'inside');
    // A reservation lasts longer for a callback that has been slow.
    if (++runs < 3) return add(c, 'rival').then(() => sleep(200));
    await assert.rejects(add(c, 'too late', { maxTimeMS: 10 }), { code: 50 });
    seen = Promise.all([add(c, 'first'), add(c, 'second'), c.findOne()]);
  });
  assert.deepEqual((await seen)[2].trail, ['rival', 'rival', 'inside', 'first', 'second']);
});

test('an error that the callback swallows still ends the transaction, once', async (t) => {
  const db = freshDb(t);
  let runs = 0;
  const outcome = db.transaction(async (tx) => {
    runs++;
    await tx.collection('c').insertOne({ _id: 1 });
    await assert.rejects(tx.collection('c').insertOne({ _id: 1 }), { code: 11000 });
  });
  await assert.rejects(outcome, { code: 251, message: /E11000/ });
  assert.deepEqual([runs, await all(db)], [1, []]);
});

test('files, capped collections and schema changes take part', async (t) => {
  const db = freshDb(t);
  await db.createCollection('log', { capped: true, size: 1e6, max: 2 });
  await db.collection('old').insertMany(numbered(3));
  const bytes = new Uint8Array(5e6).map((_, i) => i % 251);
  const id = await db.transaction(async (tx) => {
    const files = new GridFSBucket(tx);
    await files.delete(await files.upload('gone', bytes));
    const id = await files.upload('draft', bytes);
    await files.rename(id, 'final');
    assert.equal((await files.download(id)).size, bytes.length);
    await tx.collection('log').insertMany(numbered(3));
    const renamed = await tx.collection('old').rename('new');
    await renamed.createIndex({ a: 1 });
    await renamed.updateMany({}, { $set: { a: 1 } });
    await db.collection('log').insertOne({ _id: 'outside' });
    assert.deepEqual(await all(db, 'fs.files'), []);
    return id;
  });
  assert.ok(Buffer.from(await (await new GridFSBucket(db).download(id)).arrayBuffer()).equals(bytes));
  assert.deepEqual(await db.collection('fs.files').distinct('filename'), ['final']);
  assert.deepEqual(await all(db, 'log'), [{ _id: 1 }, { _id: 2 }]);
  assert.equal(await db.collection('new').countDocuments({ a: 1 }, { hint: { a: 1 } }), 3);
});

test('a session is refused on another database', async (t) => {
  const session = freshDb(t).startSession();
  await assert.rejects(freshDb(t).collection('c').insertOne({}, { session }), /cannot be used on/);
});

test('an aborted signal stops a long read, and a long write stores nothing', async (t) => {
  const c = freshDb(t).collection('c');
  await c.insertMany(numbered(20_000));
  const slow = { $expr: { $size: { $range: [0, { $add: [20_000, { $mod: ['$_id', 2] }] }] } } };
  const soon = () => ({ signal: AbortSignal.timeout(30) });
  await assert.rejects(c.countDocuments(slow, soon()), { name: 'TimeoutError' });
  await assert.rejects(c.updateMany({}, [{ $set: { a: slow.$expr } }], soon()), { name: 'TimeoutError' });
  assert.equal(await c.countDocuments({ a: { $exists: true } }), 0);
});
