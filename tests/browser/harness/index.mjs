// What a browser test starts from:
//
//   const browser = await browserFor(t);
//   const tab = await browser.tab();
//   const count = await tab.run(({ open }, name) => open(name).collection('a').countDocuments(), 'shop');
import { Browser } from './browser.mjs';
import { bundle, serve } from './site.mjs';

export { Browser, bundle, serve };

/**
 * A browser with an empty profile, and a site of `files` whose `/app.js` is satcheldb unless they bring their own.
 * Both end with the test, which fails if a page met an error.
 * @param {import('node:test').TestContext} t
 */
export async function browserFor(t, files = {}) {
  const site = await serve('/app.js' in files ? files : { ...(await bundle({ app: 'satcheldb' })), ...files });
  const browser = new Browser(site.origin);
  t.after(() => browser.dispose().finally(site.close));
  return browser;
}
