// The mailbox under `npm run demo:sync`: two devices, through a real replica set.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { MongoClient } from 'mongodb';
import { root } from '../../scripts/setup.mjs';
import { chromium } from '../browser/harness/chromium.mjs';
import { Browser } from '../browser/harness/index.mjs';
import { needsMongod } from '../support/mongod.mjs';
import { mailboxIn } from './mailbox.mjs';

/** Starts the demo, and gives the addresses that it prints. */
async function startDemo() {
  const options = { cwd: root, stdio: ['ignore', 'pipe', 'inherit'] };
  const demo = spawn(process.execPath, ['scripts/demo-sync.mjs', '--no-build'], options);
  const stop = () => demo.kill() && once(demo, 'exit');
  let origin;
  for await (const line of createInterface(demo.stdout)) {
    origin ??= /http:\/\/[^/]+/.exec(line)?.[0];
    const uri = /mongodb:\S+/.exec(line)?.[0];
    if (uri) return { origin, uri, stop };
  }
  assert.fail('the demo ended before it printed its addresses');
}

/** Runs in the page: while `isCutOff` is set, requests fail as they do with no network, but leave the console clean. */
function makeCuttable() {
  const { fetch } = globalThis;
  globalThis.fetch = (...args) =>
    globalThis.isCutOff ? Promise.reject(new TypeError('Failed to fetch')) : fetch(...args);
}

test(
  'two devices share mail and files, merge offline changes, and show what the server refuses',
  needsMongod,
  async (t) => {
    const demo = await startDemo();
    const [browser, client] = [new Browser(demo.origin, chromium), new MongoClient(demo.uri)];
    t.after(() => Promise.all([browser.dispose(), client.close()]).finally(demo.stop));
    const messages = client.db('mailbox').collection('messages');
    const device = async (name) => {
      const tab = await browser.tab(`/mailbox/?sync=${name}`);
      await tab.page.evaluate(makeCuttable);
      const mail = mailboxIn(tab);
      await mail.folder('Inbox 5 unread').waitFor();
      const status = (text) => tab.page.locator('.status', { hasText: text }).waitFor();
      await status(/^Synced$/);
      return { ...mail, status };
    };

    const a = await device('a');
    await a.until(async () => (await messages.countDocuments()) === 72);
    const b = await device('b');
    await b.row('Orders are up').click();
    await b.page.waitForFunction(() => document.querySelector('.picture img')?.naturalWidth > 0);
    await a.folder('Inbox 4 unread').waitFor();
    assert.equal(await messages.countDocuments(), 72);

    await b.page.evaluate(() => (globalThis.isCutOff = true));
    await b.page.locator('.tools').getByRole('button', { name: 'Star' }).click();
    await b.status('Offline, 1 unsent');
    await b.inspect('offline');
    await a.row('Orders are up').click();
    await a.button('Delete').click();
    await a.until(async () => (await messages.countDocuments({ folder: 'bin', starred: false })) === 1);
    await b.page.evaluate(() => {
      globalThis.isCutOff = false;
      dispatchEvent(new Event('online'));
    });
    await b.folder('Bin 1').waitFor();
    await a.folder('Bin 1').click();
    await a.page.getByRole('button', { name: 'Star Orders are up', pressed: true }).waitFor();

    await client.db('mailbox').command({ collMod: 'messages', validator: { folder: { $ne: 'drafts' } } });
    await a.button('Compose').click();
    await a.page.getByText('The server refused 1 change').waitFor();
    await a.page.getByText('This message has been deleted').waitFor();
    await a.button('Dismiss').click();
    await a.status(/^Synced$/);
  },
);
