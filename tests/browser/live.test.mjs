// Live queries, change streams, tailable cursors and expiry, from one tab to another and over a reload.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { documentsIn, sharedBrowser, test } from './support.mjs';

const { tabs, another } = await sharedBrowser();

const emitted = (tab, count) =>
  tab.run(({ until }, count) => until(() => seen.length >= count && JSON.parse(JSON.stringify(seen))), count);

test("a live query emits once for each of another tab's commits that changes it", async () => {
  const [watcher, writer] = await tabs(2);
  await watcher.run(async ({ c, record }) => {
    globalThis.seen = await record(c.find({ n: { $gt: 0 } }).sort({ n: -1 }));
  });
  const rows = [
    { _id: 2, n: 2 },
    { _id: 1, n: 1 },
  ];
  await writer.run(
    ({ db }, rows) =>
      db.transaction(async (tx) => {
        for (const row of rows) await tx.collection('c').insertOne(row);
      }),
    rows,
  );
  await emitted(watcher, 2);
  await writer.run(async ({ db, c, failure }) => {
    await c.insertOne({ _id: 3, n: 0 });
    await failure(c.insertOne({ _id: 1, n: 9 }));
    await failure(
      db.transaction((tx) =>
        tx
          .collection('c')
          .deleteMany({})
          .then(() => Promise.reject(new Error())),
      ),
    );
    await c.updateOne({ _id: 1 }, { $set: { n: 3 } });
  });
  await emitted(watcher, 3);
  assert.ok(await watcher.run(() => seen[1][0] === seen[2][1]), 'the unchanged row is the same object');
  await writer.run(({ c }) => c.deleteMany({ n: { $gt: 0 } }));
  assert.deepEqual(await emitted(watcher, 4), [[], rows, [{ _id: 1, n: 3 }, rows[0]], []]);
});

test("another tab's unrelated writes and checkpoints do not run a query again", async () => {
  const [watcher, writer] = await tabs(2);
  await writer.run(({ c, range }) => c.insertMany(range(5000, (_id) => ({ _id, group: _id % 10 }))));
  await watcher.run(async ({ db, record }) => {
    globalThis.runs = 0;
    globalThis.seen = await record(db.live((live) => ++runs && live.collection('c').countDocuments({ group: 3 })));
  });
  await writer.run(async ({ db, c }) => {
    for (let i = 0; i < 40; i++) await c.updateOne({ _id: i * 10 }, { $set: { touched: true } });
    await c.updateMany({ group: 4 }, { $set: { touched: true } });
    await db.close();
  });
  await watcher.run(({ c }) => c.deleteOne({ _id: 3 }));
  assert.deepEqual([await emitted(watcher, 2), await watcher.run(() => runs)], [[500, 499], 2]);
});

test('a live query hears of a write whose tab closed straight after it', async () => {
  const [watcher, writer] = await tabs(2);
  await watcher.run(async ({ c, record }) => {
    globalThis.seen = await record(c.find());
  });
  await writer.run(({ c }) => c.insertOne({ _id: 1 }));
  await writer.close();
  assert.deepEqual(await emitted(watcher, 2), [[], [{ _id: 1 }]]);
});

test('expiry reaches a subscriber, for a document from a tab that has gone', async () => {
  const [watcher, writer] = await tabs(2);
  await writer.run(({ c }) => c.createIndex({ at: 1 }, { expireAfterSeconds: 0 }));
  await watcher.run(async ({ c, record }) => {
    globalThis.seen = await record(c.find({}, { projection: { at: 0 } }));
  });
  await writer.run(async ({ db, c }) => {
    await c.insertMany([{ _id: 1, at: new Date(Date.now() + 1500) }, { _id: 2 }]);
    await db.close();
  });
  await watcher.run(({ until }) => until(() => seen.at(-1).length === 1));
  assert.deepEqual(await watcher.run(() => seen.at(-1)), [{ _id: 2 }]);
});

test('what expired while no tab was open is gone at the first read, and frees its unique key', async () => {
  const [tab] = await tabs(1);
  await tab.run(async ({ c }) => {
    await c.createIndex({ at: 1 }, { expireAfterSeconds: 1 });
    await c.insertMany([
      { _id: 1, at: new Date() },
      { _id: 2, at: 'yesterday' },
      { _id: 3, at: 0 },
    ]);
  });
  await tab.close();
  await sleep(1100);
  const again = await another();
  assert.deepEqual(await documentsIn(again), [
    { _id: 2, at: 'yesterday' },
    { _id: 3, at: 0 },
  ]);
  await again.run(({ c }) => c.insertOne({ _id: 1 }));
});

test('a change stream follows another tab, and its token gives every later change once after a reload', async () => {
  const [watcher, writer] = await tabs(2);
  await watcher.run(async ({ c }) => {
    globalThis.stream = await c.watch().ready();
    globalThis.first = stream.next();
  });
  await writer.run(({ c }) => c.insertMany([{ _id: 1 }, { _id: 2 }]));
  const token = await watcher.run(
    async () => (await first).documentKey._id === 1 && JSON.stringify(stream.resumeToken),
  );
  await watcher.close();
  await writer.run(async ({ db, c }) => {
    await c.updateOne({ _id: 1 }, { $set: { n: 1 } });
    await db.transaction((tx) => tx.collection('c').deleteOne({ _id: 2 }));
  });
  await writer.close();
  const events = await (await another()).run(async ({ c }, token) => {
    const [stream, events] = [c.watch([], { resumeAfter: JSON.parse(token), maxAwaitTimeMS: 50 }), []];
    for (let event = await stream.tryNext(); event; event = await stream.tryNext()) {
      events.push([event.operationType, event.documentKey._id, event.updateDescription?.updatedFields ?? null]);
    }
    return events;
  }, token);
  assert.deepEqual(events, [
    ['insert', 2, null],
    ['update', 1, { n: 1 }],
    ['delete', 2, null],
  ]);
});

test("two tabs' streams see racing writes in one order, which is the stored one", async () => {
  const pair = await tabs(2);
  for (const tab of pair) {
    await tab.run(async ({ db }) => {
      globalThis.seen = [];
      await db
        .watch()
        .on('change', (event) => seen.push(event.documentKey._id))
        .ready();
    });
  }
  const write = async ({ c }, tab) => {
    for (let i = 0; i < 50; i++) await c.insertOne({ _id: `${tab} ${i}` });
  };
  await Promise.all(pair.map((tab, i) => tab.run(write, i)));
  const stored = (await documentsIn(pair[0])).map(({ _id }) => _id);
  for (const tab of pair) assert.deepEqual(await emitted(tab, 100), stored);
});

test("a tailable cursor waits for another tab's documents without polling", async () => {
  const [reader, writer] = await tabs(2);
  await reader.run(async ({ db, c, until, readsOf, sleep }) => {
    await db.createCollection('c', { capped: true, size: 1e6 });
    globalThis.seen = [];
    void (async () => {
      for await (const { _id } of c.find({ level: 'error' }, { tailable: true, awaitData: true })) seen.push(_id);
    })();
    await until(async () => (await readsOf(() => sleep(1200))).transactions === 0);
  });
  await writer.run(async ({ c }) => {
    for (let _id = 0; _id < 6; _id++) await c.insertOne({ _id, level: _id % 2 ? 'error' : 'info' });
  });
  assert.deepEqual(await emitted(reader, 3), [1, 3, 5]);
});
