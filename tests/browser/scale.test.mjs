// What must not grow with the data: the work of opening, memory, stored bytes and the length of a task.
import assert from 'node:assert/strict';
import { chromium } from './harness/chromium.mjs';
import { chromiumOnly, sharedBrowser, test } from './support.mjs';

const MB = 1 << 20;
const MEMORY_CAP = 128 * MB;

// Chromium enforces the cap. Elsewhere the size of the memory, which never shrinks, shows that it would hold.
const { tabs, another } = await sharedBrowser({
  chromium: (profile) => chromium(profile, [`--js-flags=--wasm-max-mem-pages=${MEMORY_CAP / 65536}`]),
});

test('opening and one indexed find read as little of 500,000 documents as of 1,000', async (t) => {
  const [tab] = await tabs(1);
  const [small, large] = await tab.run(async ({ open, name, range, readsOf }) => {
    const reads = [];
    for (const count of [1000, 500_000]) {
      const filled = open(`${name}-${count}`, { cacheBytes: 32 << 20 });
      await filled.collection('c').createIndex({ n: 1 });
      for (let first = 0; first < count; first += 50_000) {
        await filled
          .collection('c')
          .insertMany(range(Math.min(count, 50_000), (i) => ({ _id: first + i, n: first + i })));
      }
      await filled.close();
      const find = () => open(`${name}-${count}`).collection('c').findOne({ n: 777 });
      reads.push(await readsOf(async () => (await find())._id));
    }
    return reads;
  });
  t.diagnostic(JSON.stringify({ small, large }));
  // Each tree is a level deeper.
  assert.ok(large.transactions <= small.transactions + 3 && large.bytes < 300_000);
});

test('opening 100 collections of 3 indexes reads as little as opening one', async (t) => {
  const [tab] = await tabs(1);
  const [one, many] = await tab.run(async ({ open, name, range, readsOf }) => {
    const reads = [];
    for (const count of [1, 100]) {
      const filled = open(`${name}-${count}`);
      for (const c of range(count, (i) => filled.collection(`c${i}`))) {
        await Promise.all([
          c.createIndexes(['a', 'b', 'c'].map((field) => ({ key: { [field]: 1 } }))),
          c.insertOne({ a: 1 }),
        ]);
      }
      await filled.close();
      reads.push(await readsOf(() => open(`${name}-${count}`).collection('c0').findOne({ a: 1 })));
    }
    return reads;
  });
  t.diagnostic(JSON.stringify({ one, many }));
  assert.ok(many.records <= one.records + 6 && many.bytes < 100_000);
});

test('stored bytes stay bounded while 1,000 documents come and go 50 times', async (t) => {
  const [tab] = await tabs(1);
  const { peak, idle } = await tab.run(async ({ c, db, name, range, noise, storedBytes }) => {
    await c.createIndex({ n: 1 });
    let peak = 0;
    for (let round = 0; round < 50; round++) {
      await c.insertMany(range(1000, (n) => ({ n, data: noise(1000, n) })));
      await c.deleteMany({});
      if (round % 7 === 0) peak = Math.max(peak, await storedBytes(name));
    }
    await db.close();
    return { peak, idle: await storedBytes(name) };
  });
  t.diagnostic(JSON.stringify({ peak, idle }));
  assert.ok(peak < 40 * MB && idle < 1 * MB);
});

test('reading all of 200 MB keeps memory near the cache budget', async (t) => {
  const [writer] = await tabs(1);
  await writer.run(async ({ open, name, range, noise }) => {
    const db = open(`${name}-large`, { cacheBytes: 32 << 20 });
    const data = noise(4000);
    for (let first = 0; first < 50_000; first += 1000) {
      await db.collection('c').insertMany(range(1000, (i) => ({ _id: first + i, data })));
    }
    await db.close();
  });
  await writer.close();
  const { count, memory } = await (await another()).run(async ({ open, name, watchWasm }) => {
    const wasm = watchWasm();
    const c = open(`${name}-large`, { cacheBytes: 32 << 20 }).collection('c');
    let count = (await c.findOne({ _id: 1 }))._id - 1;
    for await (const _ of c.find()) count++;
    return { count, memory: wasm.memory.buffer.byteLength };
  });
  t.diagnostic(`${Math.round(memory / MB)} MB with a cache of 32 MB`);
  assert.ok(count === 50_000 && memory < 48 * MB);
});

for (const isEncrypted of [false, true]) {
  test(`${isEncrypted ? 'an encrypted' : 'a'} 300 MB file streams in and out within 128 MB of memory`, async (t) => {
    const [tab] = await tabs(1);
    const { matching, memory } = await tab.run(async (app, isEncrypted) => {
      const { open, name, keyFrom, GridFSBucket, watchWasm, noise, deleteDatabase } = app;
      const wasm = watchWasm();
      const db = open(`${name}-file`, { ...(isEncrypted && { key: await keyFrom(1) }) });
      const [files, piece] = [new GridFSBucket(db), noise(1e6 + 1)];
      let [sent, received, matching] = [0, 0, 0];
      const source = new ReadableStream({ pull: (to) => (sent++ < 300 ? to.enqueue(piece) : to.close()) });
      const reader = files.openDownloadStream(await files.upload('large', source)).getReader();
      for (let { value } = await reader.read(); value; { value } = await reader.read()) {
        const isRight = (at) => value[at] === piece[(received + at) % piece.length];
        if ([0, value.length >> 1, value.length - 1].every(isRight)) matching += value.length;
        received += value.length;
      }
      await db.close();
      await deleteDatabase(db.databaseName, { force: true });
      return { matching, memory: wasm.memory.buffer.byteLength };
    }, isEncrypted);
    t.diagnostic(`${Math.round(memory / MB)} MB`);
    assert.ok(matching === 300 * (1e6 + 1) && memory <= MEMORY_CAP);
  });
}

test('running out of memory is an error, after which the database works', chromiumOnly('cap memory'), async () => {
  const [tab] = await tabs(1);
  const outcome = await tab.run(async ({ db, c, noise, failure }) => {
    await c.insertOne({ _id: 'kept' });
    const data = noise(5e6);
    const error = await failure(
      db.transaction(async (tx) => {
        for (let i = 0; i < 40; i++) await tx.collection('c').insertOne({ data });
      }),
    );
    await c.insertOne({ _id: 'later' });
    return [error.name, await c.distinct('_id')];
  });
  assert.deepEqual(outcome, ['MongoEngineCrashError', ['kept', 'later']]);
});
