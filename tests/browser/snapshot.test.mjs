// Cursors and transactions beside a second tab that keeps writing.
import assert from 'node:assert/strict';
import { chromiumOnly, sharedBrowser, test } from './support.mjs';

const { tabs } = await sharedBrowser();

/** Runs `write(c)` again and again until `stop()`, which gives how often. */
const keepWriting = ({ c }, write, pauseMS) => {
  const step = new Function(`return ${write}`)();
  let isStopped = false;
  const loop = async () => {
    let count = 0;
    for (; !isStopped; count++) await step(c).then(() => new Promise((resolve) => setTimeout(resolve, pauseMS)));
    return count;
  };
  const looping = loop();
  globalThis.stop = () => {
    isStopped = true;
    return looping;
  };
};

test('a large sorted result is in order and whole while another tab writes', async () => {
  const [reader, writer] = await tabs(2);
  await reader.run(async ({ c }) => {
    await c.insertMany(Array.from({ length: 20_000 }, (_, _id) => ({ _id, score: _id, text: 'x'.repeat(200) })));
  });
  const flip = (c) => c.updateMany({ _id: { $mod: [500, 1] } }, { $mul: { score: -1 } });
  await writer.run(keepWriting, String(flip), 0);
  const faults = await reader.run(async ({ c }) => {
    const faults = [];
    for (let round = 0; round < 15; round++) {
      const rows = await c.find().sort({ score: 1 }).limit(19_000).toArray();
      if (rows.length !== 19_000 || rows.some((row, i) => row.score < rows[i - 1]?.score)) faults.push(round);
    }
    return faults;
  });
  assert.ok((await writer.run(() => stop())) > 0);
  assert.deepEqual(faults, []);
});

test('a cursor outlasts a compaction by a tab that never heard from it', async () => {
  const [reader, writer] = await tabs(2);
  await reader.run(async ({ db, open, name, until }) => {
    await db.close();
    const c = open(name, { cacheBytes: 1000 }).collection('c');
    await c.insertMany(Array.from({ length: 300 }, (_, _id) => ({ _id, text: 'x'.repeat(5000) })));
    await c.compact();
    globalThis.cursor = c.find().batchSize(1);
    await cursor.next();
    await until(
      async () => (await navigator.locks.query()).held.map(({ name }) => / pins /.test(name)).join() === 'true',
    );
  });
  await writer.run(async ({ c }) => {
    await c.deleteMany({});
    await c.compact();
  });
  assert.equal(await reader.run(async () => (await cursor.toArray()).length), 299);
});

test('a slow transaction gets through while another tab keeps writing its document', async () => {
  const [slow, quick] = await tabs(2);
  await slow.run(({ c }) => c.insertOne({ _id: 1, n: 0 }));
  await quick.run(
    keepWriting,
    String((c) => c.updateOne({ _id: 1 }, { $inc: { n: 1 } })),
    50,
  );
  const runs = await slow.run(async ({ db }) => {
    let runs = 0;
    await db.transaction(async (tx) => {
      runs++;
      await tx.collection('c').updateOne({ _id: 1 }, { $inc: { n: 1000 } });
      await new Promise((resolve) => setTimeout(resolve, 120));
    });
    return runs;
  });
  const count = await quick.run(() => stop());
  assert.ok(runs <= 20, `${runs} runs`);
  assert.deepEqual(await slow.run(({ c }) => c.findOne()), { _id: 1, n: 1000 + count });
});

test('a tab that freezes during its turn holds up no write for good', chromiumOnly('pause a tab'), async () => {
  const [frozen, other] = await tabs(2);
  await frozen.run(({ db, c }) => {
    const bump = (collection) => collection.updateOne({ _id: 1 }, { $inc: { n: 1 } }, { upsert: true });
    let runs = 0;
    return new Promise((hasTurn) => {
      globalThis.done = db.transaction(async (tx) => {
        await bump(tx.collection('c'));
        if (++runs < 3) await bump(c);
        if (runs === 3) await new Promise((goOn) => hasTurn(void Object.assign(globalThis, { goOn })));
      });
    });
  });
  const devtools = await frozen.devtools();
  await devtools.send('Debugger.enable');
  await Promise.all([
    new Promise((resolve) => devtools.once('Debugger.paused', resolve)),
    devtools.send('Debugger.pause'),
  ]);
  await other.run(({ c }) => c.updateOne({ _id: 1 }, { $inc: { n: 10 } }));
  await devtools.send('Debugger.disable');
  await frozen.run(() => goOn() ?? done);
  assert.deepEqual(await other.run(({ c }) => c.findOne()), { _id: 1, n: 13 });
});
