// What a device's migration does to synced documents and to its unsent writes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { serialize } from 'bson';
import { open } from 'satcheldb';
import { startReplicaSet } from '../support/deployments.mjs';
import { cutOff, goThrough, hold, pair, reasons } from './pair.mjs';
import { deployment, eventually, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);
const migrations = {
  1: (tx) => tx.collection('notes').updateMany({}, { $mul: { balance: 100 } }),
  2: (tx) =>
    tx.collection('notes').updateMany({}, [{ $set: { names: { $split: ['$name', ' '] } } }, { $unset: 'name' }]),
};
const before = (_id, balance = 12) => ({ _id, balance, name: 'Ada Lovelace' });
const after = (_id, balance = 1200, more = {}) => ({ _id, balance, names: ['Ada', 'Lovelace'], ...more });
const VERSIONED = { migrations: {}, opened: { migrations: {} } };
const sorted = (notes) => notes.find().sort({ _id: 1 }).toArray();

/** The same database under newer code, not yet syncing. */
async function upgraded(device, steps = migrations) {
  await device.link.stop();
  return open(device.db.databaseName, { storage: 'memory', migrations: steps }).ready();
}

/** Sends the outbox of a device whose sync is stopped, as a push would whose answer is lost. */
async function pushUnanswered(site, { db }) {
  const { client, user } = await db.command({ syncState: 1 });
  const { writes, ...batch } = await db.command({ readOutbox: 1 });
  const body = Buffer.concat([serialize({ protocol: 2, op: 'push', client, user, ...batch }), writes.buffer]);
  const headers = { authorization: user, 'content-type': 'application/bson' };
  assert.ok((await fetch(site.url, { method: 'POST', headers, body })).ok);
}

test('a migration happens once, whenever each device gets it', slow, async (t) => {
  const { site, a, b, notes, join, same } = await pair(t, mongo, [before(1)], VERSIONED);
  await site.restart({ migrations });
  const laptop = await join(await upgraded(a));
  await laptop.notes.insertOne(after(2));
  await goThrough(laptop);
  await b.reaches('outdated');
  assert.deepEqual(await sorted(b.notes), [before(1)]);
  const handle = await upgraded(b);
  assert.deepEqual(await sorted(handle.collection('notes')), [after(1)]);
  assert.equal((await handle.command({ syncState: 1 })).pending, 0);
  await same([laptop, await join(handle), await join(open('new', { storage: 'memory', migrations }))]);
  assert.deepEqual(await sorted(notes), [after(1), after(2)]);
});

test('unsent work goes through in the new shape, or is kept', slow, async (t) => {
  const { site, b, notes, join, same } = await pair(
    t,
    mongo,
    [1, 2, 3, 4, 5, 6, 7, 8].map((_id) => before(_id)),
    VERSIONED,
  );
  await cutOff(b);
  for (const _id of [1, 1, 2]) await b.notes.updateOne({ _id }, { $inc: { balance: 5 } });
  await b.notes.updateOne({ _id: 3 }, { $inc: { visits: 1 } });
  await b.notes.deleteOne({ _id: 4 });
  await b.notes.updateOne({ _id: 5, balance: { $gte: 10 } }, { $set: { isRich: true } });
  await b.notes.insertOne(before(9));
  await b.notes.updateOne({ _id: 9 }, { $set: { name: 'Ada King' } });
  await b.db.transaction(async (tx) => {
    await tx.collection('notes').updateOne({ _id: 6 }, { $inc: { balance: -1 } });
    await tx.collection('notes').updateOne({ _id: 7 }, { $inc: { balance: 1 } });
  });
  await notes.updateOne({ _id: 2 }, { $inc: { balance: 1 } });
  await notes.updateOne({ _id: 3 }, { $inc: { visits: 1 } });
  await notes.updateOne({ _id: 5 }, { $set: { balance: 5 } });
  await site.restart({ migrations });
  b.goOnline();
  await b.reaches('outdated');
  const phone = await join(await upgraded(b));
  assert.deepEqual(reasons(await phone.settle()), [
    [2, 112, after(2, 1700)],
    [5, 112, after(5, 1200, { isRich: true })],
  ]);
  assert.deepEqual(await phone.link.conflicts(), []);
  assert.deepEqual(await sorted(notes), [
    after(1, 2200),
    after(2, 1300),
    after(3, 1200, { visits: 2 }),
    after(5, 500),
    after(6, 1100),
    after(7, 1300),
    after(8),
    after(9, 1200, { names: ['Ada', 'King'] }),
  ]);
  await same([phone]);
});

test('transactions that cannot be converted are rejected whole', slow, async (t) => {
  const { site, b, notes, join, same } = await pair(
    t,
    mongo,
    [1, 2, 3].map((_id) => before(_id)),
    VERSIONED,
  );
  await cutOff(b);
  for (const to of [2, 3]) {
    await b.db.transaction(async (tx) => {
      await tx.collection('notes').updateOne({ _id: 1 }, { $inc: { balance: -1 } });
      await tx.collection('notes').updateOne({ _id: to }, { $inc: { balance: 1 } });
    });
  }
  await site.restart({ migrations });
  const phone = await join(await upgraded(b));
  assert.deepEqual(
    (await phone.settle()).map(({ documentId }) => documentId),
    [1, 2, 3],
  );
  assert.deepEqual(await sorted(notes), [after(1), after(2), after(3)]);
  await same([phone]);
});

test('writes whose answer was lost before the migration are not applied again', slow, async (t) => {
  const { site, b, notes, join, same } = await pair(t, mongo, [before(1), before(2)], VERSIONED);
  await b.link.stop();
  await b.notes.updateMany({}, { $inc: { balance: 1 } });
  await pushUnanswered(site, b);
  await b.notes.updateOne({ _id: 2 }, { $inc: { balance: 1 } });
  await site.restart({ migrations });
  const phone = await join(await upgraded(b));
  assert.deepEqual(reasons(await phone.settle()), [[2, 112, after(2, 1400)]]);
  assert.deepEqual(await sorted(notes), [after(1, 1300), after(2, 1300)]);
  await same([phone]);
});

test("a document that only the device's migration made is kept as rejected", slow, async (t) => {
  const copying = {
    async 1(tx) {
      for (const name of ['notes', 'local']) {
        for (const { _id } of await tx.collection(name).find().toArray())
          await tx.collection('other').insertOne({ _id });
      }
    },
  };
  const { db, site, b, join, same } = await pair(t, mongo, [before(1)], VERSIONED);
  await b.collection('local').insertOne({ _id: 'only here' });
  await site.restart({ migrations: copying });
  const phone = await join(await upgraded(b, copying));
  await eventually(async () =>
    assert.deepEqual(reasons(await phone.link.rejected()), [['only here', 112, { _id: 'only here' }]]),
  );
  assert.deepEqual(await db.collection('other').find().toArray(), [{ _id: 1 }]);
  await same([phone]);
});

for (const becomesVersioned of [false, true]) {
  const name = becomesVersioned ? 'until after the device has migrated' : 'at all';
  test(`where the server records no version ${name}, confirmed documents are left alone`, slow, async (t) => {
    const warned = t.mock.method(console, 'warn', () => {});
    const { site, b, notes, join, same } = await pair(t, mongo, [before(1), before(2), before(3)]);
    await cutOff(b);
    await b.notes.updateOne({ _id: 2 }, { $inc: { balance: 5 } });
    await b.notes.insertOne(before(4));
    await b.collection('local').insertOne({ _id: 1 });
    const steps = {
      ...migrations,
      async 3(tx) {
        await tx.collection('notes').deleteOne({ _id: 3 });
        await tx.collection('local').updateMany({}, { $set: { isMigrated: true } });
      },
    };
    const handle = await upgraded(b, steps);
    assert.deepEqual(await sorted(handle.collection('notes')), [before(1), before(2, 17), before(3), after(4)]);
    assert.equal((await handle.collection('local').findOne()).isMigrated, true);
    assert.equal(warned.mock.calls.length, 1);
    if (becomesVersioned) await site.restart({ migrations: steps });
    const phone = await join(handle);
    assert.deepEqual(reasons(await phone.settle()), becomesVersioned ? [[2, 112, before(2, 17)]] : []);
    assert.deepEqual(
      await sorted(notes),
      becomesVersioned ? [after(1), after(2), after(4)] : [before(1), before(2, 17), before(3), after(4)],
    );
    await same([phone]);
  });
}

test('a write to a document that the migration could not see is not sent in the old shape', slow, async (t) => {
  const collections = { notes: { indexes: [{ key: { until: 1 }, expireAfterSeconds: 0 }] } };
  const options = { migrations: {}, opened: { migrations: {}, collections } };
  const until = new Date(Date.now() + 3_600_000);
  const { site, b, notes, join } = await pair(t, mongo, [{ ...before(1), until }], options);
  await cutOff(b);
  await b.notes.updateOne({ _id: 1 }, { $inc: { balance: 5 } });
  const { mock } = t.mock.method(Date, 'now', () => until.getTime() + 1);
  const handle = await upgraded(b);
  mock.restore();
  await site.restart({ migrations });
  assert.equal((await (await join(handle)).settle()).length, 1);
  assert.equal((await notes.findOne()).balance, 1200);
});

test('a write in the old shape does not get through behind a later one that is rejected', slow, async (t) => {
  const { db, site, b, notes, join } = await pair(t, mongo, [before(1)], VERSIONED);
  await db.command({ collMod: 'other', validator: { isFine: true } });
  await cutOff(b);
  await b.notes.replaceOne({ _id: 1 }, before(1, 3));
  await b.notes.insertOne(before(2, 3));
  await b.db.transaction(async (tx) => {
    await tx.collection('notes').deleteMany({});
    await tx.collection('other').insertOne({});
  });
  await site.restart({ migrations });
  await (await join(await upgraded(b))).settle();
  assert.deepEqual(await sorted(notes), [after(1)]);
});

test('writes to a collection that the migration does not name go through as they are', slow, async (t) => {
  const opened = { migrations: {}, collections: { other: { capped: true, size: 1e6, max: 1 } } };
  const { db, site, b, join } = await pair(t, mongo, [], { migrations: {}, opened });
  await cutOff(b);
  await b.collection('other').insertMany([{}, {}, {}]);
  await site.restart({ migrations });
  await goThrough(await join(await upgraded(b)));
  assert.equal(await db.collection('other').countDocuments(), 3);
});

test('a write that was rejected before the migration converted it is still listed', slow, async (t) => {
  const { site, b, notes, join } = await pair(t, mongo, [before(1)], VERSIONED);
  await b.link.stop();
  await b.notes.updateOne({ _id: 1, isLocked: null }, { $set: { text: 'mine' } });
  await b.notes.updateOne({ _id: 1 }, { $inc: { balance: 1 } });
  await notes.updateOne({ _id: 1 }, { $set: { isLocked: true } });
  await pushUnanswered(site, b);
  await site.restart({ migrations });
  const phone = await join(await upgraded(b));
  assert.deepEqual(reasons(await phone.settle()), [[1, 112, after(1, 1300, { text: 'mine' })]]);
});

test('an old-shape write does not reach a document that has been deleted and made again', slow, async (t) => {
  const { site, b, notes, join, same } = await pair(t, mongo, [before(1), before(2)], VERSIONED);
  await hold(b, 'push');
  await b.notes.updateOne({ _id: 1 }, { $inc: { balance: 5 } });
  await notes.deleteOne({ _id: 1 });
  await same([b]);
  await b.link.stop();
  await b.notes.deleteOne({ _id: 2 });
  await b.notes.insertOne(before(2, 3));
  await notes.insertOne(before(1));
  await notes.updateOne({ _id: 2 }, { $set: { balance: 4 } });
  await site.restart({ migrations });
  const handle = await upgraded(b);
  await handle.collection('notes').updateOne({ _id: 2 }, { $inc: { balance: 1 } });
  await (await join(handle)).settle();
  assert.deepEqual(await sorted(notes), [after(1), after(2, 400)]);
});

test('an unsent edit that a migration moves into another document is kept', slow, async (t) => {
  const moving = {
    async 1(tx) {
      for (const { _id, body } of await tx.collection('notes').find().toArray())
        await tx.collection('other').insertOne({ _id, body });
      await tx.collection('notes').updateMany({}, { $unset: { body: 1 } });
    },
  };
  const all = [1, 2, 3].map((_id) => ({ _id, body: 'old' }));
  const { site, b, notes, join, same } = await pair(t, mongo, all, VERSIONED);
  await cutOff(b);
  await b.notes.updateOne({ _id: 1 }, { $set: { body: 'mine', title: 'mine' } });
  await b.notes.updateOne({ _id: 2 }, { $set: { title: 'mine' } });
  await site.restart({ migrations: moving });
  const phone = await join(await upgraded(b, moving));
  await phone.settle();
  await same([phone]);
  assert.deepEqual(
    (await phone.link.rejected())
      .map(({ collection, document }) => [collection, document])
      .sort(([a], [b]) => a.localeCompare(b)),
    [
      ['notes', { _id: 1, body: 'mine', title: 'mine' }],
      ['other', { _id: 1, body: 'mine' }],
    ],
  );
  assert.deepEqual(await sorted(notes), [{ _id: 1 }, { _id: 2, title: 'mine' }, { _id: 3 }]);
});

test('local data that a migration folds into a confirmed document is kept', slow, async (t) => {
  const folding = {
    async 1(tx) {
      for (const { _id, draft } of await tx.collection('local').find().toArray())
        await tx.collection('notes').updateOne({ _id }, { $set: { draft } });
      await tx.dropCollection('local');
    },
  };
  const { site, b, join, same } = await pair(t, mongo, [{ _id: 1 }, { _id: 2 }], VERSIONED);
  await b.collection('local').insertOne({ _id: 1, draft: 'mine' });
  await site.restart({ migrations: folding });
  const phone = await join(await upgraded(b, folding));
  await same([phone]);
  assert.deepEqual(reasons(await phone.link.rejected()), [[1, 112, { _id: 1, draft: 'mine' }]]);
});

test("a server's document that a local rule would refuse does not make the migration fail", slow, async (t) => {
  const rules = {
    validator: { n: { $type: 'number' } },
    validationLevel: 'strict',
    indexes: [{ key: { e: 1 }, unique: true }],
  };
  const options = { migrations: {}, opened: { migrations: {}, collections: { notes: rules } } };
  const { site, b, join, same } = await pair(
    t,
    mongo,
    [
      { n: 'text', e: 'A' },
      { n: 1, e: 'A' },
    ],
    options,
  );
  const steps = { 1: (tx) => tx.collection('notes').updateMany({}, [{ $set: { e: { $toLower: '$e' } } }]) };
  await site.restart({ migrations: steps });
  await same([await join(await upgraded(b, steps))]);
});

test('a new install does not bring back what a migration seeded, but sends what the app has added', slow, async (t) => {
  const seeding = {
    1: (tx) => tx.collection('notes').insertMany([{ _id: 'welcome' }, { _id: 'settings' }, { isSample: true }]),
    2: (tx) => tx.collection('notes').updateMany({}, { $set: { v: 2 } }),
  };
  const { a, notes, join, same } = await pair(t, mongo, [], { migrations: seeding, opened: { migrations: seeding } });
  await goThrough(a);
  await a.notes.deleteOne({ _id: 'welcome' });
  await a.notes.updateOne({ _id: 'settings' }, { $set: { theme: 'dark' } });
  await goThrough(a);
  const handle = open('seeded', { storage: 'memory', migrations: seeding });
  await handle.collection('notes').insertOne({ _id: 'own' });
  const fresh = await join(handle);
  await goThrough(fresh);
  await same([a, fresh]);
  assert.deepEqual(
    (await sorted(notes)).map(({ _id, isSample }) => isSample ?? _id),
    ['own', 'settings', true],
  );
});

test('converted writes do not bring back a document whose insert the server had already applied', slow, async (t) => {
  const { site, b, notes, join } = await pair(t, mongo, [], VERSIONED);
  await b.link.stop();
  await b.notes.insertOne(before(1));
  await pushUnanswered(site, b);
  await b.notes.updateOne({ _id: 1 }, { $inc: { balance: 1 } });
  await notes.deleteOne({ _id: 1 });
  await site.restart({ migrations });
  assert.deepEqual(reasons(await (await join(await upgraded(b))).settle()), [[1, 112, after(1, 1300)]]);
  assert.deepEqual(await sorted(notes), []);
});
