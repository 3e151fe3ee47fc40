// Sync in Chromium: devices of two tabs each, on IndexedDB, whose tabs and browser are killed.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { chromium } from '../browser/harness/chromium.mjs';
import { Browser, bundle } from '../browser/harness/index.mjs';
import { randomFrom } from '../node/support.mjs';
import { startReplicaSet } from '../support/deployments.mjs';
import { checkCounts, grants, SEED, STEPS, seed, unreliable, writeDirectly } from './chaos.mjs';
import { COLLECTIONS } from './edits.mjs';
import { contents, deployment, eventually, serveSync, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);

async function setUp(t) {
  const db = mongo.freshDb();
  await seed(db);
  const site = await serveSync(t, db, grants, { files: await bundle({ app: './tests/sync/page.mjs' }) });
  const browser = new Browser(site.origin, chromium);
  t.after(() => browser.dispose());
  const tally = { isOver: true };
  let opened = 0;
  /** A tab of the device `name`. Its requests go through the test, which may lose or repeat them. */
  const openTab = async (name) => {
    const tab = await browser.tab();
    const send = unreliable(randomFrom(SEED + opened++), tally);
    await tab.page.exposeFunction('relay', async (body) => {
      try {
        const headers = { authorization: 'ann', 'content-type': 'application/bson' };
        const response = await send(site.url, { method: 'POST', headers, body: Buffer.from(body) });
        return {
          status: response.status,
          headers: [...response.headers],
          body: [...Buffer.from(await response.arrayBuffer())],
        };
      } catch {
        return undefined;
      }
    });
    await tab.run(
      async ({ open, sync }, name, collections) => {
        const fetch = async (_, { body, signal }) => {
          globalThis.requests = (globalThis.requests ?? 0) + 1;
          const aborted = new Promise((resolve) => signal.addEventListener('abort', () => resolve()));
          const reply = !globalThis.isOffline && (await Promise.race([relay([...body]), aborted]));
          if (!reply) throw new TypeError('offline');
          return new Response(new Uint8Array(reply.body), reply);
        };
        globalThis.db = open(name);
        globalThis.link = sync(db, { url: '/sync', collections, fetch });
        await link.firstSync;
      },
      name,
      COLLECTIONS,
    );
    return tab;
  };
  return { db, site, browser, tally, openTab };
}

const contentsIn = (tab, name) =>
  tab.run(async (_, name) => {
    const docs = await db.collection(name).find({}, { raw: true }).toArray();
    return docs.map((bytes) => String.fromCharCode(...bytes)).sort();
  }, name);

test('one tab talks for all, and another takes over when it freezes or closes', slow, async (t) => {
  const { db, openTab } = await setUp(t);
  const first = await openTab('one');
  const second = await openTab('one');
  const count = (tab) =>
    tab.run(() =>
      db
        .collection('counters')
        .updateOne({ _id: 0 }, { $inc: { n: 1 } })
        .then(() => link.flush()),
    );
  const requests = (tab) => tab.run(() => globalThis.requests ?? 0);
  await count(second);
  await eventually(async () => assert.equal(await second.run(() => link.status.state), 'idle'));
  assert.equal(await requests(second), 0);

  const devtools = await first.devtools();
  await devtools.send('Debugger.enable');
  await devtools.send('Debugger.pause');
  await count(second);
  assert.ok((await requests(second)) > 0);
  await devtools.send('Debugger.disable');
  await second.close();
  await count(first);
  assert.equal((await db.collection('counters').findOne({ _id: 0 })).n, 3);

  const refusal = await first.run(async ({ deleteDatabase }) => {
    await link.stop();
    await db.collection('counters').deleteOne({ _id: 0 });
    await db.close();
    const refusal = await deleteDatabase('one').catch((error) => error.message);
    await deleteDatabase('one', { force: true });
    return refusal;
  });
  assert.match(refusal, /has not sent/);
});

test('three devices converge through killed tabs, a killed browser and restarted handlers', slow, async (t) => {
  const { db, site, browser, tally, openTab } = await setUp(t);
  const names = ['a', 'a', 'b', 'c'];
  const openAll = async () => {
    const tabs = [];
    for (const name of names) tabs.push(await openTab(name));
    return tabs;
  };
  let tabs = await openAll();
  tally.isOver = false;
  const [random, acknowledged, unsure] = [randomFrom(SEED), [], []];
  const editIn = (tab, tag, isOffline) =>
    tab.run(
      ({ edit }, numbers, tag, isOffline) => {
        globalThis.isOffline = isOffline;
        if (!isOffline) link.retry();
        return edit(db, (bound) => numbers.pop() % bound, tag);
      },
      Array.from({ length: 8 }, () => random(1000)),
      tag,
      isOffline,
    );
  const rounds = Math.ceil(STEPS / 2);
  for (let round = 0; round < rounds; round++) {
    const tags = await Promise.all([
      ...tabs.map((tab, i) => editIn(tab, `${names[i]}${i}.${round}`, (round + 4 * i) % 16 < 4)),
      writeDirectly(db, random, `d${round}`),
    ]);
    acknowledged.push(...tags.filter(Boolean));
    if (round % 10 === 5) {
      const i = Math.floor(round / 10) % names.length;
      unsure.push(`x${round}`);
      editIn(tabs[i], `x${round}`, false).catch(() => {});
      await tabs[i].crash();
      await tabs[i].close();
      tabs[i] = await openTab(names[i]);
    }
    if (round % 10 === 8) await site.restart();
    if (round === rounds >> 1) {
      await browser.kill();
      tabs = await openAll();
    }
  }
  tally.isOver = true;
  for (const tab of tabs) {
    await tab.run(() => {
      globalThis.isOffline = false;
    });
  }
  for (const tab of tabs) await tab.run(() => link.flush().catch((error) => error.rejected.length));
  await checkCounts(db, acknowledged, unsure);
  await eventually(async () => {
    for (const tab of tabs) await tab.run(() => link.retry());
    for (const name of COLLECTIONS) {
      for (const tab of tabs) assert.deepEqual(await contentsIn(tab, name), await contents(db, name));
    }
  });
  t.diagnostic(`${acknowledged.length} counts, ${unsure.length} tabs killed; ${JSON.stringify(tally)}`);
});
