// All that is particular to Chromium. Another kind of browser is another function of this shape.
import { chromium as playwright } from 'playwright-core';
import { browser } from '../../../scripts/setup.mjs';

/**
 * Starts the browser on a profile folder.
 * @param {string} profile
 * @returns {Promise<{ context: import('playwright-core').BrowserContext, processIds(): Promise<number[]> }>}
 */
export async function chromium(profile, flags = []) {
  const context = await playwright.launchPersistentContext(profile, {
    executablePath: await browser(),
    args: ['--disable-gpu', '--disable-quic', ...flags],
  });
  return {
    context,
    async processIds() {
      const session = await context.browser().newBrowserCDPSession();
      const { processInfo } = await session.send('SystemInfo.getProcessInfo');
      // The browser leads a process group, which a negative id names. That also ends processes which start later.
      return processInfo.flatMap(({ id, type }) =>
        type === 'browser' && process.platform !== 'win32' ? [-id, id] : id,
      );
    },
  };
}
