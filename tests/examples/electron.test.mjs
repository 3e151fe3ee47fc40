// The Electron example as it is built, with a stand-in for Electron itself: main process in Node, windows in Chromium.
import assert from 'node:assert/strict';
import { on, once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { open } from 'satcheldb';
import { npmPackages, root, run } from '../../scripts/setup.mjs';
import { chromium } from '../browser/harness/chromium.mjs';
import { Browser } from '../browser/harness/index.mjs';
import { app, host } from './electron-stand-in.mjs';

/** Starts the main process, and gives the pages of its two windows. */
async function launch() {
  npmPackages('www/electron');
  run(process.execPath, 'www/electron/build.mjs');
  const urlOf = (name) => import.meta.resolve(name === 'electron' ? './electron-stand-in.mjs' : name);
  const main = readFileSync(join(host.appPath, 'dist/main.js'), 'utf8');
  const linked = main.replace(/from "(.+)"/g, (_, name) => `from "${urlOf(name)}"`);
  const loads = on(app, 'stand-in-loaded');
  await import(`data:text/javascript,${encodeURIComponent(linked)}`);
  await Promise.all([loads.next(), loads.next()]);
  return host.windows.map(({ tab }) => tab.page);
}

async function write(page, text) {
  await page.getByRole('textbox').fill(text);
  await page.keyboard.press('Enter');
}

test('two windows share a database on disk, through reloads and until the last one closes', async (t) => {
  const userData = mkdtempSync(join(tmpdir(), 'satcheldb-electron-'));
  const browser = new Browser('about:blank', chromium);
  t.after(() => browser.dispose().finally(() => rmSync(userData, { recursive: true })));
  Object.assign(host, { browser, userData, appPath: join(root, 'www/electron') });
  const [left, right] = await launch();
  assert.ok(host.windows.every(({ webPreferences }) => webPreferences.contextIsolation && webPreferences.sandbox));
  assert.doesNotMatch(readFileSync(join(host.appPath, 'dist/window.js'), 'utf8'), /WebAssembly\.(compile|instantiate)/);

  await write(left, '<b>one</b>');
  await right.getByText('<b>one</b>').waitFor();
  await right.reload();
  await write(right, 'two');
  await left.getByRole('button', { name: 'Delete two' }).waitFor();
  await right.getByRole('button', { name: 'Delete <b>one</b>' }).click();
  await left.getByText('<b>one</b>').waitFor({ state: 'detached' });

  await host.windows[0].close();
  await write(right, 'three');
  await right.getByText('three').waitFor();
  await Promise.all([once(app, 'quit'), host.windows[0].close()]);

  const db = open('notes', { path: join(userData, 'notes.satchel') });
  assert.deepEqual(await db.collection('notes').distinct('text'), ['three', 'two']);
  await db.close();
});
