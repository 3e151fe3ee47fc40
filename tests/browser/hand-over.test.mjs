// A tab that stops, for a while or for good, holds no other up.
import assert from 'node:assert/strict';
import { chromiumWithLifecycle } from './harness/puppeteer.mjs';
import { chromiumOnly, documentsIn, kind, sharedBrowser, test } from './support.mjs';

const AWAY = `<link rel="icon" href="data:,"><script>
  new BroadcastChannel('return').onmessage = () => history.back();
  new BroadcastChannel('left').postMessage(null);
</script>`;

const { tabs, another } = await sharedBrowser({ chromium: chromiumWithLifecycle, files: { '/away.html': AWAY } });

const PROMISED_MS = 2000;
const PAUSE_MS = 2500;

const push = ({ c }, value) => c.updateOne({ _id: 0 }, { $push: { log: value } }, { upsert: true });
const logIn = async (tab) => (await documentsIn(tab))[0].log;
const heldLocks = async () => (await navigator.locks.query()).held.length;

/** Pauses one tab at `point` while another writes. Gives how long that write took, and the order of both. */
async function pauseAt(point) {
  const [a, b] = await tabs(2);
  await b.run(push, 'start');
  await b.run(({ c, heard }) => {
    globalThis.waited = heard('paused').then(async () => {
      const start = performance.now();
      await c.updateOne({}, { $push: { log: 'b' } });
      return performance.now() - start;
    });
  });
  const write = async ({ c, announce, block, intercept, onNextCommit }, point, ms) => {
    await c.updateOne({}, { $set: { hasLease: true } });
    const pause = () => [announce('paused'), block(ms)];
    if (point === 'between writes') pause();
    if (point === 'with its commit issued') onNextCommit((commit) => [commit(), pause()]);
    if (point === 'while issuing its commit') onNextCommit((commit) => [pause(), commit()]);
    if (point === 'with its commit prepared') {
      const restore = intercept(IDBDatabase.prototype, 'transaction', (begin, _, __, mode) => {
        if (mode === 'readwrite') [restore(), pause()];
        return begin();
      });
    }
    // No event has told this tab anything yet.
    const seen = point === 'between writes' ? (await c.findOne()).log : undefined;
    await c.updateOne({}, { $push: { log: 'a' } });
    return seen;
  };
  const seen = await a.run(write, point, PAUSE_MS);
  const outcome = { waited: await b.run(() => waited), seen, logs: [await logIn(a), await logIn(b)] };
  for (const tab of [a, b]) await tab.close();
  return outcome;
}

const ORDERS = {
  'between writes': ['start', 'b', 'a'],
  'with its commit prepared': ['start', 'b', 'a'],
  'with its commit issued': ['start', 'a', 'b'],
};

for (const [point, order] of Object.entries(ORDERS)) {
  test(`a tab that is paused ${point} holds another up for under two seconds`, async (t) => {
    let outcome;
    // A busy machine adds delays of its own, but may never change what is stored.
    for (let attempt = 0; attempt < 5 && !(outcome?.waited < PROMISED_MS); attempt++) {
      outcome = await pauseAt(point);
      for (const log of outcome.logs) assert.deepEqual(log.toSorted(), order.toSorted());
    }
    t.diagnostic(`waited ${Math.round(outcome.waited)} ms`);
    assert.ok(outcome.waited < PROMISED_MS);
    assert.deepEqual(outcome.logs, [order, order]);
    if (outcome.seen) assert.deepEqual(outcome.seen, ['start', 'b']);
  });
}

test(
  'a write of many records does not wait for its tab, whatever the browser is called',
  chromiumOnly('commit such a write early'),
  async () => {
    const [tab] = await tabs(1);
    const committedEarly = await tab.run(async ({ c, intercept, range, noise }) => {
      Object.defineProperty(navigator, 'userAgentData', { value: undefined });
      await c.insertOne({});
      const committed = [];
      intercept(IDBTransaction.prototype, 'commit', (commit, { durability }) => [committed.push(durability), commit()]);
      await c.insertMany(range(300, (_id) => ({ _id, data: noise(1000, _id) })));
      return committed.includes('strict');
    });
    assert.ok(committedEarly);
  },
);

test('a tab that is stopped inside its open IndexedDB transaction delays others, and loses nothing', async () => {
  const { logs } = await pauseAt('while issuing its commit');
  assert.deepEqual(logs[0].toSorted(), ['a', 'b', 'start']);
  assert.deepEqual(logs[1], logs[0]);
});

test("closing a tab in the middle of a transaction leaves none of it, and another's write goes on", async () => {
  const [a, b] = await tabs(2);
  await a.run(async ({ db, c }) => {
    globalThis.session = db.startSession();
    session.startTransaction();
    await c.insertOne({ _id: 0, log: ['a'] }, { session });
  });
  await Promise.all([b.run(push, 'b'), a.close()]);
  assert.deepEqual(await logIn(b), ['b']);
});

for (const [ending, options] of [
  ['close', {}],
  ['crash', chromiumOnly('crash one tab')],
]) {
  test(`a tab's ${ending} with the lock held lets a waiting write through`, options, async () => {
    const [a, b] = await tabs(2);
    await a.run(async ({ c, intercept }) => {
      await c.insertOne({ _id: 0, log: ['start'] });
      // Its commit never ends, and it tells others that it is busy, so they wait.
      await new Promise((resolve) => {
        intercept(IDBTransaction.prototype, 'commit', (commit, transaction) => {
          if (transaction.mode !== 'readwrite') return commit();
          transaction.onabort = null;
          resolve(transaction.abort());
        });
        c.updateOne({}, { $push: { log: 'a' } });
      });
    });
    const waiting = b.run(push, 'b');
    await b.run(({ until }) => until(async () => (await navigator.locks.query()).pending.length));
    await a[ending]();
    await waiting;
    assert.deepEqual(await logIn(b), ['start', 'b']);
  });
}

test('a reload during a transaction of 10,000 inserts keeps all of them or none', async () => {
  for (const [moment, expected] of [
    ['before', [0]],
    ['during', [0, 10_000]],
  ]) {
    const [tab, witness] = await tabs(2);
    await witness.run(({ c }) => c.createIndex({ n: 1 }, { unique: true }));
    await tab.run(({ db, range, intercept, sleep, name }, moment) => {
      const reload = () => location.replace(`/?db=${name}&reloaded`);
      const restore = intercept(IDBObjectStore.prototype, 'add', (add) => [restore(), reload(), add()].at(-1));
      const work = async (tx) => {
        await tx.collection('c').insertMany(range(10_000, (n) => ({ n })));
        if (moment === 'before') await new Promise(reload);
      };
      sleep(100)
        .then(() => db.transaction(work))
        .catch(() => {});
    }, moment);
    while (!(await tab.run(() => location.search.includes('reloaded')).catch(() => false)));
    const count = await tab.run(({ db, c, validate }) =>
      validate(db).then(() => c.countDocuments({}, { hint: { n: 1 } })),
    );
    assert.ok(expected.includes(count), `${count} documents`);
    assert.equal(await witness.run(({ c }) => c.countDocuments()), count);
  }
});

test('a frozen tab holds no lock, and catches up when it is resumed', chromiumOnly('freeze a tab'), async () => {
  const [a, b] = await tabs(2);
  const devtools = await a.devtools();
  await b.run(({ heard }) => {
    globalThis.frozen = heard('frozen');
  });
  await a.run(async ({ c, record, announce }) => {
    globalThis.seen = await record(c.find());
    await c.insertOne({ _id: 0, log: ['start'] });
    document.addEventListener('freeze', () => announce('frozen'));
  });
  await devtools.send('Page.setWebLifecycleState', { state: 'frozen' });
  await b.run(async ({ sleep }) => void (await frozen.then(() => sleep(200))));
  assert.equal(await b.run(heldLocks), 0);
  await b.run(push, 'b');
  await devtools.send('Page.setWebLifecycleState', { state: 'active' });
  await a.run(({ until }) => until(() => seen.at(-1)[0]?.log.includes('b')));
  await a.run(push, 'a');
  assert.deepEqual(await logIn(b), ['start', 'b', 'a']);
});

test('a page can enter the back/forward cache, and catches up when it returns', async () => {
  const [b] = await tabs(1);
  await b.run(({ heard }) => {
    globalThis.moments = { left: heard('left'), back: heard('back') };
  });
  const a = await another();
  await a.run(async ({ c, record, announce, until }, kind) => {
    const seen = await record(c.find());
    await c.insertOne({ _id: 0, log: ['start'] });
    await until(() => seen.length === 2);
    // Firefox decides before `pagehide`, so it caches only a page whose lease has run out.
    if (kind === 'firefox') await until(async () => (await navigator.locks.query()).held.length === 0);
    addEventListener('pageshow', async () => {
      await until(() => seen.at(-1)[0].log.includes('b'));
      await c.updateOne({}, { $push: { log: 'a' } });
      announce('back');
    });
    setTimeout(() => location.assign('/away.html'), 100);
  }, kind);
  await b.run(async () => void (await moments.left));
  assert.equal(await b.run(heldLocks), 0);
  // A message would evict the page. This one keeps it, as a browser that drops such messages does.
  await b.run(({ intercept }) => {
    globalThis.unmute = intercept(BroadcastChannel.prototype, 'postMessage', () => {});
  });
  await b.run(push, 'b');
  await b.run(({ announce }) => [unmute(), announce('return')]);
  await b.run(({ sleep }) => Promise.race([moments.back.then(() => {}), sleep(20_000)]));
  assert.deepEqual(await logIn(b), ['start', 'b', 'a']);
});
