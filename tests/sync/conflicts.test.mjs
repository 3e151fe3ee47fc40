// A value that a device overwrites without having seen it is kept, or merged by the app.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Double, Long } from 'satcheldb';
import { sync } from 'satcheldb/sync';
import { startReplicaSet } from '../support/deployments.mjs';
import { cutOff, goThrough, hold, pair, versions } from './pair.mjs';
import { deployment, eventually, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);
const set = (fields) => ({ $set: fields });
const NOTE = {
  text: 'base',
  n: 0,
  tags: ['x', 'y'],
  items: [
    { k: 1, qty: 1 },
    { k: 2, qty: 2 },
  ],
  at: { x: 0, y: 0 },
};
const item = (k, fields) => (notes, _id) => notes.updateOne({ _id, 'items.k': k }, set(fields));

/** What one device does, what the other does later without having seen that, and whether that is a conflict. */
const CASES = [
  [set({ text: 'theirs' }), set({ text: 'mine' }), true],
  [set({ text: 'same' }), set({ text: 'same' }), false],
  [set({ text: 'theirs' }), set({ title: 'mine' }), false],
  [set({ text: 'theirs' }), { $unset: { text: 1 } }, true],
  [{ $unset: { text: 1 } }, set({ text: 'mine' }), true],
  [set({ title: 'theirs' }), { $rename: { text: 'title' } }, true],
  [set({ 'at.x': 1 }), set({ 'at.y': 1 }), false],
  [set({ 'at.x': 1 }), set({ at: { x: 0, y: 1 } }), true],
  [{ $inc: { n: 1 } }, { $inc: { n: 1 } }, false],
  [{ $inc: { n: 1 } }, set({ n: 7 }), true],
  [{ $push: { tags: 'z' } }, { $pull: { tags: 'x' } }, false],
  [{ $push: { tags: 'z' } }, { $pop: { tags: 1 } }, true],
  [{ $push: { tags: 'z' } }, set({ tags: [] }), true],
  [item(1, { 'items.$.qty': 2 }), item(1, { 'items.$.qty': 5 }), true],
  [item(1, { 'items.$.qty': 2 }), item(2, { 'items.$.qty': 5 }), false],
  [item(1, { 'items.$.qty': 2 }), item(1, { 'items.$.done': true }), false],
  [item(1, { 'items.$.qty': 2 }), { $pull: { items: { k: 1 } } }, true],
  [set({ title: 'theirs' }), (notes, _id) => notes.replaceOne({ _id }, { ...NOTE, text: 'mine' }), true],
  [set({ text: 'theirs' }), (notes, _id) => notes.deleteOne({ _id }), true],
  [(notes, _id) => notes.deleteOne({ _id }), (notes, _id) => notes.deleteOne({ _id }), false],
];

const run = (write, notes, _id) => (typeof write === 'function' ? write(notes, _id) : notes.updateOne({ _id }, write));

for (const pullsFirst of [false, true]) {
  test(
    `a conflict is kept exactly where an unseen value is lost${pullsFirst ? ', after a rebase' : ''}`,
    slow,
    async (t) => {
      const bases = CASES.map((_, _id) => ({ _id, ...NOTE }));
      const { db, a, b, notes, same } = await pair(t, mongo, bases);
      const release = await hold(b, 'push');
      const serial = db.collection('serial');
      await serial.insertMany(bases);
      await cutOff(b);
      const expected = [];
      for (const [_id, [first, second, isConflict]] of CASES.entries()) {
        await Promise.all([run(first, a.notes, _id), run(second, b.notes, _id)]);
        await run(first, serial, _id).then(() => run(second, serial, _id));
        const [mine, theirs] = [await b.notes.findOne({ _id }), await a.notes.findOne({ _id })];
        if (isConflict) expected.push({ base: bases[_id], mine, theirs });
      }
      await a.notes.insertOne({ _id: 'last' });
      await goThrough(a);
      if (pullsFirst) {
        b.goOnline();
        await eventually(async () => assert.ok(await b.notes.findOne({ _id: 'last' })));
      }
      release();
      assert.deepEqual(await b.settle(), []);
      assert.deepEqual(await versions(b), expected);
      assert.deepEqual(await notes.find({ _id: { $ne: 'last' } }).toArray(), await serial.find().toArray());
      await same();
      await eventually(() => assert.equal(b.link.status.conflicts, expected.length));
      await b.link.dismiss([(await b.link.conflicts())[0].id]);
      assert.deepEqual(await versions(b), expected.slice(1));
      await b.link.dismiss();
      assert.deepEqual(await versions(b), []);
    },
  );
}

test('overwriting a value that a pull has shown is no conflict, although older writes are unsent', slow, async (t) => {
  const { b, notes } = await pair(t, mongo, [{ _id: 1, text: 'base' }]);
  const release = await hold(b, 'push');
  await b.notes.updateOne({ _id: 1 }, set({ title: 'mine' }));
  await notes.updateOne({ _id: 1 }, set({ text: 'theirs' }));
  await eventually(async () => assert.equal((await b.notes.findOne()).text, 'theirs'));
  await b.notes.updateOne({ _id: 1 }, set({ text: 'theirs, edited' }));
  release();
  await goThrough(b);
});

test('typing on after a pull that the text hid is one conflict, not a merged-away one', slow, async (t) => {
  const { b, notes } = await pair(t, mongo, [{ _id: 1, text: 'base' }]);
  const release = await hold(b, 'push');
  for (const text of ['m', 'mi']) await b.notes.updateOne({ _id: 1 }, set({ text }));
  await notes.updateOne({ _id: 1 }, set({ text: 'theirs', seen: true }));
  await eventually(async () => assert.ok((await b.notes.findOne()).seen));
  await b.notes.updateOne({ _id: 1 }, set({ text: 'mine' }));
  release();
  await b.settle();
  assert.deepEqual(
    (await versions(b)).map(({ base, theirs }) => [base.text, theirs.text]),
    [['base', 'theirs']],
  );
});

test('an upsert that meets a document overwrites it, and keeps it', slow, async (t) => {
  const { a, b, notes } = await pair(t, mongo);
  await cutOff(a, b);
  for (const [text, device] of Object.entries({ a, b })) {
    await device.notes.updateOne({ _id: 1 }, set({ text }), { upsert: true });
    await device.notes.replaceOne({ _id: 2 }, { text }, { upsert: true });
  }
  await goThrough(a);
  assert.deepEqual(await b.settle(), []);
  const both = (text) => [1, 2].map((_id) => ({ _id, text }));
  assert.deepEqual(await notes.find().toArray(), both('b'));
  assert.deepEqual(
    await versions(b),
    both('a').map((theirs, i) => ({ base: null, mine: both('b')[i], theirs })),
  );
});

test('resolve merges once, in whichever tab, and what it declines or fails at stays listed', slow, async (t) => {
  const logged = t.mock.method(console, 'error', () => {});
  const resolve = {
    notes({ base, mine, theirs }) {
      if (!mine) return theirs;
      if (mine._id === 'throws') throw new Error('no');
      if (mine._id === 'declined') return undefined;
      return mine._id === 'dropped' ? null : { ...mine, text: [base.text, mine.text, theirs.text].join() };
    },
  };
  const ids = ['merged', 'deleted', 'dropped', 'declined', 'throws'];
  const all = ids.map((_id) => ({ _id, text: 'base' }));
  const { a, b, notes, same } = await pair(t, mongo, all, { resolve });
  sync(b.db, b.options);
  await cutOff(b);
  await a.notes.updateMany({}, set({ text: 'theirs', starred: true }));
  await b.notes.updateMany({ _id: { $ne: 'deleted' } }, set({ text: 'mine' }));
  await b.notes.deleteOne({ _id: 'deleted' });
  await goThrough(a);
  assert.deepEqual(await b.settle(), []);
  await same();
  assert.deepEqual(await notes.find().sort({ _id: 1 }).toArray(), [
    { _id: 'declined', text: 'mine', starred: true },
    { _id: 'deleted', text: 'theirs', starred: true },
    { _id: 'merged', text: 'base,mine,theirs', starred: true },
    { _id: 'throws', text: 'mine', starred: true },
  ]);
  assert.deepEqual(
    (await b.link.conflicts()).map(({ documentId }) => documentId),
    ['declined', 'throws'],
  );
  assert.match(logged.mock.calls[0].arguments[0], /resolve.notes failed/);
  for (const wrong of [{ notes: 1 }, { 'fs.files'() {} }]) {
    assert.throws(() => sync(b.db, { ...b.options, resolve: wrong }), { name: 'MongoInvalidArgumentError' });
  }
});

test('flush() waits for the merge', slow, async (t) => {
  const resolve = { notes: ({ mine, theirs }) => ({ ...mine, text: mine.text + theirs.text }) };
  const { b, notes } = await pair(t, mongo, [{ _id: 1, text: '' }], { resolve });
  await cutOff(b);
  await notes.updateOne({}, set({ text: 'theirs' }));
  await b.notes.updateOne({}, set({ text: 'mine ' }));
  await goThrough(b);
  assert.equal((await notes.findOne()).text, 'mine theirs');
});

test(
  'flush() waits for a merge that is under way, which keeps the types of the fields that it passes on',
  slow,
  async (t) => {
    const [asked, allowed] = [Promise.withResolvers(), Promise.withResolvers()];
    const merge = async ({ mine, theirs }) => {
      asked.resolve();
      await allowed.promise;
      return { ...mine, text: mine.text + theirs.text };
    };
    const note = { _id: 1, long: Long.fromInt(5), double: new Double(2), text: '' };
    const { b, notes } = await pair(t, mongo, [note], { resolve: { notes: merge } });
    await cutOff(b);
    await notes.updateOne({}, set({ text: 'theirs' }));
    await b.notes.updateOne({}, set({ text: 'mine ' }));
    b.goOnline();
    await asked.promise;
    const flushed = b.link.flush();
    await b.db.command({ ping: 1 }).then(allowed.resolve);
    await flushed;
    assert.equal(
      await notes.countDocuments({ text: 'mine theirs', long: { $type: 'long' }, double: { $type: 'double' } }),
      1,
    );
  },
);
