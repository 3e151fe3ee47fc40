// A transaction that can never succeed is rejected. One that meets an election or a busy document is not.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { BSONRegExp } from 'bson';
import { startReplicaSet } from '../support/deployments.mjs';
import { pullAll } from './pulls.mjs';
import { range, serveMonitored, together } from './requests.mjs';
import { deployment, eventually, everything, slow } from './support.mjs';

const mongo = deployment(() => startReplicaSet({ args: ['--setParameter', 'enableTestCommands=1'] }));
const admin = (command) => mongo.client.db('admin').command(command);
const increments = (count) => together(range(count, () => ({ id: 0, update: { $inc: { n: 1 } }, additive: true })));
const LATER = { id: 1, insert: { _id: 1 } };

async function setUp(t, options) {
  const served = await serveMonitored(t, mongo, () => ({ notes: everything }), options);
  await served.ann.judge([{ id: 0, insert: { _id: 0, n: 0 } }]);
  t.after(async () => {
    await admin({ configureFailPoint: 'failCommand', mode: 'off' });
    await admin({ setParameter: 1, transactionLifetimeLimitSeconds: 60 });
  });
  return { ...served, count: async () => (await served.notes.findOne({ _id: 0 })).n };
}

const failWrites = (mode, data) =>
  admin({ configureFailPoint: 'failCommand', mode, data: { failCommands: ['bulkWrite'], ...data } });
const delayWrites = (blockTimeMS, mode = 'alwaysOn') => failWrites(mode, { blockConnection: true, blockTimeMS });

/** Repeats a push until the server has taken it, as a device does. A proxy cuts each request after `limitMS`. */
async function insist(client, writes, limitMS = 600_000) {
  await eventually(async () => {
    await client.offer(writes, AbortSignal.timeout(limitMS));
    assert.ok(client.seq > 1);
  });
  return (await client.pull()).outcomes.map(({ reason }) => reason.code);
}

for (const size of [2, 600]) {
  test(`a transaction of ${size} writes that always outlives MongoDB's limit is rejected`, slow, async (t) => {
    const { ann, count } = await setUp(t);
    await admin({ setParameter: 1, transactionLifetimeLimitSeconds: 1 });
    await delayWrites(2500);
    assert.deepEqual(await insist(ann, increments(size), 1000), [290]);
    await admin({ configureFailPoint: 'failCommand', mode: 'off' });
    await admin({ setParameter: 1, transactionLifetimeLimitSeconds: 60 });
    assert.deepEqual([await ann.codes([LATER]), await count()], [[0], 0]);
  });
}

test('a transaction that outlasts its request lands once, while the repeats wait for it', slow, async (t) => {
  const { ann, count } = await setUp(t);
  await delayWrites(3000);
  assert.deepEqual([await insist(ann, increments(600), 300), await count()], [[], 600]);
});

test('a large transaction in the middle of which the handler keeps dying is rejected', slow, async (t) => {
  const { ann, db, count } = await setUp(t);
  const clients = db.collection('satchel.clients');
  await delayWrites(1000, { times: 1 });
  const landed = ann.offer(increments(600));
  await eventually(async () => assert.deepEqual((await clients.findOne()).tries, { unfinished: 1 }));
  await landed;
  assert.equal((await clients.findOne()).tries, undefined);
  await clients.updateOne({}, { $set: { tries: { unfinished: 5 } } });
  assert.deepEqual([(await ann.codes(increments(600)))[0], await count()], [290, 600]);
});

test("a transaction that is too large for MongoDB's cache is rejected", slow, async (t) => {
  const { ann } = await setUp(t);
  // Whether a real one fits depends on what else is in the cache at that moment.
  await failWrites({ times: 1 }, { errorCode: 388 });
  const reasons = await ann.judge([...increments(600), LATER]);
  assert.deepEqual([reasons[0]?.code, reasons.at(-1)], [388, undefined]);
});

test('a busy document is no reason to reject', slow, async (t) => {
  const { ann, notes, count } = await setUp(t);
  await using session = mongo.client.startSession();
  session.startTransaction();
  await notes.updateOne({ _id: 0 }, { $inc: { n: 1 } }, { session });
  const writes = increments(600).map((write) => ({ c: 'notes', stamp: 1, ...write }));
  for (let i = 0; i < 6; i++) assert.equal((await ann.post({ op: 'push', after: 1, waitMS: 200 }, writes)).seq, 1);
  await session.commitTransaction();
  assert.deepEqual([await insist(ann, writes), await count()], [[], 601]);
});

test('elections are no reason to reject', slow, async (t) => {
  const { ann, commands, count } = await setUp(t, { expectsFaults: true });
  const tries = () => commands.filter(({ bulkWrite }) => bulkWrite).length;
  await delayWrites(3000);
  let seen = tries();
  const landed = insist(ann, increments(600));
  for (let i = 0; i < 6; i++) {
    await eventually(() => assert.ok(tries() > seen));
    seen = tries();
    await sleep(1100);
    await admin({ replSetStepDown: 1, force: true });
  }
  assert.deepEqual([await landed, await count()], [[], 600]);
});

test('a push answers only with a counter that a majority has', slow, async (t) => {
  const { ann, db, commands } = await setUp(t);
  // The record came before the first transaction, where a migration can see it.
  const [creation] = commands.filter(({ update }) => update === 'satchel.clients');
  assert.deepEqual([creation.updates[0].upsert, creation.txnNumber], [true, undefined]);

  const holdBack = (mode) => admin({ configureFailPoint: 'disableSnapshotting', mode });
  await holdBack('alwaysOn');
  try {
    await db.collection('satchel.clients').updateOne({}, { $set: { seq: 2 } }, { writeConcern: { w: 1 } });
    assert.equal((await ann.post({ op: 'push', after: 1 })).seq, 1);
  } finally {
    await holdBack('off');
  }
});

const insert = (doc) => ({ id: doc._id, insert: doc });

test('a write filter that fails on a document does not match it', slow, async (t) => {
  const write = { $expr: { $lte: [{ $strLenCP: '$text' }, 10] } };
  const grants = () => ({ notes: { read: {}, write } });
  const { ann, notes, site } = await serveMonitored(t, mongo, grants, { expectsFaults: true });
  await notes.insertMany([{ _id: 0 }, { _id: 1, text: 'a' }]);
  const codes = await ann.codes([
    insert({ _id: 2 }),
    insert({ _id: 3, text: 'b' }),
    { id: 0, update: { $set: { text: 'c' } } },
    { id: 1, update: { $unset: { text: 1 } } },
    { id: 1, update: { $set: { text: 'd' } } },
  ]);
  assert.deepEqual(codes, [13, 0, 13, 13, 0]);
  assert.deepEqual(await notes.find().toArray(), [{ _id: 0 }, { _id: 1, text: 'd' }, { _id: 3, text: 'b' }]);
  assert.match(site.faults[0].message, /the write filter for 'notes' fails on a document/);
});

test('a read filter that fails on a document does not match it', slow, async (t) => {
  const rule = { read: { $expr: { $in: ['ann', '$members'] } }, write: {} };
  const grants = () => ({ notes: rule, 'fs.files': rule });
  const { ann, db, notes, site } = await serveMonitored(t, mongo, grants, { expectsFaults: true });
  const members = ['ann'];
  const sections = (pages) => pages.flatMap((page) => page.sections);
  const ids = (pages) => sections(pages).flatMap(({ docs }) => docs.map(({ _id }) => _id));
  await notes.createIndex({ key: 1 }, { unique: true, sparse: true });
  await notes.insertMany(
    range(1200, (_id) => (_id % 400 ? { _id, members: _id % 2 ? members : [] } : { _id, key: _id })),
  );
  const snapshot = await pullAll(site);
  assert.deepEqual(
    ids(snapshot),
    range(600, (i) => 2 * i + 1),
  );
  assert.match(site.faults[0].message, /the read filter for 'notes' fails on a document/);

  await notes.deleteOne({ _id: 0 });
  await notes.updateOne({ _id: 1 }, { $unset: { members: 1 } });
  await notes.updateOne({ _id: 400 }, { $set: { members } });
  await eventually(async () => {
    const pages = await pullAll(site, { checkpoint: snapshot.at(-1).checkpoint });
    assert.deepEqual([ids(pages), sections(pages).flatMap(({ removed }) => removed)], [[400], [1]]);
  }, 10_000);
  const writes = [{ id: 1, update: { $set: { n: 1 } } }, insert({ _id: 'new', key: 800 }), { id: 3, delete: true }];
  assert.deepEqual(await ann.codes(writes), [47, 13, 0]);

  await db.collection('fs.files').insertMany([
    { _id: 0, length: 0 },
    { _id: 1, length: 0, members },
  ]);
  const reply = await ann.post({ op: 'chunks', files: range(2, (id) => ({ c: 'fs.files', id, n: 0 })) });
  assert.deepEqual(
    reply.sections.map(({ file }) => file),
    [{ _id: 1, length: 0 }],
  );
});

test('writes stay pending while a grant is malformed', slow, async (t) => {
  let rule;
  const { ann, site } = await serveMonitored(t, mongo, () => ({ notes: rule }), { expectsFaults: true });
  for (const kind of ['read', 'write']) {
    for (const filter of [{ team: { $in: null } }, { $expr: { $unknown: 1 } }, { $where: 'true' }]) {
      rule = { ...everything, [kind]: filter };
      await assert.rejects(ann.offer([LATER]), new RegExp(`the ${kind} filter for 'notes' is malformed`));
      site.faults.length = 0;
    }
  }
  rule = everything;
  assert.deepEqual(await ann.codes([LATER]), [0]);
});

test('a validator rejects a write even if JavaScript cannot compile its regex', slow, async (t) => {
  const { ann, db } = await setUp(t);
  await db.command({ collMod: 'notes', validator: { code: new BSONRegExp('^[a-z]++$') } });
  assert.deepEqual(await ann.codes([insert({ _id: 1, code: '1' }), insert({ _id: 2, code: 'a' })]), [121, 0]);
});
