// Two users on one handler, filters that change, and history that is lost.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';
import { serialize } from 'bson';
import { GridFSBucket } from 'satcheldb';
import { createSyncHandler } from 'satcheldb/server';
import { startReplicaSet } from '../support/deployments.mjs';
import { encode, FAR_FUTURE, post, RawClient, together } from './requests.mjs';
import { contents, converge, deployment, eventually, everything, serveSync, slow } from './support.mjs';

// A small oplog that is trimmed every second, so that history can be lost quickly.
const mongo = deployment(() => startReplicaSet({ args: ['--oplogSize', '1', '--syncdelay', '1'] }));
const NAMES = ['notes', 'fs.files'];
const own = (filter) => ({ read: filter, write: filter });
const ownThings = (user) => ({ notes: own({ owner: user }), 'fs.files': own({ 'metadata.owner': user }) });
const reasons = (rejected) => rejected.map(({ documentId, code }) => [documentId, code]);

async function setUp(t, notes, grants = ownThings) {
  const db = mongo.freshDb();
  await db.collection('notes').insertMany(notes);
  const site = await serveSync(t, db, grants);
  const [ann, bob] = ['ann', 'bob'].map((user) => site.device(NAMES, { user }));
  await Promise.all([ann.reaches('idle'), bob.reaches('idle')]);
  return { db, site, ann, bob, notes: db.collection('notes') };
}

/** Pushes writes under a new client id, and gives the reason for each that was rejected. */
const judge = (site, user, writes) => new RawClient(site, user).judge(writes);

test("nothing of one user's documents reaches another, whatever happens to them", slow, async (t) => {
  const { db, ann, bob, notes } = await setUp(t, [
    { _id: 'secret-1', owner: 'ann', text: 'secret about bob' },
    { _id: 'b', owner: 'bob' },
  ]);
  await ann.collection('notes').insertOne({ _id: 'secret-2', owner: 'ann', friend: 'bob' });
  await ann.collection('notes').updateOne({ _id: 'secret-2' }, { $set: { text: 'secret' } });
  await new GridFSBucket(ann.db).upload('secret', 'secret', { id: 'secret-file', metadata: { owner: 'ann' } });
  await ann.link.flush();
  await notes.deleteMany({ owner: 'ann' });
  await notes.updateOne({ _id: 'b' }, { $set: { last: true } });
  await converge(db, [bob], ['notes']);
  const heard = Buffer.concat(bob.received);
  const decoded = [...heard.toString('latin1').matchAll(/[\w+/]{100,}/g)].map(([text]) => Buffer.from(text, 'base64'));
  assert.ok(decoded.length > 0);
  for (const bytes of [heard, ...decoded]) {
    assert.ok(!bytes.includes('secret') && !bytes.includes(Buffer.from('secret').toString('hex').toUpperCase()));
  }
  assert.deepEqual(await contents(bob.db, 'fs.files'), []);
});

test('a document that leaves a filter leaves the device, and one that enters arrives', slow, async (t) => {
  const { db, ann, bob, notes } = await setUp(t, [
    { _id: 1, owner: 'ann' },
    { _id: 2, owner: 'ann' },
  ]);
  await new GridFSBucket(ann.db).upload('a', 'contents', { id: 'f', metadata: { owner: 'ann' } });
  await ann.link.flush();
  await notes.updateOne({ _id: 1 }, { $set: { owner: 'bob' } });
  await db.collection('fs.files').updateOne({ _id: 'f' }, { $set: { 'metadata.owner': 'bob' } });
  for (const device of [ann, bob]) {
    await converge(db, [device], ['notes'], { owner: device.user });
    await converge(db, [device], ['fs.files'], { 'metadata.owner': device.user });
  }
  assert.deepEqual(
    [await contents(ann.db, 'fs.chunks'), await (await new GridFSBucket(bob.db).download('f')).text()],
    [[], 'contents'],
  );
});

test("a user cannot change or take another's documents, and the answers tell nothing of them", slow, async (t) => {
  const { db, site, bob, notes } = await setUp(t, [
    { _id: 'a', owner: 'ann', slug: 'secret', n: 'secret' },
    { _id: 'b', owner: 'bob', slug: 'b' },
  ]);
  await notes.createIndex({ owner: 1, slug: 1 }, { unique: true });
  const before = await contents(db, 'notes');
  const attempts = (id, slug) => [
    { id, update: { $set: { owner: 'bob' } } },
    { id, update: { $inc: { n: 1 } } },
    { id, update: { $set: { x: 1 } }, match: { slug } },
    { id, replace: { _id: id, owner: 'bob' }, base: { _id: id } },
    { id, delete: true },
    { id: 'new', insert: { _id: 'new', owner: 'ann', slug } },
    { id: 'b', update: { $set: { owner: 'ann', slug } } },
    { id, insert: { _id: id, owner: 'ann', slug, n: slug }, adopt: true },
  ];
  const answers = await judge(site, 'bob', attempts('a', 'secret'));
  assert.deepEqual(
    answers.map((reason) => reason?.code),
    [47, 47, 47, 47, undefined, 13, 13, 13],
  );
  assert.deepEqual(answers, await judge(site, 'bob', attempts('absent', 'unused')));

  await bob.collection('notes').insertOne({ _id: 'a', owner: 'bob' });
  await bob.settle();
  await bob.collection('notes').updateOne({ _id: 'a' }, { $set: { owner: 'bob' } }, { upsert: true });
  await bob.collection('notes').insertOne({ _id: 'c', owner: 'bob', slug: 'b' });
  assert.deepEqual(reasons(await bob.settle()), [
    ['a', 13],
    ['a', 13],
    ['c', 11000],
  ]);
  assert.deepEqual(await contents(db, 'notes'), before);
  await converge(db, [bob], ['notes'], { owner: 'bob' });
});

test('neither the order of errors nor a failing filter tells of a hidden document', slow, async (t) => {
  const { site, notes } = await setUp(t, [
    { _id: 'a', owner: 'ann', slug: 'secret' },
    ...['b', 'c'].map((_id) => ({ _id, owner: 'bob', slug: _id, zero: 0 })),
  ]);
  await notes.createIndex({ owner: 1, slug: 1 }, { unique: true });
  await notes.createIndex({ slug: 1 });
  const $expr = { $divide: [1, { $cond: [{ $eq: ['$slug', 'secret'] }, 0, 1] }] };
  const probes = (id, slug) => [
    { id: 'new', insert: { _id: 'new', owner: 'ann', slug } },
    { id: 'b', update: { $set: { owner: 'ann', slug } } },
    { id, insert: { _id: id, owner: 'ann' } },
  ];
  const failing = [
    { id: 'c', update: { $inc: { slug: 1 } } },
    { id: 'c', update: { $set: { slug: 'b' } } },
    { id: 'c', update: { $set: { x: 1 } }, filter: { zero: 1 } },
    { id: 'c', insert: { _id: 'c', owner: 'bob' } },
    { id: 'gone', update: { $set: { x: 1 } } },
  ];
  const attempts = (id, slug) => [
    ...probes(id, slug).flatMap((probe) => failing.flatMap((next) => [...together([probe, next]), probe, next])),
    { id, update: { $set: { x: 1 } }, filter: { $expr } },
    { id: 'b', update: { $set: { x: 1 } }, filter: { slug, $expr } },
  ];
  assert.deepEqual(
    await judge(site, 'bob', attempts('a', 'secret')),
    await judge(site, 'bob', attempts('absent', 'unused')),
  );
});

test("a user cannot read, change or take another's files, whole or half uploaded", slow, async (t) => {
  const { db, site, ann } = await setUp(t, [{ _id: 0 }]);
  await new GridFSBucket(ann.db).upload('a', 'secret', { id: 'whole', metadata: { owner: 'ann' } });
  await ann.collection('fs.chunks').insertOne({ _id: 'part', files_id: 'half', n: 0, data: Buffer.from('secret') });
  await ann.link.flush();
  await db.collection('fs.chunks').insertOne({ _id: 'direct', files_id: 'driver', n: 0, data: Buffer.from('secret') });
  const before = [await contents(db, 'fs.files'), await contents(db, 'fs.chunks')];
  for (const { _id, files_id: id } of await db.collection('fs.chunks').find().toArray()) {
    const answers = await judge(site, 'bob', [
      { c: 'fs.files', id, delete: true },
      { c: 'fs.files', id, insert: { _id: id, length: 6, chunkSize: 6, metadata: { owner: 'bob' } } },
      { c: 'fs.chunks', id: 'x', insert: { _id: 'x', files_id: id, n: 1 } },
      { c: 'fs.chunks', id: 'x', insert: { _id: 'x', files_id: [id], n: 1 } },
      { c: 'fs.chunks', id: _id, update: { $set: { files_id: 'mine' } } },
      { c: 'fs.chunks', id: _id, delete: true },
      { c: 'fs.chunks', id, discard: true },
    ]);
    assert.deepEqual(
      answers.map((reason) => reason?.code),
      [undefined, 13, 13, 2, 20, undefined, undefined],
    );
    assert.equal((await post(site, 'bob', { op: 'chunks', files: [{ c: 'fs.files', id, n: 0 }] })).size, 0);
  }
  assert.ok(
    !(await post(site, 'bob', { op: 'pull', collections: ['fs.chunks', 'satchel.uploads'] })).bytes.includes('secret'),
  );
  assert.deepEqual([await contents(db, 'fs.files'), await contents(db, 'fs.chunks')], before);
});

test('read and write are granted apart, and nothing is granted by default', slow, async (t) => {
  const grants = (user) =>
    user === 'ann'
      ? ownThings(user)
      : { notes: { read: { isPublic: true }, write: { owner: user } }, 'fs.files': { read: {} } };
  const { db, site, ann, bob, notes } = await setUp(t, [{ _id: 1, owner: 'ann', isPublic: true }], grants);
  await new GridFSBucket(ann.db).upload('a', 'shared', { id: 'f', metadata: { owner: 'ann' } });
  await ann.link.flush();
  await converge(db, [bob], ['fs.chunks']).then(() => converge(db, [bob], ['fs.files']));
  await bob.collection('notes').updateOne({ _id: 1 }, { $set: { owner: 'bob' } });
  await bob.collection('notes').deleteOne({ _id: 1 });
  await bob.collection('notes').insertOne({ _id: 2, owner: 'bob' });
  await new GridFSBucket(bob.db).delete('f');
  assert.deepEqual(reasons(await bob.settle()).slice(0, 2), [
    [1, 13],
    ['f', 13],
  ]);
  assert.equal(await notes.countDocuments(), 2);
  await converge(db, [bob], ['notes'], { isPublic: true });
  assert.equal(await eventually(async () => (await new GridFSBucket(bob.db).download('f')).text()), 'shared');

  const elsewhere = ['other', 'constructor', 'satchel.clients'].map((c) => ({ c, id: 1, insert: { _id: 1 } }));
  assert.deepEqual(
    (await judge(site, 'bob', elsewhere)).map(({ code }) => code),
    [13, 13, 13],
  );
  assert.throws(() => createSyncHandler({ db }), /authorize/);
});

test('a rejected file keeps its contents, and can be sent again', slow, async (t) => {
  const { db, ann } = await setUp(t, [{ _id: 0 }]);
  const bucket = new GridFSBucket(ann.db);
  await bucket.upload('a', 'contents', { id: 'f' });
  const [{ write }] = await ann.settle();
  await assert.rejects(bucket.download('f'), { code: 'ENOENT' });
  await ann.collection('fs.files').insertOne({ ...write.insert, metadata: { owner: 'ann' } });
  await ann.link.flush();
  assert.equal(await (await bucket.download('f')).text(), 'contents');
  await converge(db, [ann], ['fs.files', 'fs.chunks']);
});

test('a filter on an array does not steer the positional operator', slow, async (t) => {
  const members = [{ user: 'ann' }, { user: 'bob' }];
  const { ann, notes } = await setUp(t, [{ _id: 1, members, items: [{ k: 0 }, { k: 1 }, { k: 2 }] }], (user) => ({
    notes: own({ 'members.user': user }),
  }));
  await ann.collection('notes').updateOne({ 'items.k': 2 }, { $set: { 'items.$.done': true } });
  await ann.collection('notes').updateOne({ 'members.user': 'bob' }, { $set: { 'members.$.seen': true } });
  const expected = await ann.collection('notes').findOne();
  await ann.link.flush();
  assert.deepEqual(await notes.findOne(), expected);
});

test("a client id, checkpoint or database is no use under another user's name", slow, async (t) => {
  const { db, site, ann, notes } = await setUp(t, [{ _id: 'secret', owner: 'ann', n: 0 }]);
  const { client, checkpoint } = await ann.db.command({ syncState: 1 });
  await post(site, 'bob', { op: 'push', client, after: 0, confirmed: 0 }, [
    { c: 'notes', id: 1, stamp: 1, delete: true },
  ]);
  const page = await post(site, 'bob', { op: 'pull', client, checkpoint, collections: NAMES });
  assert.ok(page.begins && !page.bytes.includes('secret'));
  await ann.collection('notes').updateOne({}, { $inc: { n: 1 } });
  await ann.link.flush();
  assert.equal((await notes.findOne()).n, 1);

  ann.user = 'bob';
  await ann.collection('notes').insertOne({ _id: 'unsent', owner: 'bob' });
  await ann.reaches('unauthorized');
  assert.match(ann.link.status.error, /another user/);
  assert.equal(await db.collection('notes').countDocuments(), 1);
});

test('a user who is signed out hears nothing more, even on a request that was waiting', slow, async (t) => {
  let isSignedIn = true;
  const { ann, notes } = await setUp(t, [{ _id: 0 }], (user) => isSignedIn && ownThings(user));
  isSignedIn = false;
  await notes.insertOne({ _id: 1, owner: 'ann' });
  await ann.reaches('unauthorized');
  assert.deepEqual(await contents(ann.db, 'notes'), []);
});

test('only known operators on single ids pass, within limits', slow, async (t) => {
  const { db, site } = await setUp(t, [{ _id: 1, owner: 'ann', list: [1] }]);
  const before = await contents(db, 'notes');
  const answers = await judge(site, 'ann', [
    { id: { $gt: 0 }, update: { $set: { x: 1 } } },
    { id: /./, delete: true },
    { id: 1, update: [{ $set: { x: 1 } }] },
    { id: 1, update: {} },
    { id: 1, update: { $currentDate: { x: true } } },
    { id: 1, update: { $pull: { list: { $where: 'true' } } } },
    { id: 1, update: { $set: { x: 1 } }, match: { $expr: true } },
    { id: 1, replace: { $set: { x: 1 } }, base: { _id: 1, owner: 'ann', list: [1] } },
    { id: 1, update: { $set: 1 } },
    { id: 1, insert: { owner: 'ann' } },
    { id: 1, update: { $set: { at: FAR_FUTURE } } },
  ]);
  assert.deepEqual(
    answers.map((reason) => reason?.code),
    [2, 2, 2, 2, 2, 2, 2, 2, 9, 2, 2],
  );
  assert.deepEqual(await contents(db, 'notes'), before);

  const headers = { authorization: 'ann', 'content-type': 'application/bson' };
  const status = async (init) => (await fetch(site.url, { method: 'POST', headers, ...init })).status;
  const valid = serialize({ protocol: 2, op: 'pull', client: 'c', collections: [] });
  assert.equal(await status({ body: valid }), 200);
  for (let length = 0; length < valid.length; length += 7)
    assert.equal(await status({ body: valid.subarray(0, length) }), 400);
  assert.equal(await status({ body: Buffer.alloc(42 << 20) }), 413);
  assert.equal(await status({ body: valid, headers: { authorization: 'ann' } }), 415);
  assert.equal(await status({ body: valid, headers: { 'content-type': 'application/bson' } }), 401);
  assert.equal(await status({ method: 'GET' }), 405);
  assert.equal((await post(site, 'ann', { op: 'push', after: 0, confirmed: 0 }, [{ span: 2 }])).status, 400);

  const limited = await serveSync(t, db, ownThings, { requestsPerSecond: 2 });
  const burst = await Promise.all(
    Array.from({ length: 30 }, () => post(limited, 'ann', { op: 'pull', collections: [] })),
  );
  assert.deepEqual(new Set(burst.map(({ status }) => status)), new Set([200, 429]));
  const device = limited.device(['notes']);
  await device.collection('notes').insertOne({ owner: 'ann' });
  await device.link.flush();
});

test('a filter with an undefined value grants nothing', slow, async (t) => {
  const db = mongo.freshDb();
  await db.collection('notes').insertOne({ _id: 1 });
  const site = await serveSync(t, db, () => ({ notes: own({ owner: undefined }) }), { expectsFaults: true });
  const device = site.device(['notes']);
  await device.reaches('error');
  assert.match(site.faults[0].message, /owner' is undefined/);
  assert.deepEqual(await contents(device.db, 'notes'), []);
});

test('a filter that changes with each request is reported', slow, async (t) => {
  let [calls, isSteady] = [0, false];
  const site = await serveSync(t, mongo.freshDb(), () => ({ notes: { read: { n: isSteady ? 0 : calls++ } } }));
  const device = site.device(['notes']);
  await device.reaches('error');
  assert.match(device.link.status.error, /read filter change/);
  isSteady = true;
  await device.reaches('idle');
});

const snapshots = (device) => device.received.filter((bytes) => bytes.includes('\x08begins\0\x01')).length;

test('after a filter changes, the client takes a new snapshot and loses no pending write', slow, async (t) => {
  let teams = ['red', 'green'];
  const notes = ['red', 'green', 'blue'].flatMap((team) => [1, 2].map((i) => ({ _id: `${team}${i}`, team, n: 0 })));
  const { db, ann } = await setUp(t, notes, () => ({ notes: own({ team: { $in: teams } }) }));
  ann.goOffline();
  await ann.collection('notes').updateMany({ _id: /1/ }, { $inc: { n: 1 } });
  await ann.collection('notes').insertOne({ _id: 'new', team: 'green' });
  teams = ['green', 'blue'];
  assert.deepEqual(
    (await ann.settle()).map(({ documentId, write }) => [documentId, write]),
    [['red1', { update: { $inc: { n: 1 } } }]],
  );
  await converge(db, [ann], ['notes'], { team: { $in: teams } });
  assert.deepEqual(
    [snapshots(ann), await db.collection('notes').distinct('_id', { n: { $ne: 0 } })],
    [2, ['green1', 'new']],
  );
});

test('after history is lost, the client takes a new snapshot and loses no pending write', slow, async (t) => {
  const db = mongo.freshDb();
  const notes = db.collection('notes');
  await notes.insertMany([1, 2, 3].map((_id) => ({ _id, n: 0 })));
  const site = await serveSync(t, db, () => ({ notes: everything }));
  let losesAnswers = false;
  const through = async (url, init) => {
    const response = await fetch(url, init);
    if (losesAnswers) throw new TypeError('the answer was lost');
    return response;
  };
  const device = site.device(['notes'], { through });
  await device.reaches('idle');
  // One write that the server has without the client knowing, and one that it lacks.
  losesAnswers = true;
  await device.collection('notes').updateOne({ _id: 1 }, { $inc: { n: 1 } });
  await eventually(async () => assert.equal((await notes.findOne({ _id: 1 })).n, 1));
  device.goOffline();
  await device.collection('notes').updateOne({ _id: 1 }, { $inc: { n: 10 } });
  await notes.updateOne({ _id: 1 }, { $inc: { n: 100 } });
  await notes.deleteOne({ _id: 2 });
  await notes.insertOne({ _id: 4 });

  const { operationTime } = await db.command({ ping: 1 });
  await eventually(async () => {
    await mongo.client
      .db('filler')
      .collection('filler')
      .insertOne({ bytes: randomBytes(300_000) });
    const { ts } = await mongo.client
      .db('local')
      .collection('oplog.rs')
      .findOne({}, { projection: { ts: 1 } });
    assert.ok(ts.greaterThan(operationTime));
  });
  await site.restart();
  losesAnswers = false;
  assert.deepEqual(await device.settle(), []);
  await converge(db, [device], ['notes']);
  assert.deepEqual(
    [snapshots(device), await notes.find().toArray()],
    [2, [{ _id: 1, n: 111 }, { _id: 3, n: 0 }, { _id: 4 }]],
  );
});

test('a collection whose collation could widen a filter is refused', slow, async (t) => {
  const db = mongo.freshDb();
  await db.createCollection('notes', { collation: { locale: 'en', strength: 2 } });
  await db.collection('notes').insertOne({ owner: 'Ann', text: 'not for ann' });
  const errors = [];
  const authorize = () => ({ user: 'ann', collections: ownThings('ann') });
  const handler = createSyncHandler({ db, authorize, onError: (error) => errors.push(error) });
  t.after(() => handler.close());
  const body = encode({ protocol: 2, client: 'c', user: 'ann', op: 'pull', collections: ['notes'] });
  const headers = { 'content-type': 'application/bson' };
  const response = await handler(new Request('http://localhost/sync', { method: 'POST', headers, body }));
  assert.equal(response.ok, false);
  assert.match(errors[0].message, /'notes' cannot be synced: it has a default collation/);
});
