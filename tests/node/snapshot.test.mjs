// A cursor reads one snapshot, and what nobody closes holds bounded memory and disk.
import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { open } from 'satcheldb';
import { watchWasm } from '../browser/page/wasm.mjs';
import { installClock } from '../model/clock.mjs';
import { collectionOf, freshDb, numbered, scratchFolder } from './support.mjs';

const wasm = watchWasm();
const scored = (count) => numbered(count).map(({ _id }) => ({ _id, score: _id }));
const idsOf = (documents) => documents.map(({ _id }) => _id);
const CURSOR_NOT_FOUND = { code: 43 };

// First, while the wasm's memory is still small.
test('cursors that nobody closes share a budget, and those being read go on', async (t) => {
  const c = await collectionOf(t, scored(50_000));
  const grouped = () => c.aggregate([{ $group: { _id: '$score', sum: { $sum: 1 } } }, { $sort: { sum: -1, _id: 1 } }]);
  const beingRead = c.find().batchSize(1);
  await beingRead.next();
  // They are kept, so that the garbage collector closes none.
  const forgotten = [];
  for await (const _ of grouped().limit(60).batchSize(1)) {
    forgotten.push(grouped());
    await forgotten.at(-1).next();
  }
  const { byteLength } = wasm.memory.buffer;
  assert.ok(byteLength < 130e6, `${byteLength} bytes`);
  await assert.rejects(forgotten[0].toArray(), { ...CURSOR_NOT_FOUND, message: /too much memory/ });
  assert.equal((await forgotten.at(-1).toArray()).length, 49_999);
  assert.deepEqual(await beingRead.next(), { _id: 1, score: 1 });

  const all = await Promise.all(
    Array.from({ length: 20 }, () =>
      grouped()
        .map(() => 0)
        .toArray(),
    ),
  );
  assert.deepEqual(new Set(all.map(({ length }) => length)), new Set([50_000]));
});

test('the pages that forgotten cursors and sessions keep count towards that budget', async (t) => {
  const db = freshDb(t);
  const c = db.collection('c');
  await c.insertMany(numbered(500).map(({ _id }) => ({ _id, n: 0, text: 'x'.repeat(4000) })));
  const [cursors, sessions] = [[], []];
  for (let round = 0; round < 100; round++) {
    await c.updateMany({}, { $inc: { n: 1 } });
    cursors.push(c.find().batchSize(1));
    await cursors.at(-1).next();
  }
  assert.ok((await db.stats()).openCursors < 50);
  for (let round = 0; round < 50; round++) {
    sessions.push(db.startSession());
    sessions.at(-1).startTransaction();
    await c.updateMany({}, { $inc: { n: 1 } }, { session: sessions.at(-1) });
  }
  await assert.rejects(sessions[0].commitTransaction(), { code: 251, message: /too much memory/ });
  await sessions.at(-1).commitTransaction();
  assert.deepEqual(await c.distinct('n'), [101]);
});

test('a sorted cursor keeps its order while a later document changes', async (t) => {
  const c = await collectionOf(t, scored(300));
  const scores = [];
  for await (const { score } of c.find().sort({ score: 1 })) {
    if (scores.push(score) === 1) await c.updateOne({ _id: 200 }, { $set: { score: -1 } });
  }
  assert.deepEqual(scores, idsOf(numbered(300)));
});

test('a loop that moves its indexed field forward sees each document once, in a transaction too', async (t) => {
  const db = freshDb(t);
  await db.collection('c').insertMany(scored(3000));
  await db.collection('c').createIndex({ score: 1 });
  const loop = async (handle) => {
    const [c, seen] = [handle.collection('c'), []];
    for await (const { _id } of c.find({ score: { $gte: 0 } }).hint({ score: 1 })) {
      assert.ok(seen.push(_id) <= 3000);
      await c.updateOne({ _id }, { $mul: { score: 1.1 } });
    }
    return seen;
  };
  assert.deepEqual(await loop(db), idsOf(numbered(3000)));
  assert.deepEqual(await db.transaction(loop), idsOf(numbered(3000)));
});

test('a cursor gives the rows that a cap, a delete or a drop has since removed', async (t) => {
  const log = await freshDb(t).createCollection('log', { capped: true, size: 1e6, max: 6 });
  await log.insertMany(numbered(6));
  const cursors = [log.find(), log.find().sort({ _id: 1 }), log.aggregate()].map((cursor) => cursor.batchSize(2));
  for (const cursor of cursors) await cursor.hasNext();
  await log.insertMany(Array.from({ length: 13 }, () => ({})));
  assert.deepEqual(await cursors[0].toArray(), numbered(6));
  await log.deleteMany({});
  assert.deepEqual(await cursors[1].toArray(), numbered(6));
  await log.drop();
  assert.deepEqual(await cursors[2].toArray(), numbered(6));
});

test("a cursor never shows an aborted transaction's writes", async (t) => {
  const db = freshDb(t);
  const session = db.startSession();
  session.startTransaction();
  await db.collection('c').insertMany(numbered(5), { session });
  const cursor = db.collection('c').find({}, { session, batchSize: 1 });
  await cursor.next();
  await session.abortTransaction();
  await sleep(1);
  await assert.rejects(cursor.next(), CURSOR_NOT_FOUND);
});

test('idle cursors and sessions time out, but loops, callbacks and waiting readers do not', async (t) => {
  const clock = installClock();
  t.after(clock.uninstall);
  const db = freshDb(t);
  const c = await db.createCollection('c', { capped: true, size: 1e6 });
  await c.insertMany(numbered(5));
  const wait = async (minutes) => {
    for (let minute = 0; minute < minutes; minute++) await sleep(1).then(() => clock.advance(60_000));
    await sleep(1);
  };
  const [idle, used, exempt] = [{}, {}, { noCursorTimeout: true }].map((options) => c.find({}, options).batchSize(1));
  for (const cursor of [idle, used, exempt]) await cursor.next();
  const tailed = c.find({ _id: 'late' }, { tailable: true, awaitData: true }).next();
  const session = db.startSession();
  session.startTransaction();
  await c.insertOne({ _id: 'forgotten' }, { session });

  await db.transaction(async (tx) => {
    await tx.collection('other').insertOne({});
    for await (const { _id } of c.find().batchSize(1)) {
      if (_id > 0) continue;
      await wait(6);
      await used.next();
      await wait(6);
    }
  });
  await assert.rejects(idle.next(), { ...CURSOR_NOT_FOUND, message: /idle for 10 minutes/ });
  await assert.rejects(session.commitTransaction(), { code: 251, errorLabels: ['TransientTransactionError'] });
  assert.deepEqual([await used.next(), await exempt.next()], [{ _id: 2 }, { _id: 1 }]);
  await c.insertOne({ _id: 'late' });
  assert.deepEqual([await tailed, await db.collection('other').countDocuments()], [{ _id: 'late' }, 1]);
});

test('a forgotten session keeps only the pages of its own snapshot on disk', async (t) => {
  const path = scratchFolder(t);
  const db = open('churn', { path, cacheBytes: 1e6 });
  const c = db.collection('c');
  const noise = () => crypto.getRandomValues(new Uint8Array(20_000));
  const rewrite = (round) =>
    c.bulkWrite(
      numbered(100).map((filter) => ({ replaceOne: { filter, replacement: { round, noise: noise() }, upsert: true } })),
    );
  await rewrite(0);
  const session = db.startSession();
  session.startTransaction();
  await c.findOne({}, { session });
  for (let round = 1; round <= 50; round++) await rewrite(round);
  await c.compact();
  assert.deepEqual(await c.distinct('round', {}, { session }), [0]);
  const files = readdirSync(path, { recursive: true }).map((file) => join(path, file));
  const bytes = files.reduce((sum, file) => sum + (statSync(file, { throwIfNoEntry: false })?.size ?? 0), 0);
  assert.ok(bytes < 50e6, `${bytes} bytes after writing 100 MB`);
  await db.close();
});
