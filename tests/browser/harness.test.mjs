import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Browser, serve } from './harness/index.mjs';

test('an uncaught error in a page ends the job that waits, and fails the test', async (t) => {
  const site = await serve({ '/app.js': '' });
  t.after(site.close);
  const browser = new Browser(site.origin);
  const tab = await browser.tab();
  const job = tab.run(() => new Promise(() => setTimeout(() => reportError(new Error('stray')))));
  await assert.rejects(job, /stray/);
  await assert.rejects(browser.dispose(), /stray/);
});
