// The client behind proxies and rate limits, and on networks that fail without saying so.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { test } from 'node:test';
import { deserialize, serialize } from 'bson';
import { startReplicaSet } from '../support/deployments.mjs';
import { post, range } from './requests.mjs';
import { converge, deployment, eventually, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(() => startReplicaSet({ args: ['--setParameter', 'enableTestCommands=1'] }));

/** The first document of a request's body, if it is not empty, and the bytes after it. */
const headerOf = (body) => (body.length > 0 ? deserialize(body, { allowObjectSmallerThanBufferSize: true }) : {});
const writesOf = (body) => body.subarray(body.length > 0 ? Buffer.from(body).readInt32LE() : 0);

/** An idle device whose requests go through `network.through`. `network.sent` has their headers. */
async function setUp(t, options) {
  const db = mongo.freshDb();
  const site = await serveSync(t, db, () => ({ notes: everything }), options);
  const network = { through: fetch, sent: [], count: (op) => network.sent.filter((it) => it.op === op).length };
  const through = (url, init) => {
    network.sent.push({ ...headerOf(init.body), hasWrites: writesOf(init.body).length > 0 });
    return network.through(url, init);
  };
  const device = site.device(['notes'], { through });
  await device.reaches('idle');
  await eventually(() => assert.ok(network.sent.at(-1).waits));
  const states = new Set();
  device.link.subscribe(({ state }) => states.add(state));
  return { db, site, device, network, states, notes: device.collection('notes') };
}

/** A `fetch` through a proxy that ends each request after 2 s, with `status` or else by closing its connection. */
async function startProxy(t, site, status) {
  const proxy = { cuts: 0 };
  const server = createServer((incoming, outgoing) => {
    const forwarded = request(site.url, { method: 'POST', headers: incoming.headers }, (answer) => {
      clearTimeout(timer);
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
    });
    const timer = setTimeout(() => {
      proxy.cuts++;
      if (status) outgoing.writeHead(status).end();
      else outgoing.destroy();
    }, 2000);
    outgoing.once('close', () => {
      clearTimeout(timer);
      forwarded.destroy();
    });
    incoming.pipe(forwarded.on('error', () => {}));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  proxy.fetch = (_, init) => fetch(`http://127.0.0.1:${server.address().port}/`, init);
  return proxy;
}

for (const status of [undefined, 502, 504]) {
  test(
    `the client learns the time limit of a proxy that ${status ? `answers ${status}` : 'hangs up'}`,
    slow,
    async (t) => {
      const { db, site, device, network, states, notes } = await setUp(t);
      const proxy = await startProxy(t, site, status);
      network.through = proxy.fetch;
      await notes.insertOne({ _id: 1 });
      // In the end, several pulls in a row wait and are answered.
      await eventually(() => assert.ok(network.sent.slice(-3).every(({ waits, waitMS }) => waits && waitMS < 2000)));
      await notes.insertOne({ _id: 2 });
      await device.link.flush();
      await converge(db, [device], ['notes']);
      assert.ok(network.sent.findLast(({ op }) => op === 'push').waitMS < 2000);
      assert.ok(proxy.cuts > 0 && !states.has('offline'));
    },
  );
}

test('a push that is given little time answers with how far it has come', slow, async (t) => {
  const site = await serveSync(t, mongo.freshDb(), () => ({ notes: everything }));
  await post(site, 'ann', { op: 'pull', collections: ['notes'] });
  const admin = mongo.client.db('admin');
  const data = { failCommands: ['commitTransaction'], blockConnection: true, blockTimeMS: 600 };
  await admin.command({ configureFailPoint: 'failCommand', mode: 'alwaysOn', data });
  t.after(() => admin.command({ configureFailPoint: 'failCommand', mode: 'off' }));
  const writes = range(5000, (id) => ({ c: 'notes', id, stamp: 1, insert: { _id: id } }));
  const { status, seq } = await post(site, 'ann', { op: 'push', after: 0, waitMS: 500 }, writes);
  assert.ok(status === 200 && seq < writes.length);
});

test('a server that stalls is an error, not a lost network', slow, async (t) => {
  let stall;
  const authorize = async () => {
    await stall?.promise;
    return { user: 'ann', collections: { notes: everything } };
  };
  const { site, device, network, states, notes } = await setUp(t, { authorize });
  network.through = (await startProxy(t, site)).fetch;
  stall = Promise.withResolvers();
  await notes.insertOne({});
  await device.reaches('error');
  assert.match(device.link.status.error, /can be reached, but did not answer in time/);
  stall.resolve();
  await device.link.flush();
  assert.ok(!states.has('offline'));
});

test('each 429 is followed by a longer wait, and by as long as Retry-After says', slow, async (t) => {
  const { device, network, states, notes } = await setUp(t);
  const delays = [];
  const { setTimeout } = globalThis;
  /** Has the next `times` pushes refused, and gives the delay after each, which passes at once. */
  async function refuse(times, headers) {
    let isRefused = false;
    delays.length = 0;
    network.through = async (url, init) => {
      if (headerOf(init.body).op !== 'push' || delays.length >= times) return fetch(url, init);
      isRefused = true;
      return new Response('', { status: 429, headers });
    };
    const timers = t.mock.method(globalThis, 'setTimeout', (wake, delay, ...rest) => {
      if (!isRefused || wake.name !== 'wake') return setTimeout(wake, delay, ...rest);
      isRefused = false;
      delays.push(delay);
      return setTimeout(wake);
    });
    await notes.insertOne({});
    await eventually(() => assert.equal(delays.length, times));
    await device.reaches('idle');
    timers.mock.restore();
    return delays;
  }
  assert.ok((await refuse(7)).at(-1) >= 8000);
  assert.ok((await refuse(1, { 'retry-after': '120' }))[0] >= 120_000);
  // By the server's clock, however wrong the device's is.
  const dated = { date: 'Mon, 01 Jan 2001 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2001 00:02:00 GMT' };
  assert.ok((await refuse(1, dated))[0] >= 120_000);
  assert.ok((await refuse(1, { 'retry-after': new Date(Date.now() + 600_000).toUTCString() }))[0] >= 120_000);
  assert.deepEqual(states, new Set(['idle', 'syncing']));
});

/** Makes the next pull hang for good, as on a connection that has died unnoticed. Resolves to its signal. */
async function loseNextPull({ db, network }) {
  const lost = Promise.withResolvers();
  network.through = (url, init) => {
    if (!headerOf(init.body).waits) return fetch(url, init);
    network.through = fetch;
    lost.resolve(init.signal);
    return once(init.signal, 'abort').then(() => init.signal.throwIfAborted());
  };
  await db.collection('notes').insertOne({});
  return lost.promise;
}

test('retry() cuts a waiting pull, without a change of state', slow, async (t) => {
  const setting = await setUp(t);
  const { db, device, states } = setting;
  await loseNextPull(setting);
  await db.collection('notes').insertOne({});
  device.link.retry();
  await converge(db, [device], ['notes']);
  assert.deepEqual([...states], ['idle']);
});

test('flush() costs no pull but the one that confirms it', slow, async (t) => {
  const { device, network, notes } = await setUp(t);
  const before = network.count('pull');
  for (let i = 0; i < 30; i++) {
    await notes.insertOne({});
    await device.link.flush();
  }
  assert.ok(network.count('pull') - before < 45);
});

test("the state is 'offline' as soon as the browser says so", slow, async (t) => {
  const browser = new EventTarget();
  for (const name of ['addEventListener', 'removeEventListener']) globalThis[name] = browser[name].bind(browser);
  const setting = await setUp(t);
  t.after(() => {
    for (const name of ['addEventListener', 'removeEventListener']) delete globalThis[name];
  });
  const { device, network } = setting;
  const signal = await loseNextPull(setting);
  network.through = () => Promise.reject(new TypeError('no network'));
  browser.dispatchEvent(new Event('offline'));
  assert.deepEqual([device.link.status.state, signal.aborted], ['offline', true]);
  network.through = fetch;
  browser.dispatchEvent(new Event('online'));
  await device.reaches('idle');
});

test('no write leaves the outbox while the server cannot be reached', slow, async (t) => {
  const { device, network, notes } = await setUp(t);
  device.goOffline();
  await device.reaches('offline');
  for (let i = 0; i < 3; i++) {
    await notes.insertOne({});
    device.link.retry();
    await eventually(() => assert.ok(network.count('push') > i));
  }
  assert.ok(network.sent.every(({ hasWrites }) => !hasWrites));
  assert.deepEqual(await device.settle(), []);
});

test('a write is sent again if the answer to its push turns out to be untrue', slow, async (t) => {
  const { db, device, network, notes } = await setUp(t);
  network.through = async (url, init) => {
    const write = writesOf(init.body);
    if (write.length === 0) return fetch(url, init);
    network.through = fetch;
    // As from a primary whose last writes are then rolled back.
    const answer = serialize({ seq: 1, stamp: deserialize(write).stamp, size: 0 });
    return new Response(answer, { headers: { 'content-type': 'application/bson' } });
  };
  await notes.insertOne({ _id: 1 });
  await eventually(async () => assert.equal(await db.collection('notes').countDocuments(), 1));
  await device.reaches('idle');
});

test('a conflict is not lost with a page that could not be stored', slow, async (t) => {
  const { db, device, network, notes } = await setUp(t);
  await notes.insertOne({ _id: 1, text: 'base' });
  await device.link.flush();
  device.goOffline();
  await notes.updateOne({ _id: 1 }, { $set: { text: 'mine' } });
  await db.collection('notes').updateOne({ _id: 1 }, { $set: { text: 'theirs' } });
  let spoiltAt;
  network.through = async (url, init) => {
    const response = await fetch(url, init);
    const body = Buffer.from(await response.arrayBuffer());
    if (!body.includes('theirs\0') || headerOf(body).seq !== 2 || spoiltAt) {
      return new Response(body, response);
    }
    spoiltAt = network.sent.length;
    // It says that more is to come, and the engine refuses it for a section that names no collection.
    const section = serialize({});
    return new Response(Buffer.concat([serialize({ ...headerOf(body), hasMore: true, size: 5 }), section]), response);
  };
  await device.settle();
  const next = network.sent.slice(spoiltAt).find(({ op }) => op === 'pull');
  assert.deepEqual([next.confirmed, (await device.link.conflicts())[0]?.theirs], [1, { _id: 1, text: 'theirs' }]);
});
