// Launching through Puppeteer, in the shape of `chromium`.
import { EventEmitter } from 'node:events';
import { launch } from 'puppeteer-core';
import * as setup from '../../../scripts/setup.mjs';

/** @param {import('puppeteer-core').LaunchOptions} options */
export async function withPuppeteer(profile, options) {
  const browser = await launch({ userDataDir: profile, timeout: 120_000, ...options });
  const context = Object.assign(new EventEmitter(), {
    async newPage() {
      const page = await browser.newPage();
      return page.on('error', () => page.emit('crash'));
    },
    close: async () => void (browser.process().signalCode || (await browser.close())),
  });
  browser.process().once('exit', () => context.emit('close'));
  // It leads a process group, which a negative id names.
  return { context, processIds: async () => [-browser.process().pid] };
}

/** Under Playwright no page is ever hidden, frozen or kept in the back/forward cache. Here they are. */
export async function chromiumWithLifecycle(profile) {
  return withPuppeteer(profile, { executablePath: await setup.browser(), args: ['--no-sandbox', '--disable-gpu'] });
}
