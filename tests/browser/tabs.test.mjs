// Several tabs and workers on one database.
import assert from 'node:assert/strict';
import { documentsIn, inAll, sharedBrowser, test } from './support.mjs';

const { tabs, another } = await sharedBrowser();

async function race({ db, c, failure }, position, rounds) {
  const users = db.collection('users');
  await users.createIndex({ email: 1 }, { unique: true });
  const [tickets, codes] = [[], []];
  for (let round = 0; round < rounds; round++) {
    const options = { upsert: true, returnDocument: 'after' };
    tickets.push((await c.findOneAndUpdate({ _id: 0 }, { $inc: { n: 1 } }, options)).n);
    if (round % 10 === 0) codes.push((await failure(users.insertOne({ email: round, position })))?.code ?? 0);
  }
  return { tickets, codes };
}

async function assertExactRace(racers, rounds) {
  const results = await inAll(racers, race, rounds);
  const tickets = results.flatMap(({ tickets }) => tickets).sort((a, b) => a - b);
  assert.deepEqual(
    tickets,
    Array.from({ length: racers.length * rounds }, (_, i) => i + 1),
  );
  const users = await documentsIn(racers[0], 'users');
  assert.equal(users.length, rounds / 10);
  for (const { email, position } of users) {
    const codes = results.map(({ codes }) => codes[email / 10]);
    assert.deepEqual(
      codes,
      racers.map((_, i) => (i === position ? 0 : 11000)),
    );
  }
  for (const tab of racers) assert.deepEqual(await documentsIn(tab), [{ _id: 0, n: tickets.length }]);
  await racers[0].run(({ db, validate }) => validate(db));
}

test('four tabs that race on a counter and a unique key end exactly right', async () => {
  await assertExactRace(await tabs(4), 250);
});

test('so do tabs without Web Locks', async () => {
  const racers = await tabs(3);
  await inAll(racers, ({ removeLocks }) => removeLocks());
  assert.equal(await racers[0].run(() => 'locks' in navigator), false);
  await assertExactRace(racers, 100);
});

test('a lock manager that never answers holds up only the first call', async () => {
  const [tab] = await tabs(1);
  const count = await tab.run(async ({ c }) => {
    navigator.locks.request = () => new Promise(() => {});
    for (let _id = 0; _id < 50; _id++) await c.insertOne({ _id });
    return c.countDocuments();
  });
  assert.equal(count, 50);
});

test('transfers between accounts from three tabs keep the total, in every snapshot', async () => {
  const bankers = await tabs(3);
  await bankers[0].run(({ c, range }) => c.insertMany(range(3, (_id) => ({ _id, balance: 100, moves: 0 }))));
  const totals = await inAll(bankers, async ({ db }, position) => {
    const seen = new Set();
    for (let round = 0; round < 30; round++) {
      await db.transaction(async (tx) => {
        const accounts = await tx.collection('c').find().toArray();
        seen.add(accounts.reduce((sum, { balance }) => sum + balance, 0));
        for (const [side, amount] of [-7, 7].entries()) {
          const { _id, balance, moves } = accounts[(position + round + side) % 3];
          await tx.collection('c').replaceOne({ _id }, { balance: balance + amount, moves: moves + 1 });
        }
      });
    }
    return [...seen];
  });
  assert.deepEqual(totals, [[300], [300], [300]]);
  assert.deepEqual(
    await documentsIn(bankers[1]),
    [0, 1, 2].map((_id) => ({ _id, balance: 100, moves: 60 })),
  );
});

test('a write that has resolved is seen by the next read in another tab, even if no message arrives', async () => {
  const pair = await tabs(2);
  await inAll(pair, ({ intercept }) => {
    const COMMITTED = 4;
    intercept(BroadcastChannel.prototype, 'postMessage', (post, _, signal) => signal === COMMITTED || post());
  });
  for (let n = 0; n < 20; n++) {
    const [writer, reader] = n % 3 ? pair : [pair[1], pair[0]];
    await writer.run(({ c }, n) => c.replaceOne({ _id: 0 }, { n }, { upsert: true }), n);
    const readPreference = n % 2 ? 'primary' : 'primaryPreferred';
    assert.deepEqual(await reader.run(({ c }, options) => c.findOne({}, options), { readPreference }), { _id: 0, n });
  }
});

test('the other three read preferences do not ask storage, and follow once they hear of a write', async () => {
  const [reader, writer] = await tabs(2);
  for (const readPreference of ['secondary', 'secondaryPreferred', 'nearest']) {
    await writer.run(({ c }, _id) => c.insertOne({ _id }), readPreference);
    await reader.run(async ({ c, until, readsOf, removeLocks }, readPreference) => {
      // Without a lease, 'primary' must ask every time.
      removeLocks();
      const read = (readPreference, _id) => c.findOne({ _id }, { readPreference });
      await until(() => read(readPreference, readPreference));
      await until(async () => (await readsOf(() => read(readPreference, 0))).transactions === 0);
      await until(async () => (await readsOf(() => read('primary', 0))).transactions === 1);
    }, readPreference);
  }
});

test("a tab honours another's new collection and unique index, and neither is blocked", async () => {
  const [a, b] = await tabs(2);
  await a.run(({ c }) => c.insertOne({ _id: 1, email: 'x' }));
  await b.run(({ db, c }) => Promise.all([db.createCollection('new'), c.createIndex({ email: 1 }, { unique: true })]));
  assert.equal((await a.run(({ c, failure }) => failure(c.insertOne({ email: 'x' })))).code, 11000);
  assert.equal(await a.run(async ({ db }) => (await db.collections()).length), 2);
});

test('a capped collection that two tabs fill keeps the last three, in order, over a reload', async () => {
  const pair = await tabs(2);
  await pair[0].run(async ({ db }) => void (await db.createCollection('c', { capped: true, size: 1e6, max: 3 })));
  for (let _id = 1; _id <= 5; _id++) await pair[_id % 2].run(({ c }, _id) => c.insertOne({ _id }), _id);
  for (const tab of pair) await tab.close();
  assert.deepEqual(await documentsIn(await another()), [{ _id: 3 }, { _id: 4 }, { _id: 5 }]);
});

test("a cursor and a transaction outlive another tab's checkpoint and its deleting of garbage", async () => {
  const [reader, writer] = await tabs(2);
  await writer.run(({ c, range, noise }) =>
    c.insertMany(range(2000, (_id) => ({ _id, n: 0, padding: noise(1000, _id) }))),
  );
  await writer.close();
  await reader.run(async ({ db, c, heard, until }) => {
    globalThis.cursor = c.find({}, { projection: { n: 1 }, batchSize: 10 });
    await cursor.next();
    const rewritten = heard('rewritten');
    let hasBegun = false;
    globalThis.snapshot = db.transaction(async (tx) => {
      const first = await tx.collection('c').findOne();
      hasBegun = true;
      await rewritten;
      return tx.collection('c').countDocuments({ n: first.n });
    });
    await until(() => hasBegun);
  });
  await (await another()).run(async ({ db, c, announce }) => {
    await c.updateMany({}, { $inc: { n: 1 } });
    await db.close();
    announce('rewritten');
  });
  assert.equal(await reader.run(() => snapshot), 2000);
  const ids = await reader.run(async () => (await cursor.toArray()).map(({ _id }) => _id));
  assert.deepEqual(
    ids,
    Array.from({ length: 1999 }, (_, i) => i + 1),
  );
});

for (const kind of ['dedicated', 'shared', 'service']) {
  test(`a ${kind} worker shares the database with a page`, async () => {
    const [tab] = await tabs(1);
    const outcome = await tab.run(async ({ c, files, inWorker, record, until }, kind) => {
      await c.insertOne({ _id: 0, n: 0 });
      const seen = await record(c.find());
      const working = inWorker(kind, async ({ c, files, noise, db }) => {
        for (let i = 0; i < 20; i++) await c.updateOne({}, { $inc: { n: 1 } });
        await files.upload('from the worker', noise(1e5));
        return typeof (await db.storage.persist());
      });
      for (let i = 0; i < 20; i++) await c.updateOne({}, { $inc: { n: 1 } });
      const persist = await working;
      await until(() => seen.at(-1)[0].n === 40);
      return [persist, (await files.downloadByName('from the worker')).size];
    }, kind);
    assert.deepEqual(outcome, ['boolean', 1e5]);
  });
}
