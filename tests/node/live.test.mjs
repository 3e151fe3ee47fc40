import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { collectionOf, freshDb, numbered, randomFrom } from './support.mjs';

/** In memory, everything that a commit sets off is over within a few turns of the event loop. */
async function settled() {
  for (let turn = 0; turn < 10; turn++) await new Promise(setImmediate);
}

async function record(query) {
  const seen = [];
  const stop = query.subscribe((value) => seen.push(value), assert.ifError);
  await settled();
  return [seen, stop];
}

test('emits at the start, then only when the result has changed', async (t) => {
  const db = freshDb(t);
  const c = db.collection('c');
  const [seen, stop] = await record(c.find({ n: { $gt: 0 } }, { projection: { n: 1 } }));
  await c.insertOne({ _id: 1, n: 1, at: new Date(0) });
  await settled();
  await c.updateOne({ _id: 1 }, { $set: { unseen: true } });
  await c.insertOne({ _id: 2, n: 0 });
  await assert.rejects(c.insertOne({ _id: 1, n: 5 }), { code: 11000 });
  await assert.rejects(db.transaction((tx) => tx.collection('c').deleteMany({}).then(assert.fail)));
  await c.deleteMany({ n: { $gt: 0 } });
  await settled();
  stop();
  await c.insertOne({ n: 1 });
  await settled();
  assert.deepEqual(seen, [[], [{ _id: 1, n: 1 }], []]);
});

test('rows are frozen, and those that did not change are the same objects', async (t) => {
  const c = await collectionOf(
    t,
    numbered(100).map(({ _id }) => ({ _id, tags: ['a'], at: new Date(_id) })),
  );
  const [seen] = await record(c.find().sort({ at: -1 }));
  const mine = await c.findOne({ _id: 5 });
  mine.tags.push('b');
  assert.deepEqual((await c.findOne({ _id: 5 })).tags, ['a']);
  await c.replaceOne({ _id: 5 }, mine);
  await settled();
  const [before, after] = seen;
  assert.deepEqual(
    after.filter((row, i) => row !== before[i]),
    [mine],
  );
  assert.ok([after, after[0], after[0].tags].every(Object.isFrozen) && after[0].at instanceof Date);
});

test('a write that cannot affect a query does not run it again', async (t) => {
  const db = freshDb(t);
  const c = db.collection('c');
  await c.insertMany(numbered(5000).map(({ _id }) => ({ _id, group: _id % 10 })));
  let runs = 0;
  const count = (live) => {
    runs++;
    return live.collection('c').countDocuments({ group: 3 });
  };
  const [seen] = await record(db.live(count));
  await c.updateMany({ group: 4 }, { $set: { touched: true } });
  await c.insertMany(numbered(20_000).map(() => ({ group: 5 })));
  await db.collection('other').insertOne({ group: 3 });
  await settled();
  assert.equal(runs, 1);
  await c.updateOne({ _id: 3 }, { $set: { group: 4 } });
  await settled();
  await c.drop();
  await settled();
  assert.deepEqual([seen, runs], [[500, 499, 0], 3]);
});

test('the reads of one run see one revision', async (t) => {
  const db = freshDb(t);
  const both = async (live) => {
    const first = await live.collection('a').countDocuments();
    await sleep(5);
    return first - (await live.collection('b').countDocuments());
  };
  const [seen] = await record(db.live(both));
  for (let i = 0; i < 10; i++) {
    await db.transaction((tx) => Promise.all(['a', 'b'].map((name) => tx.collection(name).insertOne({}))));
    await sleep(2);
  }
  await sleep(20);
  assert.deepEqual(seen, [0]);
});

test('follows random writes, on a find and on a pipeline with a join', async (t) => {
  const db = freshDb(t);
  const random = randomFrom(1);
  await db.collection('a').createIndex({ n: 1 });
  const join = { $lookup: { from: 'b', localField: 'n', foreignField: 'n', as: 'b' } };
  const queries = [
    () =>
      db
        .collection('a')
        .find({ n: { $gte: 5 } })
        .sort({ n: 1, _id: 1 })
        .limit(4),
    () => db.collection('a').aggregate([{ $match: { n: { $lt: 3 } } }, { $sort: { _id: 1 } }, join]),
    () => db.collection('a').aggregate([{ $match: { n: 9 } }, { $unionWith: 'a' }, { $count: 'n' }]),
    () => db.collection('b').aggregate([{ $match: { _id: 1 } }, join]),
  ];
  const recorded = await Promise.all(queries.map((query) => record(query())));
  for (let step = 0; step < 200; step++) {
    const c = db.collection(random(2) ? 'a' : 'b');
    if (random(4) === 0) await c.deleteMany({ n: random(10) });
    else await c.updateOne({ _id: random(30) }, { $set: { n: random(10) } }, { upsert: true });
    await settled();
    for (const [i, [seen]] of recorded.entries()) assert.deepEqual(seen.at(-1), await queries[i]().toArray());
  }
});

test('expiry reaches a subscriber', async (t) => {
  const c = await collectionOf(t, [{ _id: 1, at: new Date(Date.now() + 300) }]);
  await c.createIndex({ at: 1 }, { expireAfterSeconds: 0 });
  const [seen] = await record(c.find());
  while (seen.length < 2) await sleep(20);
  assert.deepEqual(
    seen.map((rows) => rows.length),
    [1, 0],
  );
});

test('an error is reported, and the query recovers when its cause has gone', async (t) => {
  const db = freshDb(t);
  const c = db.collection('c');
  await c.insertOne({ _id: 1, n: 0 });
  const seen = [];
  const note = (outcome) => seen.push(outcome.code ?? outcome.length);
  c.find({ $expr: { $divide: [1, '$n'] } }).subscribe(note, note);
  db.live((live) => live.collection('c').deleteMany({})).subscribe(note, note);
  await settled();
  await c.updateOne({}, { $set: { n: 1 } });
  await settled();
  assert.deepEqual([seen.length, seen.includes(20), seen.at(-1)], [3, true, 1]);
});

test('a change stream starts at the call, and resumes from a token', async (t) => {
  const c = await collectionOf(t, [{ _id: 0 }]);
  const stream = c.watch([{ $match: { 'documentKey._id': { $ne: 'noise' } } }], { fullDocument: 'updateLookup' });
  c.insertOne({ _id: 1, a: { b: 1, c: 2 }, list: [1, 2, 3] });
  await c.insertOne({ _id: 'noise' });
  await c.updateOne({ _id: 1 }, { $inc: { 'a.b': 1 }, $unset: { 'a.c': 1 }, $pop: { list: 1 } });
  assert.equal((await stream.next()).operationType, 'insert');
  const resumeAfter = stream.resumeToken;
  const { updateDescription, fullDocument } = await stream.next();
  assert.deepEqual(fullDocument, { _id: 1, a: { b: 2 }, list: [1, 2] });
  assert.deepEqual(updateDescription, {
    updatedFields: { 'a.b': 2 },
    removedFields: ['a.c'],
    truncatedArrays: [{ field: 'list', newSize: 2 }],
  });
  const waiting = stream.hasNext();
  await stream.close();
  assert.equal(await waiting, false);

  await c.deleteOne({ _id: 1 });
  await c.drop();
  const kinds = [];
  for await (const event of c.watch([], { resumeAfter })) kinds.push(event.operationType);
  assert.deepEqual(kinds, ['insert', 'update', 'delete', 'drop', 'invalidate']);
});

test('a token whose changes are gone is refused, never skipped past', async (t) => {
  const db = freshDb(t);
  const { resumeToken: resumeAfter } = await db.collection('c').watch().ready();
  await db.collection('unwatched').insertOne({});
  await assert.rejects(db.collection('unwatched').watch([], { resumeAfter }).next(), { code: 286 });
  await assert.rejects(freshDb(t).collection('c').watch([], { resumeAfter }).next(), { code: 286 });
  await assert.rejects(db.watch([], { resumeAfter: { _data: 'x' } }).next(), { code: 260 });
  for (let i = 0; i < 7; i++) await db.collection('c').insertOne({ data: new Uint8Array(1e7) });
  await assert.rejects(db.collection('c').watch([], { resumeAfter }).next(), { code: 286 });
});

test('a stream that is being read loses nothing to an update larger than the history', async (t) => {
  const c = freshDb(t).collection('c');
  await c.insertMany(numbered(800));
  const [reading, notYetRead] = [c.watch(), c.watch()];
  const count = async (stream, wanted) => {
    for await (const _ of stream) if (--wanted === 0) return true;
  };
  const counted = count(reading, 1600);
  const update = (letter) => c.updateMany({}, { $set: { text: letter.repeat(100_000) } });
  await update('a');
  const [first] = [await notYetRead.next(), await notYetRead.close()];
  await update('b');
  assert.deepEqual([first.documentKey, await counted], [{ _id: 0 }, true]);
});

test("a database's stream calls its listener, with a transaction's writes once", async (t) => {
  const db = freshDb(t);
  const seen = [];
  db.watch().on('change', (event) => seen.push(`${event.operationType} ${event.ns.coll}`));
  await db.transaction((tx) => Promise.all(['a', 'b'].map((name) => tx.collection(name).insertOne({}))));
  await db.collection('a').replaceOne({}, { n: 1 });
  await settled();
  assert.deepEqual(seen, ['insert a', 'insert b', 'replace a']);
});

test('a tailable cursor waits for documents, and says when it has fallen behind', async (t) => {
  const log = await freshDb(t).createCollection('log', { capped: true, size: 1e6, max: 3 });
  const cursor = log.find({ _id: { $ne: 1 } }, { tailable: true, awaitData: true, maxAwaitTimeMS: 10 });
  const first = cursor.next();
  await log.insertMany(numbered(3));
  assert.deepEqual([await first, await cursor.next(), await cursor.tryNext()], [{ _id: 0 }, { _id: 2 }, null]);
  await log.insertMany([{}, {}, {}, {}]);
  await assert.rejects(cursor.next(), { code: 136 });

  const idle = log.find({ never: true }, { tailable: true });
  const waiting = idle.next();
  await settled();
  await idle.close();
  assert.equal(await waiting, null);
  await assert.rejects(log.find({}, { tailable: true }).toArray(), /no end/);
});

test('a live query inside a transaction is refused, since it could never follow', async (t) => {
  const inTransaction = (live) => live.transaction((tx) => tx.collection('c').countDocuments());
  const error = await new Promise((resolve) => freshDb(t).live(inTransaction).subscribe(assert.fail, resolve));
  assert.equal(error.codeName, 'OperationNotSupportedInTransaction');
});

test('forgetting the history ends a stream that is waiting', async (t) => {
  const db = freshDb(t);
  const ended = assert.rejects((await db.watch().ready()).next(), { code: 286 });
  await settled();
  await db.command({ forgetChanges: 1 });
  await ended;
});

test('a query on a view follows its source and its definition', async (t) => {
  const db = freshDb(t);
  const paid = await db.createCollection('paid', { viewOn: 'c', pipeline: [{ $match: { paid: true } }] });
  const [seen] = await record(paid.find({}, { projection: { _id: 1 } }));
  await db.collection('c').insertMany([{ _id: 1, paid: true }, { _id: 2 }]);
  await settled();
  await db.command({ collMod: 'paid', pipeline: [{ $skip: 1 }] });
  await settled();
  assert.deepEqual(seen, [[], [{ _id: 1 }], [{ _id: 2 }]]);
});

test('a view can be neither watched nor ordered by distance', async (t) => {
  const db = freshDb(t);
  await db.collection('c').createIndex({ at: '2dsphere' });
  const view = await db.createCollection('v', { viewOn: 'c', pipeline: [{ $limit: 9 }] });
  await assert.rejects(view.watch().ready(), { code: 166 });
  await assert.rejects(
    view.findOne({ at: { $near: { $geometry: { type: 'Point', coordinates: [0, 0] } } } }),
    /\$near/,
  );
});
