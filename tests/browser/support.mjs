// One browser for a whole test file, whose pages run tests/browser/page as `/app.js`.
import assert from 'node:assert/strict';
import { after, afterEach, test as plainTest } from 'node:test';
import { kind } from './harness/browser.mjs';
import { backing, backingsIn } from './harness/chromium.mjs';
import { Browser, bundle, serve } from './harness/index.mjs';

export { kind };

const timeout = Number(process.env.SATCHEL_TEST_SECONDS ?? 300) * 1000;

/** Node's `test`, with an end to waiting for a page that never answers. */
export const test = (title, ...rest) => plainTest(title, { timeout, ...rest.at(-2) }, rest.at(-1));

/** Test options that skip what only Chromium can be made to do. */
export const chromiumOnly = (what) => ({ skip: kind !== 'chromium' && `${kind} cannot be made to ${what}` });

const clearSiteData = (_, response) => response.writeHead(200, { 'clear-site-data': '"storage"' }).end();

/**
 * `tabs(count)` opens tabs whose `db` is the same new database. They are closed when the test ends.
 * `chromium` and `firefox` replace the way that each is launched.
 */
export async function sharedBrowser({ files, ...launchers } = {}) {
  const app = await bundle({ app: './tests/browser/page/index.mjs' }, { logLevel: 'error' });
  const site = await serve({ ...app, '/clear-site-data': clearSiteData, ...files });
  const browser = new Browser(site.origin, launchers[kind]);
  afterEach(async () => {
    await browser.closeTabs();
    if (backing) assert.deepEqual(backingsIn(browser.profile), [backing]);
  });
  after(() => browser.dispose().finally(site.close));
  let databases = 0;
  const another = () => browser.tab(`/?db=test${databases}`);
  return {
    browser,
    /** One more tab on the latest database. */
    another,
    async tabs(count) {
      databases++;
      const opened = [];
      while (opened.length < count) opened.push(await another());
      return opened;
    },
  };
}

/** Runs one job in several tabs at once, and gives each its position as the first argument. */
export const inAll = (tabs, job, ...args) => Promise.all(tabs.map((tab, i) => tab.run(job, i, ...args)));

/** The documents of a collection, as a tab sees them. */
export const documentsIn = (tab, collection = 'c') =>
  tab.run(({ db }, name) => db.collection(name).find().toArray(), collection);
