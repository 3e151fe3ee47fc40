// The sync rules in Chromium, beside two tabs, encryption, a restart, open cursors, change streams and a full disk.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { chromium } from '../browser/harness/chromium.mjs';
import { Browser, bundle } from '../browser/harness/index.mjs';
import { startReplicaSet } from '../support/deployments.mjs';
import { deployment, eventually, everything, serveSync, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);

async function setUp(t, documents, options) {
  const db = mongo.freshDb();
  await db.collection('notes').insertMany(documents);
  const files = await bundle({ app: './tests/sync/page.mjs' });
  const site = await serveSync(t, db, () => ({ notes: everything }), { files, ...options });
  const browser = new Browser(site.origin, chromium);
  t.after(() => browser.dispose());
  /** A tab with `db`, `notes` and `connect(options)`. At version 1, balances are in cents. */
  const openTab = async ({ version = 0, ...opened } = {}) => {
    const tab = await browser.tab();
    await tab.run(
      async ({ open, sync }, version, opened) => {
        const toCents = (tx) => tx.collection('notes').updateMany({}, { $mul: { balance: 100 } });
        globalThis.db = await open('device', { ...opened, migrations: version ? { 1: toCents } : {} }).ready();
        globalThis.notes = db.collection('notes');
        const headers = () => ({ authorization: 'ann' });
        globalThis.connect = (more) => {
          globalThis.link = sync(db, { url: '/sync', collections: ['notes'], headers, ...more });
          return link.firstSync;
        };
      },
      version,
      opened,
    );
    return tab;
  };
  return { notes: db.collection('notes'), site, browser, openTab };
}

const syncOnce = () => connect().then(() => link.stop());

test(
  'an encrypted device keeps conflicts and rejections through a migration in another tab and a kill',
  slow,
  async (t) => {
    const all = [1, 2, 3].map((_id) => ({ _id, text: 'base', balance: 12 }));
    const { notes, site, browser, openTab } = await setUp(t, all, { migrations: {} });
    const secret = { passphrase: 'open sesame' };
    const [first, second] = [await openTab(secret), await openTab(secret)];
    await first.run(syncOnce);
    for (const tab of [first, second, first]) await tab.run(() => notes.updateOne({ _id: 1 }, { $push: { saves: 1 } }));
    await second.run(() => notes.updateMany({ _id: { $lt: 3 } }, { $set: { text: 'mine' } }));
    await first.run(() => notes.updateOne({ _id: 3 }, { $inc: { balance: 5 } }));
    await notes.updateOne({ _id: 1 }, { $set: { text: 'theirs' } });
    await notes.deleteOne({ _id: 2 });
    await site.restart({
      migrations: { 1: (tx) => tx.collection('notes').updateMany({}, { $mul: { balance: 100 } }) },
    });

    const newer = await openTab({ ...secret, version: 1 });
    const seen = await newer.run(async () => {
      const [cursor, changes] = [notes.find().batchSize(1), await notes.watch().ready()];
      const texts = [(await cursor.next()).text];
      await connect().then(() => link.flush().catch(() => {}));
      for await (const { text } of cursor) texts.push(text);
      for await (const change of changes) if (change.operationType === 'delete') return [texts, change.documentKey];
    });
    assert.deepEqual(seen, [['mine', 'mine', 'base'], { _id: 2 }]);
    await browser.kill();

    const kept = await (await openTab({ ...secret, version: 1 })).run(async () => {
      await connect().then(() => link.stop());
      return [
        (await link.conflicts()).map(({ theirs }) => theirs),
        (await link.rejected()).map(({ document }) => document),
      ];
    });
    assert.deepEqual(kept, [
      [{ _id: 1, text: 'theirs', balance: 1200, saves: [1, 1, 1] }],
      [{ _id: 2, text: 'mine', balance: 1200 }],
    ]);
    assert.deepEqual(await notes.find().toArray(), [
      { _id: 1, text: 'mine', balance: 1200, saves: [1, 1, 1] },
      { _id: 3, text: 'base', balance: 1700 },
    ]);
  },
);

test('a device whose disk is full still sends its writes', slow, async (t) => {
  const { notes, browser, openTab } = await setUp(t, [{ _id: 'edited' }]);
  const keeper = await browser.tab();
  await (await keeper.devtools()).send('Storage.overrideQuotaForOrigin', {
    origin: browser.origin,
    quotaSize: 4 << 20,
  });
  const tab = await openTab();
  await tab.run(syncOnce);
  const stored = await tab.run(async () => {
    await notes.updateOne({ _id: 'edited' }, { $set: { text: 'mine' } });
    let count = 0;
    for (const size of [50_000, 2000, 10]) {
      const insert = () => notes.insertOne({ _id: count, noise: crypto.getRandomValues(new Uint8Array(size)) });
      while (await insert().catch(() => false)) count++;
    }
    void connect();
    return count;
  });
  await eventually(async () => assert.equal(await notes.countDocuments(), stored + 1), 30_000);
  assert.equal((await notes.findOne({ _id: 'edited' })).text, 'mine');
  await eventually(async () => assert.equal(await tab.run(() => link.status.pending), 0), 30_000);
  await tab.run(() => link.stop());
});
