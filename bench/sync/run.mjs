// `npm run bench:sync`: sync against a local replica set, in Chromium. The table goes to stdout and progress to stderr.
//   --docs N     orders in the first sync (100000)
//   --runs N     first syncs for each client, each on a new profile (3)
//   --writes N   writes whose way to another client is timed (200)
//   --idle N     idle clients (500)
//   --pending N  the most pending writes that are flushed; a tenth and a hundredth of it are too (100000)
//   --pushes     only the rows of pushes, which need no browser
//   --no-build   uses pkg/dist as it is
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { npmPackages, run } from '../../scripts/setup.mjs';
import { batches } from '../orders.mjs';
import { format, table } from '../report.mjs';

/** RxDB's time depends on its batch size, so it is credited with the best of these. */
const RXDB_BATCHES = [1000, 10_000];
const DEFAULTS = { docs: 100_000, runs: 3, writes: 200, idle: 500, pending: 100_000 };

const numbers = Object.keys(DEFAULTS).map((name) => [name, { type: 'string' }]);
const flags = { pushes: { type: 'boolean' }, 'no-build': { type: 'boolean' } };
const { values } = parseArgs({ options: { ...Object.fromEntries(numbers), ...flags } });
const { docs, runs, writes, idle, pending } = Object.fromEntries(
  Object.entries(DEFAULTS).map(([name, usual]) => {
    const value = Number(values[name] ?? usual);
    assert.ok(Number.isInteger(value) && value > 0, `--${name} takes a whole number above 0`);
    return [name, value];
  }),
);

npmPackages();
npmPackages('bench/sync');
if (!values['no-build']) run(process.execPath, 'scripts/build.mjs');
const { MongoClient } = await import('mongodb');
const { open } = await import('../../pkg/dist/node.js');
const { sync } = await import('../../pkg/dist/sync.js');
const { Browser, bundle } = await import('../../tests/browser/harness/index.mjs');
const { startReplicaSet } = await import('../../tests/support/deployments.mjs');
const { measurePushes } = await import('./pushes.mjs');
const { serveBoth } = await import('./server.mjs');

const quantile = (samples, share) => samples.toSorted((a, b) => a - b)[Math.floor((samples.length - 1) * share)];
const median = (samples) => quantile(samples, 0.5);

async function until(isTrue) {
  while (!(await isTrue())) await sleep(5);
}

/** The same text for the same documents, in any order of documents or fields. It also runs in the page. */
function canonical(documents) {
  const inOrder = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return documents
    .map((document) => JSON.stringify(document, inOrder))
    .sort()
    .join('\n');
}

async function withBrowser(work) {
  const browser = new Browser(site.origin);
  try {
    return await work(browser);
  } finally {
    await browser.dispose();
  }
}

/** From before the database is opened until every order is stored. Then the orders are compared with the server's. */
async function timeFirstSync(browser, client, batchSize) {
  const tab = await browser.tab();
  const time = await tab.run(
    async ({ clients }, client, batchSize) => {
      const started = performance.now();
      globalThis.readAll = await clients[client](batchSize);
      return performance.now() - started;
    },
    client,
    batchSize,
  );
  const digest = await tab.run(`async () => {
    const text = (${canonical})(await readAll());
    return [...new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text)))];
  }`);
  assert.deepEqual(Buffer.from(digest), expected, `${client} has other documents than the server`);
  console.error(`${client} ${batchSize ?? ''}: ${format(time)} ms`);
  return time;
}

async function firstSyncs() {
  const contenders = [['satcheldb'], ...RXDB_BATCHES.map((size) => ['rxdb', size])];
  const times = contenders.map(() => []);
  for (let round = 0; round < runs; round++) {
    for (const [i, contender] of contenders.entries()) {
      times[i].push(await withBrowser((browser) => timeFirstSync(browser, ...contender)));
    }
  }
  const [ours, ...theirs] = times.map(median);
  return [
    [`First sync of ${format(docs)} orders`, `${format(ours)} ms`],
    ...theirs.map((time, i) => [`RxDB with Dexie, batches of ${format(RXDB_BATCHES[i])}`, `${format(time)} ms`]),
    ["RxDB's best time over ours", `${format(Math.min(...theirs) / ours)}×`],
  ];
}

/** The network stalls half way, and the browser is killed. */
const resumption = () =>
  withBrowser(async (browser) => {
    const loaded = await (await browser.tab()).run(
      ({ open, sync }) =>
        new Promise((resolve) => {
          const isHalfWay = () => link.status.progress?.loaded >= link.status.progress?.total / 2;
          const send = (url, init) => (isHalfWay() ? new Promise(() => {}) : fetch(url, init));
          const link = sync(open('first'), { url: '/sync', collections: ['orders'], fetch: send });
          link.subscribe(({ progress }) => isHalfWay() && resolve(progress.loaded));
        }),
    );
    await browser.kill();
    const before = site.traffic.bytes;
    await timeFirstSync(browser, 'satcheldb');
    const share = (site.traffic.bytes - before) / (await db.command({ collStats: 'orders' })).size;
    return [[`Killed after ${format(loaded)} orders: share of the data fetched afterwards`, `${format(100 * share)}%`]];
  });

/** From the call of `updateOne` on one device until a live query on another shows it. */
const latency = () =>
  withBrowser(async (browser) => {
    await db.collection('notes').insertOne({ _id: 'clock', owner: 'bench', n: 0 });
    const [writer, reader] = [await browser.tab(), await browser.tab()];
    for (const [tab, name] of [
      [writer, 'writer'],
      [reader, 'reader'],
    ]) {
      await tab.run(async ({ open, sync }, name) => {
        globalThis.now = () => performance.timeOrigin + performance.now();
        globalThis.seen = [];
        const db = open(name);
        globalThis.notes = db.collection('notes');
        await sync(db, { url: '/sync', collections: ['notes'] }).firstSync;
        notes.find().subscribe(([{ n }]) => {
          seen[n] = now();
          globalThis.onSeen?.();
        });
      }, name);
    }
    const samples = [];
    for (let n = 1; n <= writes; n++) {
      const sent = await writer.run(async () => {
        const started = now();
        await notes.updateOne({ _id: 'clock' }, { $inc: { n: 1 } });
        return started;
      });
      const arrived = await reader.run(async (_, n) => {
        while (!seen[n]) await new Promise((resolve) => Object.assign(globalThis, { onSeen: resolve }));
        return seen[n];
      }, n);
      samples.push(arrived - sent);
      await sleep(50);
    }
    return [
      [
        'A write reaches another client: median, 95th percentile',
        `${format(median(samples))} ms, ${format(quantile(samples, 0.95))} ms`,
      ],
    ];
  });

/** Real clients in this process, each a user with a filter of their own. */
async function idleClients() {
  const devices = Array.from({ length: idle }, (_, i) => open(`idle${i}`, { storage: 'memory' }));
  const links = devices.map((device, i) =>
    sync(device, {
      url: `${site.origin}/sync`,
      collections: ['notes'],
      headers: () => ({ authorization: `user-${i}` }),
    }),
  );
  await until(() => links.every(({ status }) => status.state === 'idle') && site.traffic.waiting >= idle);
  const cursors = [{ $currentOp: { idleCursors: true } }, { $match: { 'cursor.tailable': true, ns: /^bench\./ } }];
  const { length: streams } = await client.db('admin').aggregate(cursors).toArray();
  const [{ waiting, answered }, started] = [site.traffic, performance.now()];
  await db.collection('notes').insertOne({ owner: 'user-0' });
  await until(() => devices[0].collection('notes').countDocuments());
  const [time, woken] = [performance.now() - started, site.traffic.answered - answered];
  await Promise.all(devices.map((device) => device.close()));
  return [
    [`Change streams for ${waiting} waiting clients`, String(streams)],
    ["One user's write among them: time, requests answered", `${format(time)} ms, ${woken}`],
  ];
}

const mongo = await startReplicaSet();
const client = new MongoClient(mongo.uri);
const db = client.db('bench');
for (const batch of batches(docs)) await db.collection('orders').insertMany(batch);
const expected = createHash('sha256')
  .update(canonical([...batches(docs)].flat()))
  .digest();
const site = await serveBoth(db, await bundle({ app: './bench/sync/page.mjs' }, { minify: true }));
try {
  const lines = [];
  const pulls = values.pushes ? [] : [firstSyncs, resumption, latency, idleClients];
  for (const measure of pulls) lines.push(...(await measure()));
  lines.push(...(await measurePushes(mongo.servers[0], pending)));
  console.log(table(['Sync', 'Result'], lines));
} finally {
  await site.close();
  await client.close();
  await mongo.stop();
}
