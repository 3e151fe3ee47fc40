// Electron's pieces: Node with files on disk at one end of a port, and Chromium at the other.
import assert from 'node:assert/strict';
import { EventEmitter } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';
import { SMALL_JOB } from '../apps/job.mjs';
import { apps, bundled, launch, pageWith, scratch, site, visit } from '../support.mjs';

/** Like a MessagePortMain, the bridge between the two carries plain data and bytes, and no Blobs. */
const BRIDGE = `
  const pack = (message) => JSON.stringify(message, function (key, value) {
    if (this[key] instanceof Blob) throw new Error('a Blob cannot cross');
    return this[key] instanceof Uint8Array ? { bytes: [...this[key]] } : value;
  });
  const unpack = (text) => JSON.parse(text, (_, value) => (value?.bytes ? new Uint8Array(value.bytes) : value));`;

const WINDOW = `import { connect, GridFSBucket } from 'satcheldb/remote'; import { find, madeUpPlaces, store } from './job.mjs';
  ${BRIDGE}
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = ({ data }) => toMain(pack(data));
  globalThis.fromMain = (text) => port1.postMessage(unpack(text));
  const api = { open: () => connect(port2), GridFSBucket };
  Object.assign(globalThis, { api, find, madeUpPlaces, store });`;

async function windowOn(t, origin, db, serve) {
  const { pack, unpack } = new Function(`${BRIDGE} return { pack, unpack };`)();
  const { page } = await visit(t, origin);
  const port = new EventEmitter();
  port.postMessage = (message) => page.evaluate((text) => fromMain(text), pack(message)).catch(() => {});
  await page.exposeFunction('toMain', (text) => void port.emit('message', { data: unpack(text) }));
  page.on('close', () => port.emit('close'));
  serve(db, port);
  return page;
}

test("windows share the main process's database, and one that closes lets go of its transaction", async (t) => {
  const app = await apps();
  const require = createRequire(join(app, 'package.json'));
  const [{ open }, { serve }] = [require('satcheldb'), require('satcheldb/remote')];
  const collections = { zips: { validator: { $jsonSchema: { required: ['city'] } } } };
  const db = open('main', { path: scratch(), collections });
  t.after(() => db.close());
  const origin = await site(t, { '/index.html': pageWith('/main.js'), '/main.js': await bundled(app, WINDOW) });
  const [first, second] = [await windowOn(t, origin, db, serve), await windowOn(t, origin, db, serve)];

  await second.evaluate(() => {
    const counted = api.open().live((db) => db.collection('zips').countDocuments());
    counted.subscribe((count) => Object.assign(globalThis, { count }));
  });
  await first.evaluate(async () => void (await store(api, madeUpPlaces(500), 300_000)));
  await second.waitForFunction(() => globalThis.count === 500);
  assert.deepEqual(await second.evaluate(() => find(api)), SMALL_JOB);

  const uuid = await first.evaluate(async () => {
    const remote = api.open();
    globalThis.session = remote.startSession();
    session.startTransaction();
    await remote.collection('zips').deleteMany({}, { session });
    return String(session.id.id);
  });
  await first.close();
  await db.collection('zips').insertOne({ city: 'MAIN' });
  await second.waitForFunction(() => globalThis.count === 501);
  const lsid = { id: new (require('satcheldb').UUID)(uuid) };
  const commit = db.command({ commitTransaction: 1, lsid, txnNumber: 1, autocommit: false });
  await assert.rejects(commit, { codeName: 'NoSuchTransaction' });
});

test("a second process on one profile's IndexedDB gets an error that names the likely cause", async (t) => {
  const source = `import { open } from 'satcheldb';
    globalThis.write = () => open('shop').collection('c').insertOne({}).then(() => 'stored', (error) => error.message);`;
  const origin = await site(t, {
    '/index.html': pageWith('/main.js'),
    '/main.js': await bundled(await apps(), source),
  });
  const writeIn = async (profile) => {
    const context = await launch(profile);
    t.after(() => context.close());
    const page = await context.newPage();
    await page.goto(origin);
    return page.evaluate(() => write());
  };
  // Chromium, unlike Electron, refuses a profile that is in use, so the two share only its storage.
  const [first, second] = [scratch(), scratch()];
  assert.equal(await writeIn(first), 'stored');
  fs.mkdirSync(join(second, 'Default'));
  fs.symlinkSync(join(first, 'Default/IndexedDB'), join(second, 'Default/IndexedDB'));
  assert.match(await writeIn(second), /another process/);
});
