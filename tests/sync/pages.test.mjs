// What a pull's pages hold: documents that JavaScript cannot express, a bounded size, and the server's time.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { BSONRegExp, ObjectId, serialize } from 'bson';
import { startReplicaSet } from '../support/deployments.mjs';
import { pullAll, pullNotes } from './pulls.mjs';
import { post, range } from './requests.mjs';
import { contents, converge, deployment, eventually, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);
const MAX_REPLY_BYTES = 4e6;

/** `doc` for the driver to send, with the byte 0xFF for each '~~', and the flag `g` on each regex /odd/i. */
function spoilt(doc) {
  const text = Buffer.from(serialize(doc)).toString('latin1');
  const bytes = Buffer.from(text.replaceAll('~~', '~\xff').replaceAll('odd\0i\0', 'odd\0g\0'), 'latin1');
  // The driver cannot send raw BSON, but lets an ObjectId write itself.
  return Object.assign(new ObjectId(), {
    serializeInto(buffer, at) {
      buffer[buffer.lastIndexOf(7, at - 1)] = 3;
      buffer.set(bytes, at);
      return bytes.length;
    },
  });
}

async function insertSpoilt(db, name, docs) {
  assert.equal((await db.command({ insert: name, documents: docs.map(spoilt) })).n, docs.length);
}

const regex = new BSONRegExp('odd', 'i');
const INVALID_TEXT = ['~~', { '~~': 1 }, { in: ['~~'] }, { in: new BSONRegExp('~~') }];
const ODD_REGEXES = [{ regex }, { in: [regex] }];
const isStorable = (doc) => !doc.includes('~\xff');

/** Waits until the device has the documents that match `filter`, except those that its engine cannot store. */
function catchesUp(db, device, name, filter) {
  return eventually(async () => {
    const expected = (await contents(db, name, filter)).filter(isStorable);
    assert.deepEqual(await contents(device.db, name), expected, device.link.status.error);
  });
}

for (const [kind, values] of Object.entries({ 'invalid UTF-8': INVALID_TEXT, 'the regex flag g': ODD_REGEXES })) {
  test(`no pull fails when documents with ${kind} come, change and go`, slow, async (t) => {
    const db = mongo.freshDb();
    const notes = db.collection('notes');
    const docs = (round, padding) =>
      values.flatMap((value, i) => [
        { _id: `${round}${i}`, owner: 'ann', value, padding },
        { _id: { round, value }, owner: 'ann', padding },
        ...(typeof value === 'string' ? [{ _id: round + value, owner: 'ann', padding }] : []),
      ]);
    await insertSpoilt(db, 'notes', docs('first', ''));
    // These are so large that each ends a page of the snapshot.
    for (const doc of docs('large', 'x'.repeat(2e6))) await insertSpoilt(db, 'notes', [doc]);
    const site = await serveSync(t, db, (user) => ({ notes: { read: user === 'ann' ? { owner: user } : {} } }));
    const [ann, admin] = ['ann', 'admin'].map((user) => site.device(['notes'], { user }));
    // An ordinary document follows each change, and shows that the pulls got past it.
    const same = async () => {
      await notes.insertOne({ owner: 'ann' });
      await catchesUp(db, ann, 'notes', { owner: 'ann' });
      await catchesUp(db, admin, 'notes');
    };
    await Promise.all([ann.reaches('idle'), admin.reaches('idle')]);
    await same();
    await insertSpoilt(db, 'notes', docs('second', ''));
    await same();
    const unstorable = (await contents(db, 'notes')).filter((doc) => !isStorable(doc));
    assert.equal((await ann.link.rejected()).length, unstorable.length);
    for (const change of [{ $unset: { padding: 1 } }, { $set: { owner: 'bob' } }, { $set: { owner: 'ann' } }]) {
      await notes.updateMany({}, change);
      await same();
    }
    await notes.deleteMany({});
    await same();
  });

  test(`no download fails for a file with ${kind}`, slow, async (t) => {
    const db = mongo.freshDb();
    const files = [...values, 'plain'].flatMap((value, i) => [{ _id: i, metadata: { value } }, { _id: { value } }]);
    const chunks = files.map(({ _id }, i) => ({ _id: i, files_id: _id, n: 0, data: Buffer.of(i) }));
    await insertSpoilt(db, 'fs.chunks', chunks);
    await insertSpoilt(
      db,
      'fs.files',
      files.map((file) => ({ ...file, length: 1, chunkSize: 1 })),
    );
    const device = (await serveSync(t, db, () => ({ 'fs.files': everything }))).device(['fs.files']);
    await device.reaches('idle');
    await catchesUp(db, device, 'fs.files');
  });
}

test('a read filter with a regex gets past text that is not UTF-8', slow, async (t) => {
  const db = mongo.freshDb();
  const read = { owner: /^a.n/i };
  const docs = (round) => ['an~~', 'ann'].map((owner, i) => ({ _id: round + i, owner }));
  await insertSpoilt(db, 'notes', docs('first'));
  const device = (await serveSync(t, db, () => ({ notes: { read } }))).device(['notes']);
  await device.reaches('idle');
  await insertSpoilt(db, 'notes', docs('second'));
  await catchesUp(db, device, 'notes', { owner: 'ann' });
  await db.collection('notes').deleteMany({});
  await catchesUp(db, device, 'notes');
});

test('a device may change and delete documents with the regex flag g', slow, async (t) => {
  const db = mongo.freshDb();
  await insertSpoilt(db, 'notes', [...ODD_REGEXES.map((value, _id) => ({ _id, value })), { _id: { regex } }]);
  const device = (await serveSync(t, db, () => ({ notes: everything }))).device(['notes']);
  await device.reaches('idle');
  for (const change of [{ $set: { a: 1 } }, [{ $set: { b: 1 } }]]) {
    await device.collection('notes').updateMany({}, change);
    const written = await contents(device.db, 'notes');
    await device.link.flush();
    assert.deepEqual(await contents(db, 'notes'), written);
  }
  await device.collection('notes').deleteMany({});
  await device.link.flush();
  assert.deepEqual(await contents(db, 'notes'), []);
});

async function setUp(t, notes = []) {
  const db = mongo.freshDb();
  for (const note of notes) await db.collection('notes').insertOne(note);
  return { db, notes: db.collection('notes'), site: await serveSync(t, db, () => ({ notes: everything })) };
}

const sized = (_id, bytes) => ({ _id, text: 'x'.repeat(bytes) });
const ids = (length, from = 0) => range(length, (i) => from + i);
const idsIn = (page) => page.sections.flatMap(({ c, docs }) => (c ? docs.map(({ _id }) => _id) : []));
const inTransaction = (work) => mongo.client.withSession((session) => session.withTransaction(() => work({ session })));

/** The ids in each page from `checkpoint` on, once `last` has come. No page of several documents is too large. */
function idsByPage(site, header, last) {
  return eventually(async () => {
    const pages = await pullAll(site, header);
    assert.ok(pages.flatMap(idsIn).includes(last));
    return pages;
  }).then((pages) => {
    for (const page of pages) assert.ok(page.bytes.length <= MAX_REPLY_BYTES || page.sections[0].docs.length === 1);
    return pages.map(idsIn).filter((some) => some.length > 0);
  });
}

test('the pages of a snapshot stay within 4 MB, whatever the sizes of its documents', slow, async (t) => {
  const sizes = [...Array(600).fill(10), ...Array(12).fill(1.3e6), 5e6, 10, 3.9e6, 3.9e6];
  const { site } = await setUp(
    t,
    sizes.map((bytes, i) => sized(i, bytes)),
  );
  assert.deepEqual((await idsByPage(site, {}, sizes.length - 1)).flat(), ids(sizes.length));
});

test('a transaction comes in one page if it fits, and in several if not', slow, async (t) => {
  const { db, site, notes } = await setUp(t);
  const device = site.device(['notes']);
  const { checkpoint } = (await pullAll(site)).at(-1);
  await notes.insertOne(sized(0, 2e6));
  await inTransaction((options) =>
    notes.insertMany(
      ids(4, 1).map((_id) => sized(_id, 6e5)),
      options,
    ),
  );
  await inTransaction((options) =>
    notes.insertMany(
      ids(15, 5).map((_id) => sized(_id, 9e5)),
      options,
    ),
  );
  const pages = await idsByPage(site, { checkpoint }, 19);
  assert.deepEqual([pages[0], pages[1], pages.flat()], [[0], [1, 2, 3, 4], ids(20)]);
  // A new handler has to read the history, from the middle of the transaction on.
  await site.restart();
  assert.deepEqual((await idsByPage(site, { checkpoint }, 19)).flat(), ids(20));

  await converge(db, [device], ['notes']);
  await device.db.transaction((tx) => tx.collection('notes').updateMany({}, { $inc: { n: 1 } }));
  assert.deepEqual(await device.settle(), []);
  await converge(db, [device], ['notes']);
  assert.equal(await notes.countDocuments({ n: 1 }), 20);
  assert.ok(device.received.every(({ length }) => length <= MAX_REPLY_BYTES));
});

test('documents that have grown since their events do not overfill a page', slow, async (t) => {
  const { site, notes } = await setUp(t);
  const { checkpoint } = (await pullAll(site)).at(-1);
  // A page is read at its transaction's time, so the events of the inserts stand for large documents.
  await inTransaction(async (options) => {
    await notes.insertMany(
      ids(12).map((_id) => ({ _id })),
      options,
    );
    await notes.updateMany({}, { $set: { text: 'x'.repeat(9e5) } }, options);
  });
  assert.deepEqual(new Set((await idsByPage(site, { checkpoint }, 11)).flat()), new Set(ids(12)));
});

for (const kind of ['changes', 'a snapshot']) {
  test(`in ${kind}, what a device overwrote comes once, and counts towards the size`, slow, async (t) => {
    const { site } = await setUp(t, [sized(1, 9e5)]);
    const start = { checkpoint: (await pullAll(site)).at(-1).checkpoint };
    const write = { c: 'notes', id: 1, stamp: 1, update: { $set: { text: 'y'.repeat(3.5e6) } } };
    assert.equal((await post(site, 'ann', { op: 'push', after: 0 }, [write])).seq, 1);
    await idsByPage(site, { ...start, client: 'another' }, 1);
    const pages = await pullAll(site, kind === 'changes' ? start : {});
    assert.ok(pages.every(({ bytes }) => bytes.length <= MAX_REPLY_BYTES));
    assert.deepEqual(pages.flatMap(idsIn), [1]);
    assert.deepEqual(pages[0].sections, [{ theirs: 1, last: 1, docs: [sized(1, 9e5)] }]);
    assert.ok(pages.slice(1).every(({ sections }) => sections.every(({ c }) => c)));
  });
}

test("a page's time is that of its position, and moves on while nothing changes", slow, async (t) => {
  const { db, site, notes } = await setUp(t);
  const start = (await pullAll(site)).at(-1);
  await notes.insertOne(sized(1, 2e6));
  await eventually(async () => {
    await db.collection('unsynced').insertOne({});
    assert.ok((await pullAll(site, { checkpoint: start.checkpoint })).at(-1).now - start.now > 2000);
  });
  const between = (await pullAll(site, { checkpoint: start.checkpoint })).at(-1).now;
  assert.ok(between <= (await db.command({ hello: 1 })).localTime);
  await notes.insertOne(sized(2, 2e6));
  await idsByPage(site, { checkpoint: start.checkpoint }, 2);
  const behind = await pullNotes(site, { checkpoint: start.checkpoint });
  assert.deepEqual([idsIn(behind), behind.now >= start.now, behind.now <= between], [[1], true, true]);
});

for (const [idLength, rest] of [
  [1e6, 0],
  [3e6, 0],
  [9e6, 0],
  [10_000, 2 ** 24 - 10_100],
]) {
  test(`pulls get past another user's document with an id of ${idLength} bytes`, slow, async (t) => {
    await mongo.client.db('admin').command({ setParameter: 1, wiredTigerEngineRuntimeConfig: 'cache_size=1G' });
    const db = mongo.freshDb();
    const notes = db.collection('notes');
    const site = await serveSync(t, db, (owner) => ({ notes: { read: { owner } } }));
    const start = (await pullAll(site)).at(-1).checkpoint;
    /** Pulls until the document comes. */
    async function follow(checkpoint, id) {
      for (let i = 0; i < 20; i++) {
        const page = await pullNotes(site, { checkpoint, waits: true, waitMS: 500 });
        ({ checkpoint } = page);
        assert.ok(page.status === 200 && checkpoint.length < 5000, site.faults[0]);
        if (page.sections.some(({ docs }) => docs.some(({ _id }) => _id === id))) return checkpoint;
      }
      assert.fail(`${id} never came`);
    }
    await notes.insertOne({ _id: 'before', owner: 'ann' });
    await notes.insertOne({ _id: 'x'.repeat(idLength), owner: 'bob', text: 'y'.repeat(rest) });
    await follow(start, 'before');
    await site.restart();
    const checkpoint = await eventually(() => follow(start, 'before'), 5000);
    await notes.insertOne({ _id: 'after', owner: 'ann' });
    const last = await follow(checkpoint, 'after');
    assert.ok((await pullAll(site, { checkpoint: last })).every(({ begins }) => !begins));
  });
}

test('the checkpoints of a snapshot stay small, however long the ids', slow, async (t) => {
  const db = mongo.freshDb();
  const ids = range(12, (i) => String.fromCharCode(97 + i).repeat(i === 7 ? 1 : 1_500_000));
  await db.collection('notes').insertMany(ids.map((_id) => ({ _id })));
  const pages = await pullAll(await serveSync(t, db, () => ({ notes: everything })));
  const sent = pages.flatMap(({ sections }) => sections.flatMap(({ docs }) => docs.map(({ _id }) => _id[0])));
  assert.equal(sent.join(''), 'abcdefghijkl');
  assert.ok(pages.every(({ checkpoint }) => checkpoint.length < 5000));
});
