// What the handler does with each kind of write, and how many round trips to MongoDB that takes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { calculateObjectSize, Decimal128, Double, Long } from 'bson';
import { startReplicaSet } from '../support/deployments.mjs';
import { encode, NOT_UTF8, RawClient, range, saw, serveMonitored, together } from './requests.mjs';
import { deployment, everything, slow } from './support.mjs';

const mongo = deployment(() => startReplicaSet({ args: ['--setParameter', 'ttlMonitorEnabled=false'] }));
const owned = (user) => ({ read: { owner: user }, write: { owner: user } });
const all = (notes) => notes.find().sort({ _id: 1 }).toArray();
const insert = (doc, more) => ({ id: doc._id, insert: doc, ...more });
const set = (id, fields, more) => ({ id, update: { $set: fields }, ...more });

/** The small cache of the tests' servers cannot take a transaction with the largest documents. */
const enlargeCache = () =>
  mongo.client.db('admin').command({ setParameter: 1, wiredTigerEngineRuntimeConfig: 'cache_size=1G' });

async function setUp(t, docs = [], rule = () => everything) {
  const served = await serveMonitored(t, mongo, (user) => ({ notes: rule(user), tasks: rule(user) }));
  if (docs.length > 0) await served.notes.insertMany(docs);
  return served;
}

test('each kind of write does on the server what it did on the device', slow, async (t) => {
  const { ann, notes } = await setUp(
    t,
    range(7, (_id) => ({ _id, n: 1 })),
  );
  const upsert = (_id) => insert({ _id, n: 1 }, { update: { $inc: { n: 1 } } });
  const codes = await ann.codes([
    upsert(0),
    upsert(10),
    insert({ _id: 1, is: 'new' }, { overwrite: true }),
    insert({ _id: 11, is: 'new' }, { overwrite: true }),
    { id: 2, replace: { _id: 2, is: 'replaced' } },
    { id: 3, delete: true },
    { id: 'absent', delete: true },
    { c: 'ungranted', id: 4, skip: true },
    insert({ _id: 4, n: 1 }, { adopt: true }),
    insert({ _id: 5, n: 2 }, { adopt: true }),
    { id: 'absent', replace: { _id: 'absent' } },
  ]);
  assert.deepEqual(codes, [0, 0, 0, 0, 0, 0, 0, 0, 0, 11000, 47]);
  assert.deepEqual(await all(notes), [
    { _id: 0, n: 2 },
    { _id: 1, is: 'new' },
    { _id: 2, is: 'replaced' },
    ...[4, 5, 6, 10].map((_id) => ({ _id, n: 1 })),
    { _id: 11, is: 'new' },
  ]);
});

test('an id names its document whatever the type of its numbers', slow, async (t) => {
  const { ann, notes } = await setUp(t, [
    { _id: 100, n: 0 },
    { _id: { k: 0.5 }, n: 0 },
  ]);
  const ids = [new Double(100), Long.fromInt(100), new Decimal128('1.00E+2'), { k: new Decimal128('0.50') }];
  const writes = ids.map((_id) => insert({ _id, n: 1 }, { update: { $inc: { n: 1 } } }));
  assert.deepEqual(await ann.codes(writes), [0, 0, 0, 0]);
  assert.deepEqual(await all(notes), [
    { _id: 100, n: 3 },
    { _id: { k: 0.5 }, n: 1 },
  ]);
});

test('a write whose filter no longer matches is rejected, unless it would change nothing', slow, async (t) => {
  const { ann, db, notes } = await setUp(t, [{ _id: 1, stock: 2, done: true, text: 'a' }, { _id: 2 }]);
  const sell = { id: 1, update: { $inc: { stock: -1 } }, filter: { $expr: { $gt: ['$stock', 0] } } };
  const open = { filter: { done: false } };
  const codes = await ann.codes([
    set(1, { done: true }, open),
    ...[sell, sell, sell],
    set(1, { stock: 0 }, open),
    set(1, { text: 'b' }),
    set(1, { text: 'a' }, open),
    { id: 1, update: { $inc: { text: 1 } }, ...open },
    { id: 1, replace: { _id: 1, stock: 0, done: true, text: 'b' }, ...open },
    { id: 1, replace: { _id: 1 }, ...open },
    { id: 1, delete: true, ...open },
    ...together([set(1, { done: true }, open), set(2, { accepted: true })]),
    ...together([set(2, { rejected: true }), sell]),
    insert({ _id: 1 }, { update: { $set: { text: 'c' } }, ...open }),
  ]);
  assert.deepEqual(codes, [0, 0, 0, 112, 0, 0, 112, 112, 0, 112, 112, 0, 0, 112, 112, 112]);
  assert.deepEqual(await all(notes), [
    { _id: 1, stock: 0, done: true, text: 'b' },
    { _id: 2, accepted: true },
  ]);
  assert.equal(await db.collection('satchel.trials').countDocuments(), 0);
});

test('a filter holds only plain conditions and expressions, and does not steer the positional', slow, async (t) => {
  const { ann, notes } = await setUp(t, [{ _id: 1, tags: ['a', 'b', 'c'], items: [{ k: 0 }, { k: 1 }, { k: 2 }] }]);
  const refused = [
    { $where: 'true' },
    { $or: [{ $expr: { $function: { body: 'x', args: [], lang: 'js' } } }] },
    { $expr: { $eq: ['$$USER_ROLES', []] } },
    { items: { $elemMatch: { $expr: true } } },
    'text',
  ];
  assert.deepEqual(await ann.codes(refused.map((filter) => set(1, { x: 1 }, { filter }))), [2, 2, 2, 2, 2]);
  const match = { 'items.k': 1 };
  const filters = [
    match,
    { tags: 'c' },
    { ...match, tags: 'a' },
    { $or: [{ 'items.k': 2 }] },
    { 'items.k': { $gte: 0 } },
  ];
  await ann.judge(filters.map((filter) => ({ id: 1, update: { $inc: { 'items.$.n': 1 } }, match, filter })));
  assert.deepEqual((await notes.findOne()).items, [{ k: 0 }, { k: 1, n: 5 }, { k: 2 }]);
});

test('a write with a base needs that very document, even if it finds its result there', slow, async (t) => {
  const { ann, notes } = await setUp(
    t,
    range(5, (_id) => ({ _id, n: 1 })),
  );
  const replace = (_id, from, to) => ({ id: _id, base: { _id, n: from }, replace: { _id, n: to } });
  const codes = await ann.codes([
    replace(0, new Double(1), 2),
    replace(1, 0, 1),
    { id: 2, delete: true, base: { _id: 2, n: 0 } },
    { id: 3, delete: true, base: { _id: 3, n: 1 } },
    ...[set(4, { n: 2 }), replace(4, 2, 3), replace(4, 2, 4), replace(4, 2, 3), replace(4, 3, 5)],
  ]);
  assert.deepEqual(codes, [112, 112, 112, 0, 0, 0, 112, 112, 0]);
  assert.deepEqual(await all(notes), [...range(3, (_id) => ({ _id, n: 1 })), { _id: 4, n: 5 }]);
});

test('a write that was made for an older schema version is rejected', slow, async (t) => {
  const { ann, db } = await setUp(t, [{ _id: 1 }]);
  assert.deepEqual(await ann.codes([set(1, { a: 1 }, { shape: 1 })]), [0]);
  await db.collection('satchel.schema').insertOne({ _id: 'version', version: 2 });
  ann.schemaVersion = 2;
  const reasons = await ann.judge([
    set(1, { b: 1 }, { shape: 1 }),
    insert({ _id: 1, a: 1 }, { adopt: true, shape: 1 }),
    set(1, { b: 1 }, { shape: 2 }),
  ]);
  const message = 'this write was made for schema version 1; the server is at 2';
  assert.deepEqual(reasons, [{ code: 112, message }, undefined, undefined]);
});

test('writes fall with the insert that they built on', slow, async (t) => {
  const theirs = range(4, (_id) => ({ _id, by: 'another' }));
  const { ann, notes, site } = await setUp(t, theirs);
  const mine = (id) => set(id, { by: 'ann' });
  const guardedUpsert = insert({ _id: 2 }, { update: { $set: { by: 'ann' } }, filter: { by: 'ann' } });
  assert.deepEqual(
    await ann.codes([
      insert({ _id: 0 }),
      mine(0),
      guardedUpsert,
      mine(2),
      ...together([insert({ _id: 9 }), insert({ _id: 1 })]),
    ]),
    [11000, 47, 112, 47, 11000, 11000],
  );
  await notes.insertOne({ _id: 9, by: 'another' });
  await site.restart();
  assert.deepEqual(
    await ann.codes([{ id: 1, delete: true }, mine(9), ...together([mine(3), mine(0)])]),
    [47, 47, 47, 47],
  );
  assert.deepEqual(await notes.distinct('by'), ['another']);

  // An accepted insert starts afresh. So does the device, once it has heard of the rejection.
  assert.deepEqual(await ann.codes([insert({ _id: 0 }, { overwrite: true }), mine(0)]), [0, 0]);
  ann.confirm();
  assert.deepEqual(await ann.codes([{ ...mine(1), orphan: true }, mine(9)]), [47, 0]);
  assert.deepEqual(await notes.distinct('_id', { by: 'ann' }), [0, 9]);
});

test('a document that a device overwrote unseen is kept until the device has confirmed the write', slow, async (t) => {
  const docs = range(7, (_id) => ({ _id, text: 'theirs' }));
  const { ann, db } = await setUp(t, docs);
  const stale = { saw: saw({ text: 'old' }) };
  await ann.judge([
    set(0, { text: 'mine' }, { saw: saw(docs[0]) }),
    { id: 1, update: { $inc: { n: 1 } }, additive: true, ...stale },
    { id: 2, update: { $inc: { n: 1 } }, additive: true, ...stale },
    { id: 3, delete: true, ...stale },
    set(2, { text: 'mine' }, stale),
    set(4, { text: 'mine' }, { filter: { text: 'old' }, ...stale }),
    insert({ _id: 5 }, { overwrite: true }),
    set(6, { text: 'theirs' }, stale),
  ]);
  assert.deepEqual(await ann.overwritten(), [
    [3, 5, docs[2]],
    [4, 4, docs[3]],
    [7, 7, docs[5]],
  ]);
  assert.deepEqual(await new RawClient(ann.site).overwritten(), []);
  ann.confirm();
  assert.deepEqual(await ann.overwritten(), []);
  // The device may yet fail to store the page that it has confirmed, unless it is waiting for the next.
  assert.equal(await db.collection('satchel.conflicts').countDocuments(), 3);
  await ann.post({ op: 'pull', collections: [], waits: true });
  assert.equal(await db.collection('satchel.conflicts').countDocuments(), 0);
});

test('a document of 16 MB is kept, and a megabyte of kept documents holds up further writes', slow, async (t) => {
  await enlargeCache();
  const largest = { _id: 0, text: 'x'.repeat((16 << 20) - 1 - calculateObjectSize({ _id: 0, text: '' })) };
  const { ann, db } = await setUp(t, [largest, ...range(10, (i) => ({ _id: i + 1, text: 'x'.repeat(400_000) }))]);
  const writes = range(11, (id) => set(id, { text: 'mine' }, { saw: saw({}) }));
  assert.deepEqual([await ann.offer(writes), await ann.offer(writes.slice(1))], [1, 0]);
  assert.ok((await ann.overwritten())[0][2].text === largest.text);
  ann.confirm();
  assert.equal(await ann.offer(writes.slice(1)), 3);
  assert.equal(await db.collection('satchel.conflicts').countDocuments(), 3);
});

test('a document of nearly 16 MB can be inserted, tried and changed', slow, async (t) => {
  await enlargeCache();
  const { ann, notes } = await setUp(t, [], owned);
  const large = { _id: 0, owner: 'ann', n: 0, text: 'x'.repeat((16 << 20) - 200) };
  const missed = { filter: { n: 5 }, saw: saw(large) };
  assert.deepEqual(await ann.codes([insert(large), set(0, { n: 0 }, missed), set(0, { n: 1 }, missed)]), [0, 0, 112]);
  const changed = { ...large, n: 1 };
  const codes = await ann.codes([
    { id: 0, replace: changed, saw: saw(large) },
    set(0, { more: 'x'.repeat(20_000) }, { saw: saw(changed) }),
  ]);
  assert.deepEqual([codes.map(Boolean), await notes.distinct('n')], [[false, true], [1]]);
});

test('a document with invalid UTF-8 can be written like any other', slow, async (t) => {
  const { ann, notes } = await setUp(t);
  const doc = (n) => ({ _id: NOT_UTF8, text: NOT_UTF8, n });
  await ann.send([insert(doc(0))]);
  const replace = (from) => ({ id: NOT_UTF8, base: doc(from), replace: doc(from + 1) });
  assert.deepEqual(await ann.codes([set(NOT_UTF8, { n: 0 }, { filter: { n: 5 } })]), [0]);
  assert.deepEqual(await ann.codes([replace(0), replace(1)]), [0, 0]);
  assert.deepEqual(Buffer.from(await notes.findOne({}, { raw: true })), encode(doc(2)));
});

test("an insert or upsert takes the place of a document that has expired by the server's index", slow, async (t) => {
  const [old, now] = [new Date(Date.now() - 7200_000), new Date()];
  const { ann, notes } = await setUp(t, [
    ...range(4, (_id) => ({ _id, key: `k${_id}`, at: old, text: 'old' })),
    { _id: 4, key: 'k4', at: now },
    { _id: 5, key: 'k5', at: old, isPinned: true },
  ]);
  await notes.updateMany({ isPinned: null }, { $set: { isPinned: false } });
  await notes.createIndex({ key: 1 }, { unique: true, collation: { locale: 'en', strength: 2 } });
  await notes.createIndex({ at: 1 }, { expireAfterSeconds: 3600, partialFilterExpression: { isPinned: false } });
  const upsert = (doc) => insert(doc, { update: { $set: { text: 'updated' } } });
  const doomed = (_id) => insert({ _id, key: `k${_id}`, at: old, isPinned: false });
  const codes = await ann.codes([
    insert({ _id: 0, key: 'a' }),
    upsert({ _id: 1, key: 'b' }),
    insert({ _id: 10, key: 'k2' }),
    insert({ _id: 11, key: 'k4' }),
    insert({ _id: 5 }),
    ...[doomed(20), upsert({ _id: 20, key: 'c' })],
    ...[doomed(21), insert({ _id: 22, key: 'k21' })],
  ]);
  assert.deepEqual(codes, [0, 0, 0, 11000, 11000, 0, 0, 0, 0]);
  assert.deepEqual(await notes.distinct('_id'), [0, 1, 3, 4, 5, 10, 20, 22]);
  assert.deepEqual(await notes.distinct('_id', { text: { $exists: true } }), [3]);

  await notes.dropIndex('at_1');
  assert.deepEqual(await ann.codes([insert({ _id: 3 })]), [11000]);
  await notes.createIndex({ at: 1 }, { expireAfterSeconds: 3600 });
  assert.deepEqual(await ann.codes([insert({ _id: 30, key: 'K3' })]), [0]);
});

const note = (_id, n = 0) => ({ _id, owner: 'ann', n, items: [{ k: 0 }, { k: 1 }] });
const WORKLOADS = {
  updates: (i) => set(i, { n: 1 }, { saw: saw(note(i)) }),
  'guarded updates': (i) => set(i, { n: 1 }, { filter: { n: 0 }, saw: saw(note(i)) }),
  'guarded updates that find their work done': (i) => set(i, { n: 0 }, { filter: { n: 1 } }),
  'positional updates': (i) => set(i, { 'items.$.done': true }, { match: { 'items.k': 1 }, saw: saw(note(i)) }),
  conflicts: (i) => set(i, { n: 1 }, { saw: saw({}) }),
  upserts: (i) => insert(note(2 * i), { update: { $inc: { n: 1 } } }),
  'guarded updates of one document': (i) => set(0, { n: (i >> 1) + 1 }, { filter: { n: i >> 1 } }),
  'replacements of one document': (i) => ({ id: 0, base: note(0, i), replace: note(0, i + 1) }),
  'deletes and inserts of one document': (i) => (i % 2 ? insert(note(0)) : { id: 0, delete: true }),
  'writes of alternating kinds and collections': (i) =>
    [insert(note(i), { c: 'tasks' }), set(i, { n: 1 }), set(i - 2, { n: 1 }, { c: 'tasks' }), { id: i, delete: true }][
      i % 4
    ],
};

for (const [name, write] of Object.entries(WORKLOADS)) {
  test(`a transaction of 5,000 ${name} takes a few round trips`, slow, async (t) => {
    const { ann, commands } = await setUp(t, range(5000, note), owned);
    await ann.judge([{ skip: true }, { c: 'tasks', skip: true }]);
    commands.length = 0;
    assert.equal(await ann.offer(together(range(5000, write))), 5000);
    assert.ok(commands.length <= 25, `${commands.length} round trips`);
    assert.deepEqual((await ann.pull()).outcomes, []);
  });
}

test('many rejections cost work in proportion to their number', slow, async (t) => {
  const { ann, commands, notes } = await setUp(t, range(400, note), owned);
  const statements = () => commands.reduce((sum, { ops }) => sum + (ops?.length ?? 0), 0);
  const failing = {
    14: (i) => ({ id: i, update: { $inc: { owner: 1 } } }),
    13: (i) => set(i, { owner: 'bob' }),
    112: () => set(0, { n: -1 }, { filter: { n: -2 } }),
  };
  for (const [code, write] of Object.entries(failing)) {
    commands.length = 0;
    const codes = await ann.codes(range(200, (i) => (i % 2 ? write(i) : { id: 0, update: { $inc: { n: 1 } } })));
    assert.deepEqual(
      codes,
      range(200, (i) => (i % 2 ? Number(code) : 0)),
    );
    assert.ok(statements() < 20 * 200, `${statements()} statements for code ${code}`);
    ann.confirm();
  }
  assert.equal((await notes.findOne({ _id: 0 })).n, 300);

  // These leave no trace, so they need no transaction of their own.
  commands.length = 0;
  const traceless = [(i) => insert(note(i)), (i) => set(-i, { n: 1 }), failing[112]];
  assert.ok(!(await ann.codes(range(399, (i) => traceless[i % 3](i + 1)))).includes(0));
  assert.ok(commands.length <= 30, `${commands.length} round trips`);
});

test('the stub of a write that was too large to send is rejected with its transaction', slow, async (t) => {
  const { ann, notes } = await setUp(t, [{ _id: 1 }, { _id: 2 }]);
  const reasons = await ann.judge([
    ...together([insert({ _id: 3 }), { id: 1, tooLarge: true }]),
    insert({ _id: 2 }, { tooLarge: true }),
    set(2, { n: 1 }),
    set(1, { n: 1 }),
  ]);
  assert.deepEqual(
    reasons.map((reason) => reason?.code),
    [10334, 10334, 10334, 47, undefined],
  );
  assert.match(reasons[0].message, /a proxy or host refuses a request of this size/);
  assert.deepEqual(await all(notes), [{ _id: 1, n: 1 }, { _id: 2 }]);
});

test('the document that an accepted upsert meets is kept, whatever the upsert does to it', slow, async (t) => {
  const docs = range(6, (_id) => ({ _id, n: 1 }));
  const { ann } = await setUp(t, docs);
  const codes = await ann.codes([
    insert({ _id: 0, n: 1 }, { update: { $inc: { n: 1 } }, additive: true }),
    insert({ _id: 1, n: 1 }, { update: { $setOnInsert: { n: 1 } }, additive: true }),
    insert(docs[2], { overwrite: true }),
    insert(docs[3], { update: { $set: { n: 1 } }, filter: { n: 2 } }),
    insert(docs[4], { update: { $set: { n: 3 } }, filter: { n: 2 } }),
    set(5, { n: 2 }, { saw: saw(docs[5]) }),
    insert(docs[5], { overwrite: true }),
    insert({ _id: 6 }, { overwrite: true }),
  ]);
  assert.deepEqual(codes, [0, 0, 0, 0, 112, 0, 0, 0]);
  assert.deepEqual(await ann.overwritten(), [...range(4, (i) => [i + 1, i + 1, docs[i]]), [6, 7, docs[5]]]);
});

test('a page says up to which write the outcomes have been deleted', slow, async (t) => {
  const { ann } = await setUp(t);
  await ann.send([set(1, { n: 1 })]);
  ann.confirm();
  assert.equal((await ann.pull()).confirmed, 0);
  await ann.send([insert({ _id: 1 })]);
  ann.confirmed = 0;
  await ann.send([insert({ _id: 2 })]);
  const { confirmed, outcomes } = await ann.pull();
  assert.deepEqual([confirmed, outcomes], [1, []]);
});

test('an insert with an id of more than 1 kB is rejected', slow, async (t) => {
  const [longest, tooLong] = [1024, 1025].map((length) => 'x'.repeat(length));
  const { ann } = await setUp(t, [{ _id: `${tooLong}x` }]);
  const codes = await ann.codes([
    insert({ _id: longest }),
    insert({ _id: tooLong }),
    insert({ _id: { tooLong } }, { overwrite: true }),
    { id: `${tooLong}x`, delete: true },
  ]);
  assert.deepEqual(codes, [0, 2, 2, 0]);
});

test('an update may take the unique key of a document that has expired', slow, async (t) => {
  for (const options of [{}, { collation: { locale: 'en', strength: 2 } }]) {
    const { ann, notes } = await setUp(t, [
      { _id: 1, k: 'a', at: new Date(0) },
      { _id: 2, k: 'b' },
      { _id: 3, k: 'c' },
    ]);
    await notes.createIndex({ k: 1 }, { unique: true, ...options });
    await notes.createIndex({ at: 1 }, { expireAfterSeconds: 0 });
    assert.deepEqual(await ann.codes([set(2, { k: 'a' }), set(2, { k: 'c' })]), [0, 11000]);
    assert.deepEqual(await all(notes), [
      { _id: 2, k: 'a' },
      { _id: 3, k: 'c' },
    ]);
  }
});
