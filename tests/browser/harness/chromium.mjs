// All that is particular to Chromium. Another kind of browser is another function of this shape.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium as playwright } from 'playwright-core';
import { browser } from '../../../scripts/setup.mjs';

/** What Chromium is told to keep IndexedDB in: 'sqlite', 'leveldb', or undefined for its own choice. */
export const backing = process.env.SATCHEL_TEST_BACKING;

const BACKING_FLAGS = {
  sqlite: ['--enable-features=IdbSqliteBackingStore'],
  leveldb: ['--disable-features=IdbSqliteBackingStore,IdbSqliteOnDiskRollout'],
};

/** What a profile really keeps IndexedDB in. Chromium ignores a feature that it does not know, so only the files tell. */
export function backingsIn(profile) {
  const entries = readdirSync(join(profile, 'Default', 'IndexedDB'), { recursive: true, withFileTypes: true });
  const backingOf = (entry) => {
    if (entry.isDirectory()) return entry.name.endsWith('.leveldb') ? 'leveldb' : [];
    // The browser may delete a file at any moment.
    try {
      return readFileSync(join(entry.parentPath, entry.name)).indexOf('SQLite format 3') === 0 ? 'sqlite' : [];
    } catch {
      return [];
    }
  };
  return [...new Set(entries.flatMap(backingOf))];
}

/**
 * Starts the browser on a profile folder.
 * @param {string} profile
 * @returns {Promise<{ context: import('playwright-core').BrowserContext, processIds(): Promise<number[]> }>}
 */
export async function chromium(profile, flags = []) {
  const context = await playwright.launchPersistentContext(profile, {
    executablePath: await browser(),
    args: ['--disable-gpu', '--disable-quic', ...(BACKING_FLAGS[backing] ?? []), ...flags],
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
