// `npm run demo:sync`, and devices that use its mailbox in a real browser.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { root } from '../../scripts/setup.mjs';
import { mailboxIn } from './mailbox.mjs';

/** Starts the demo, and gives the addresses that it prints. */
export async function startDemo() {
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

/**
 * Runs in the page. While it is cut off, requests fail as they do with no network, but leave the console
 * clean. That and the error of its clock outlast a reload.
 */
function prepare() {
  const [{ fetch }, { now }] = [globalThis, Date];
  const requireNetwork = () => {
    if (sessionStorage.isCutOff) throw new TypeError('Failed to fetch');
  };
  globalThis.fetch = async (...args) => {
    requireNetwork();
    const response = await fetch(...args);
    requireNetwork();
    return response;
  };
  Date.now = () => now() + Number(sessionStorage.clockError ?? 0);
}

let devices = 0;

/** A new device, once it has the mail. */
export async function openDevice(browser) {
  const tab = await browser.tab(`/mailbox/?sync=${devices++}`);
  const { page } = tab;
  await page.evaluate(prepare);
  await page.addInitScript(prepare);
  const mail = mailboxIn(tab);
  const status = (text) => page.locator('.status', { hasText: text }).waitFor();
  const synced = () => status(/^Synced$/);
  await synced();
  return {
    ...mail,
    status,
    synced,
    field: (name) => page.getByRole('textbox', { name }),
    conflict: (hasText) => page.locator('.conflicts > li', { hasText }),
    async open(folder, subject) {
      await mail.folder(folder).click();
      await mail.row(subject).click();
    },
    goOffline: () => page.evaluate(() => sessionStorage.setItem('isCutOff', 'yes')),
    async goOnline() {
      await page.evaluate(() => {
        sessionStorage.removeItem('isCutOff');
        dispatchEvent(new Event('online'));
      });
      await synced();
    },
    async reloadWithClockOffBy(minutes) {
      await page.evaluate((ms) => sessionStorage.setItem('clockError', ms), minutes * 60_000);
      await page.reload();
    },
  };
}
