// Filters that are checked again, writes that fall with their insert, and what a rejection keeps.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GridFSBucket } from 'satcheldb';
import { startReplicaSet } from '../support/deployments.mjs';
import { cutOff, goThrough, hold, pair, reasons } from './pair.mjs';
import { converge, deployment, eventually, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);

test('of two devices that pass the same guard, only the first gets through', slow, async (t) => {
  const fields = { v: 1, stock: 1, used: 0, limit: 1, name: 'Tea', tags: ['x'] };
  const guarded = [
    (notes, _id) => notes.updateOne({ _id, v: 1 }, { $inc: { v: 1 } }),
    (notes, _id) => notes.findOneAndUpdate({ _id, stock: { $gt: 0 } }, { $inc: { stock: -1 } }),
    (notes, _id) => notes.updateMany({ _id, $expr: { $lt: ['$used', '$limit'] } }, { $inc: { used: 1 } }),
    (notes, _id, by) => notes.replaceOne({ _id, v: 1 }, { v: 2, by }),
    (notes, _id, by) => notes.updateOne({ _id, v: 1 }, [{ $set: { v: { $add: ['$v', 1] }, by } }]),
    (notes, _id, name) =>
      notes.updateOne({ _id, name: 'TEA' }, { $set: { name } }, { collation: { locale: 'en', strength: 1 } }),
    (notes, _id) => notes.updateOne({ _id, $expr: { $eq: ['$v', '$$v'] } }, { $inc: { v: 1 } }, { let: { v: 1 } }),
    (notes, _id, by) => notes.updateOne({ _id, $jsonSchema: { not: { required: ['by'] } } }, { $set: { by } }),
    (notes, _id, by) => notes.updateOne({ _id, tags: 'x' }, { $set: { 'tags.$': by } }),
    (notes, _id, by) =>
      by === 'a' ? notes.updateOne({ _id }, { $inc: { v: 1 } }) : notes.deleteOne({ $and: [{ _id }, { v: 1 }] }),
  ];
  const all = guarded.map((_, _id) => ({ _id, ...fields }));
  const { a, b, notes, same } = await pair(t, mongo, all);
  await cutOff(a, b);
  for (const [by, device] of Object.entries({ a, b })) {
    for (const [_id, write] of guarded.entries()) await write(device.notes, _id, by);
  }
  const [first, second] = [await a.notes.find().toArray(), await b.notes.find().toArray()];
  await goThrough(a);
  assert.deepEqual(
    reasons(await b.settle()),
    all.map(({ _id }) => [_id, 112, second[_id] ?? null]),
  );
  assert.deepEqual(await notes.find().toArray(), first);
  await same();
});

test(
  'a guard that still holds lets both through, and one that fails is excused if nothing would change',
  slow,
  async (t) => {
    const { a, b, notes, same } = await pair(t, mongo, [{ _id: 1, stock: 5, unread: true, tags: ['x', 'y'] }]);
    await cutOff(a, b);
    for (const [by, device] of Object.entries({ a, b })) {
      await device.notes.updateOne({ $expr: { $gt: ['$stock', 0] } }, { $inc: { stock: -1 } });
      await device.notes.updateMany({ tags: 'x' }, { $pull: { tags: 'x' } });
      await device.db.transaction(async (tx) => {
        await tx.collection('notes').updateMany({ unread: true }, { $set: { unread: false } });
        await tx.collection('other').insertOne({ _id: by });
      });
    }
    await goThrough(a, b);
    assert.deepEqual(await notes.findOne(), { _id: 1, stock: 3, unread: false, tags: ['y'] });
    await same();
    assert.equal(await a.collection('other').countDocuments(), 2);
  },
);

test('a long list in a filter is not sent with each document', slow, async (t) => {
  const codes = Array.from({ length: 2000 }, (_, i) => `code ${i}`);
  const { a } = await pair(
    t,
    mongo,
    codes.map((code) => ({ code })),
  );
  await cutOff(a);
  await a.notes.updateMany({ code: { $in: codes } }, { $set: { seen: true } });
  assert.ok((await a.db.command({ readOutbox: 1 })).writes.length() < 1000 * 200);
  await goThrough(a);
});

for (const fillers of [0, 1500]) {
  test(`writes fall with their insert, with ${fillers} others in between`, slow, async (t) => {
    const { a, b, notes, same } = await pair(t, mongo);
    await cutOff(a, b);
    for (const [by, device] of Object.entries({ a, b })) {
      await device.notes.insertMany([1001, 1002, 1003].map((_id) => ({ _id, by })));
    }
    for (let _id = 0; _id < fillers; _id++) await b.collection('other').insertOne({ _id, text: 'x'.repeat(2000) });
    await b.notes.updateOne({ _id: 1001 }, { $set: { text: 'mine' } });
    await b.notes.deleteOne({ _id: 1002 });
    await b.db.transaction(async (tx) => {
      await tx.collection('notes').updateOne({ _id: 1003 }, { $inc: { n: 1 } });
      await tx.collection('notes').insertOne({ _id: 'beside' });
    });
    await goThrough(a);
    assert.deepEqual(reasons(await b.settle()), [
      [1001, 11000, { _id: 1001, by: 'b', text: 'mine' }],
      [1002, 11000, null],
      [1003, 11000, { _id: 1003, by: 'b', n: 1 }],
      ['beside', 47, { _id: 'beside' }],
    ]);
    assert.deepEqual(
      await notes.find().toArray(),
      [1001, 1002, 1003].map((_id) => ({ _id, by: 'a' })),
    );
    await same();
    await b.notes.updateOne({ _id: 1001 }, { $set: { seen: true } });
    await b.link.flush();
    assert.equal((await notes.findOne({ _id: 1001 })).seen, true);
  });
}

test(
  'the edits of a deleted document are one rejection with its whole text, even if the pull comes first',
  slow,
  async (t) => {
    const { b, notes, same } = await pair(t, mongo, [{ _id: 1, title: 'List', text: '', v: 0 }]);
    const release = await hold(b, 'push');
    const alphabet = 'abcdefghijklmnopqrstuvwxyz';
    for (let v = 0; v < 26; v++) {
      await b.notes.updateOne({ _id: 1, v }, { $set: { text: alphabet.slice(0, v + 1) }, $inc: { v: 1 } });
    }
    await notes.deleteOne({ _id: 1 });
    await same();
    release();
    await assert.rejects(b.link.flush(), /rejected a write/);
    const rejected = await b.link.rejected();
    assert.deepEqual(reasons(rejected), [[1, 47, { _id: 1, title: 'List', text: alphabet, v: 26 }]]);
    await b.notes.insertOne(rejected[0].document);
    await b.link.flush();
    assert.equal((await notes.findOne()).text, alphabet);
  },
);

test(
  'a later rejection of the same document does not replace the version that an earlier one keeps',
  slow,
  async (t) => {
    const { db, a } = await pair(t, mongo, [{ _id: 1 }]);
    await db.command({ collMod: 'notes', validator: { text: { $exists: false } } });
    for (const text of ['first', 'second']) {
      await a.notes.updateOne({ _id: 1 }, { $set: { text } });
      await a.settle();
    }
    assert.deepEqual(
      (await a.link.rejected()).map(({ document }) => document.text),
      ['first', 'second'],
    );
    await eventually(() => assert.equal(a.link.status.rejected, 2));
  },
);

test('a file that is rejected with its transaction is one entry, and can be sent again', slow, async (t) => {
  const { db, a, b, same } = await pair(t, mongo);
  await db.command({ collMod: 'notes', validator: { isFine: true } });
  const contents = 'x'.repeat(600_000);
  await a.db.transaction(async (tx) => {
    await new GridFSBucket(tx).upload('a', contents, { id: 'f' });
    await tx.collection('notes').insertOne({ _id: 1 });
  });
  const rejected = await a.settle();
  assert.deepEqual(
    rejected.map(({ collection }) => collection),
    ['fs.files', 'notes'],
  );
  await a.collection('fs.files').insertOne(rejected[0].document);
  await a.link.flush();
  await same();
  assert.equal(await (await new GridFSBucket(b.db).download('f')).text(), contents);
});

test('the contents of a file whose id another device has taken are kept', slow, async (t) => {
  const { a, b, same } = await pair(t, mongo);
  await cutOff(a, b);
  await new GridFSBucket(a.db).upload('a', 'the first', { id: 'f' });
  await new GridFSBucket(b.db).upload('b', 'second', { id: 'f' });
  await goThrough(a);
  await b.settle();
  await same();
  const chunks = (await b.link.rejected()).filter(({ collection }) => collection === 'fs.chunks');
  assert.deepEqual(
    chunks.map(({ document }) => document.data.toString()),
    ['second'],
  );
  assert.equal(await (await new GridFSBucket(b.db).download('f')).text(), 'the first');
});

test('the id of a file that is still downloading is taken', slow, async (t) => {
  const { a, b, same } = await pair(t, mongo);
  const release = await hold(b, 'chunks');
  await new GridFSBucket(a.db).upload('a', 'the first', { id: 'f' });
  await eventually(() => assert.equal(b.link.status.downloads, 1));
  await assert.rejects(new GridFSBucket(b.db).upload('b', 'second', { id: 'f' }), { code: 11000 });
  await assert.rejects(b.collection('fs.files').insertOne({ _id: 'f' }), { code: 11000 });
  release();
  await same();
});

test('two pipelines that give the same document do not pass as one', slow, async (t) => {
  const { a, b } = await pair(t, mongo, [{ _id: 1, n: 1 }]);
  await cutOff(a, b);
  for (const { notes } of [a, b]) await notes.updateOne({}, [{ $set: { n: { $add: ['$n', 1] } } }]);
  await goThrough(a);
  assert.deepEqual(reasons(await b.settle()), [[1, 112, { _id: 1, n: 2 }]]);
});

test(
  'a file whose delete is rejected with its transaction comes back whole, beside one that took its id',
  slow,
  async (t) => {
    const { db, a, b, same } = await pair(t, mongo);
    await db.command({ collMod: 'notes', validator: { isFine: true } });
    for (const id of ['kept', 'replaced']) await new GridFSBucket(b.db).upload(id, 'old', { id });
    await goThrough(b);
    await same();
    await cutOff(b);
    await new GridFSBucket(a.db).delete('replaced');
    await b.db.transaction(async (tx) => {
      for (const id of ['kept', 'replaced']) await new GridFSBucket(tx).delete(id);
      await tx.collection('notes').insertOne({});
    });
    await new GridFSBucket(b.db).upload('new', 'new', { id: 'replaced' });
    await goThrough(a);
    assert.deepEqual(
      (await b.settle()).map(({ collection }) => collection),
      ['fs.files', 'fs.files', 'notes'],
    );
    await same();
    await converge(db, [a, b], ['fs.chunks']);
  },
);

test(
  'a write that a proxy refuses for its size is rejected, and the others go through in smaller requests',
  slow,
  async (t) => {
    const { a, notes, same } = await pair(t, mongo);
    const { fetch } = a.options;
    a.options.fetch = async (url, init) =>
      init.body.length > 100_000 ? new Response('', { status: 413 }) : fetch(url, init);
    await a.link.stop();
    const text = 'x'.repeat(200_000);
    await a.notes.insertMany(
      Array.from({ length: 50 }, (_, _id) => ({ _id, text: _id === 20 ? text : text.slice(-9000) })),
    );
    await a.notes.updateOne({ _id: 20 }, { $set: { seen: true } });
    await a.start();
    assert.deepEqual(reasons(await a.settle()), [[20, 10334, { _id: 20, text, seen: true }]]);
    assert.equal(await notes.countDocuments(), 49);
    await same();
  },
);

test('a rejected file does not cost a later upload under its id its contents', slow, async (t) => {
  const { db, a, b, same } = await pair(t, mongo);
  await db.command({ collMod: 'fs.files', validator: { filename: 'second' } });
  const [bucket, { fetch }] = [new GridFSBucket(a.db), a.options];
  // The second upload stays unsent until the first one's rejection has come.
  a.options.fetch = (url, init) =>
    init.body.length > 500_000 && a.link.status.rejected === 0
      ? Promise.reject(new TypeError('down'))
      : fetch(url, init);
  await a.link.stop();
  await bucket.upload('first', 'first', { id: 'f' });
  await bucket.delete('f');
  await bucket.upload('second', 'x'.repeat(1e6), { id: 'f', chunkSizeBytes: 1e6 });
  await a.start();
  await a.settle();
  await same();
  for (const { db } of [a, b]) assert.equal((await new GridFSBucket(db).download('f')).size, 1e6);
  assert.equal((await a.link.rejected()).length, 1);
});
