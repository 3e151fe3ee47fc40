// Long work yields to the page. Tasks are measured in the thread's own CPU time, which a busy machine does not inflate.
import assert from 'node:assert/strict';
import { chromiumOnly, sharedBrowser, test } from './support.mjs';

/** Three times what is promised, which leaves room for a slow machine and for the garbage collector. */
const LONGEST_TASK_MS = 150;

const { tabs } = await sharedBrowser();

const JOBS = {
  insert: async ({ c, range }) => {
    const order = (_id) => ({
      _id,
      n: (_id * 7919) % 100_003,
      text: `order ${_id} of ${'tea '.repeat(50)}`,
      tags: [_id % 7],
    });
    // In parts, since copying a call's arguments cannot yield.
    for (let first = 0; first < 100_000; first += 2000) await c.insertMany(range(2000, (i) => order(first + i)));
  },
  index: ({ c }) => c.createIndex({ n: 1, tags: 1 }),
  update: ({ c }) => c.updateMany({}, { $inc: { n: 1 } }),
  read: async ({ c }) => (await c.find().toArray()).length,
  sort: async ({ c }) => (await c.find().sort({ text: -1 }).project({ _id: 1 }).toArray()).length,
  group: ({ c }) => c.aggregate([{ $group: { _id: '$n', ids: { $push: '$_id' } } }, { $count: 'n' }]).toArray(),
  'a loop of cached reads': async ({ c }) => {
    for (let _id = 0; _id < 30_000; _id++) await c.findOne({ _id });
  },
  transaction: ({ db }) => db.transaction((tx) => tx.collection('c').updateMany({ tags: 1 }, { $set: { seen: true } })),
  'live query': async ({ c, record, until }) => {
    const seen = await record(c.find({ tags: { $lt: 3 } }));
    await c.updateOne({ _id: 0 }, { $set: { changed: true } });
    await until(() => seen.length === 2);
  },
  file: async ({ files, noise, range }) => {
    const part = new Blob([noise(1e6)]);
    return (await files.download(await files.upload('a', new Blob(range(60, () => part))))).size;
  },
  delete: ({ c }) => c.deleteMany({ tags: { $gt: 1 } }),
  close: ({ db }) => db.close(),
};

async function longestTask(tab, job) {
  const browser = tab.page.context().browser();
  await browser.startTracing(tab.page, { categories: ['disabled-by-default-devtools.timeline'] });
  await tab.run(job);
  const { traceEvents } = JSON.parse(await browser.stopTracing());
  const pageThreads = traceEvents.filter(({ args }) => args?.name === 'CrRendererMain').map(({ tid }) => tid);
  const tasks = traceEvents.filter(({ name, tid }) => name === 'RunTask' && pageThreads.includes(tid));
  return Math.round(tasks.reduce((longest, { tdur = 0 }) => Math.max(longest, tdur), 0) / 1000);
}

test('no task is long while 100,000 documents are worked on', chromiumOnly('report CPU time'), async (t) => {
  const [tab] = await tabs(1);
  await tab.run(({ c }) => c.findOne());
  const longest = {};
  for (const [name, job] of Object.entries(JOBS)) longest[name] = await longestTask(tab, job);
  t.diagnostic(`longest tasks in ms: ${JSON.stringify(longest)}`);
  assert.ok(longest.insert > 0 && Object.values(longest).every((ms) => ms < LONGEST_TASK_MS), JSON.stringify(longest));
});

test('the event loop turns during a loop of calls that never wait for storage', async () => {
  const [tab] = await tabs(1);
  const calls = await tab.run(async ({ open, name }) => {
    const c = open(name, { storage: 'memory' }).collection('c');
    await c.insertOne({});
    let [calls, hasTurned] = [0, false];
    setTimeout(() => (hasTurned = true), 20);
    for (const end = Date.now() + 20_000; !hasTurned && Date.now() < end; calls++) await c.findOne();
    return hasTurned && calls;
  });
  assert.ok(calls > 0);
});
