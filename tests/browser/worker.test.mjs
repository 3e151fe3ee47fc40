import assert from 'node:assert/strict';
import { test } from 'node:test';
import { browserFor, bundle } from './harness/index.mjs';

test('an engine in a worker shares the database with other tabs, with a key, live queries and Blobs', async (t) => {
  const browser = await browserFor(t);
  const [first, second] = [await browser.tab(), await browser.tab()];
  const connect = async ({ open }, worker) => {
    if (worker) WebAssembly.instantiate = () => Promise.reject(new Error('the page must run no engine'));
    const key = await crypto.subtle.importKey('raw', new Uint8Array(32), 'AES-GCM', false, ['encrypt', 'decrypt']);
    globalThis.db = await open('shop', { worker, ...(key && { key }) }).ready();
  };
  await first.run(connect, true);
  await second.run(connect, false);
  await first.run(async ({ GridFSBucket }) => {
    globalThis.seen = new Promise((resolve) =>
      db.live((db) => db.collection('c').findOne()).subscribe((found) => found && resolve(found)),
    );
    await new GridFSBucket(db).upload('a', new Blob(['x'.repeat(5e6)], { type: 'text/plain' }));
  });
  await second.run(async () => void (await db.collection('c').insertOne({ _id: 1 })));
  assert.deepEqual(await first.run(() => seen), { _id: 1 });
  const file = await first.run(async ({ open, GridFSBucket }) => {
    await db.changePassphrase('new');
    await db.close();
    const blob = await new GridFSBucket(open('shop', { worker: true, passphrase: 'new' })).downloadByName('a');
    return [blob.type, (await blob.text()) === 'x'.repeat(5e6)];
  });
  assert.deepEqual(file, ['text/plain', true]);
});

test("after a trap in the app's worker, the call fails and the next one works", async (t) => {
  const trapOnRequest = `
    import '/worker.js';
    const { now } = Date;
    let isArmed = false;
    addEventListener('message', ({ data }) => { isArmed ||= data === 'trap'; });
    Date.now = () => { if (!isArmed) return now(); isArmed = false; throw new Error('a trap'); };`;
  const browser = await browserFor(t, { ...(await bundle({ worker: 'satcheldb/worker' })), '/own.js': trapOnRequest });
  const outcome = await (await browser.tab()).run(async ({ open }) => {
    const worker = new Worker('/own.js', { type: 'module' });
    const c = open('shop', { worker }).collection('c');
    await c.insertOne({});
    worker.postMessage('trap');
    // Upkeep may meet the trap before the call does.
    const crash = new Promise((resolve) => open('shop').on('error', resolve));
    await c.findOne().catch(() => {});
    return [(await crash).name, await c.countDocuments()];
  });
  assert.deepEqual(outcome, ['MongoEngineCrashError', 1]);
});

test("a page uses the database that an app's worker serves", async (t) => {
  const server = "import { open, serve } from '/app.js'; setTimeout(() => serve(open('shop'), self), 200);";
  const browser = await browserFor(t, {
    ...(await bundle({ app: './pkg/dist/standalone/satcheldb.js' })),
    '/server.js': server,
  });
  const outcome = await (await browser.tab()).run(async ({ connect, GridFSBucket }) => {
    const db = connect(new Worker('/server.js', { type: 'module' }));
    const files = new GridFSBucket(db);
    const id = await files.upload('a', new Blob(['x'.repeat(1e5)]));
    return [db.databaseName, (await files.download(id)).size];
  });
  assert.deepEqual(outcome, ['shop', 1e5]);
});
