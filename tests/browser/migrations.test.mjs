import assert from 'node:assert/strict';
import { test } from 'node:test';
import { kind } from './harness/browser.mjs';
import { browserFor } from './harness/index.mjs';

const OUTDATED = 'MongoSchemaVersionError';

const fill = ({ open }, count) =>
  open('shop')
    .collection('c')
    .insertMany(Array.from({ length: count }, (_, _id) => ({ _id, n: 0 })))
    .then(() => {});

/** Starts a migration that adds 1 to every `n`, in two halves. Resolves when it waits for `goOn()` between them. */
const startHalf = ({ open }, half) =>
  new Promise((isHalfway) => {
    const first = async (tx) => {
      await tx.collection('c').updateMany({ _id: { $lt: half } }, { $inc: { n: 1 } });
      await new Promise((goOn) => isHalfway(void Object.assign(globalThis, { goOn })));
      await tx.collection('c').updateMany({ _id: { $gte: half } }, { $inc: { n: 1 } });
    };
    globalThis.ready = open('shop', { migrations: { 1: first } }).ready();
  });

/** Opens with the same migration, and says how often it ran here. */
const migrate = async ({ open }) => {
  let runs = 0;
  const first = (tx) => tx.collection('c').updateMany({}, { $inc: { n: ++runs && 1 } });
  await open('shop', { migrations: { 1: first } }).ready();
  return runs;
};

const stored = async ({ open }) => {
  const db = open('shop');
  return { version: (await db.command({ schemaVersion: 1 })).version, values: await db.collection('c').distinct('n') };
};

test('a tab closed halfway through migrating 100,000 documents leaves them to the next', async (t) => {
  const browser = await browserFor(t);
  const first = await browser.tab();
  await first.run(fill, 100_000);
  await first.run(startHalf, 50_000);
  await first.close();
  const second = await browser.tab();
  assert.deepEqual(await second.run(stored), { version: 0, values: [0] });
  assert.equal(await second.run(migrate), 1);
  assert.deepEqual(await second.run(stored), { version: 1, values: [1] });
});

test('of two tabs that start one migration, the second waits and does not run it', async (t) => {
  const browser = await browserFor(t);
  const [first, second] = [await browser.tab(), await browser.tab()];
  await first.run(fill, 10);
  await second.run(stored);
  await first.run(startHalf, 5);
  const waiting = second.run(migrate);
  await first.run(() => new Promise((resolve) => setTimeout(resolve, 300)).then(() => goOn()));
  assert.equal(await waiting, 0);
  assert.deepEqual(await second.run(stored), { version: 1, values: [1] });
});

const needsDevtools = { skip: kind !== 'chromium' && 'only Chromium can pause a tab' };

test(
  'when the tab that runs a migration freezes, another takes over, and it applies once',
  needsDevtools,
  async (t) => {
    const browser = await browserFor(t);
    const [first, second] = [await browser.tab(), await browser.tab()];
    await first.run(fill, 10);
    await first.run(startHalf, 5);
    const devtools = await first.devtools();
    await devtools.send('Debugger.enable');
    await Promise.all([
      new Promise((resolve) => devtools.once('Debugger.paused', resolve)),
      devtools.send('Debugger.pause'),
    ]);
    assert.equal(await second.run(migrate), 1);
    await devtools.send('Debugger.disable');
    await first.run(async () => {
      goOn();
      await ready;
    });
    assert.deepEqual(await first.run(stored), { version: 1, values: [1] });
  },
);

test('older code writes again once the tab that was migrating has gone', async (t) => {
  const browser = await browserFor(t);
  const [old, newer] = [await browser.tab(), await browser.tab()];
  await old.run(fill, 10);
  await newer.run(startHalf, 5);
  const write = ({ open }) =>
    open('shop')
      .collection('c')
      .insertOne({ n: 0 })
      .then(
        () => 'stored',
        (error) => error.name,
      );
  assert.equal(await old.run(write), OUTDATED);
  await newer.close();
  while ((await old.run(write)) === OUTDATED);
  assert.deepEqual(await old.run(stored), { version: 0, values: [0] });
});

test('tabs with older code, or none, are told and cannot write; opening with older code is an error', async (t) => {
  const browser = await browserFor(t);
  const [plain, old, newer] = [await browser.tab(), await browser.tab(), await browser.tab()];
  const listen = async ({ open }, version, worker) => {
    globalThis.db = await open('shop', { worker, migrations: version ? { 1() {} } : undefined }).ready();
    globalThis.told = new Promise((resolve) => db.on('versionchange', resolve));
  };
  await old.run(listen, 1, true);
  await plain.run(listen, 0, false);
  await newer.run(async ({ open }) => {
    await open('shop', { migrations: { 2: (tx) => tx.collection('c').insertOne({ n: 2 }) } }).ready();
  });
  for (const tab of [old, plain]) {
    const outcome = await tab.run(async () => [
      await told,
      await db
        .collection('c')
        .deleteMany({})
        .catch((error) => error.name),
      await db.collection('c').countDocuments(),
    ]);
    assert.deepEqual(outcome, [{ oldVersion: 1, newVersion: 2 }, OUTDATED, 1]);
  }
  const late = await browser.tab();
  const refusal = await late.run(({ open }) =>
    open('shop', { migrations: { 1() {} } })
      .collection('c')
      .drop()
      .catch((error) => error.message),
  );
  assert.match(refusal, /'shop' is at version 2, and this code knows only 1/);
  assert.deepEqual(await newer.run(stored), { version: 2, values: [2] });
});
