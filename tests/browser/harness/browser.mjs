// A real browser on a profile on disk, since a private context would keep IndexedDB in memory.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** 'chromium', 'firefox' or 'webkit'. */
export const kind = process.env.SATCHEL_TEST_BROWSER ?? 'chromium';
export const launchSelected = (await import(`./${kind}.mjs`))[kind];

export class Tab {
  /** @param {import('playwright-core').Page} page */
  constructor(page, browser) {
    this.page = page;
    this.browser = browser;
  }

  /**
   * Runs `job(app, ...args)` in the page, where `app` is the module at `/app.js`.
   * The job travels as text, so it sees no variable around it; `globalThis` lasts from one job to the next.
   */
  run(job, ...args) {
    const inPage = new Function('args', `return import('/app.js').then((app) => (${job})(app, ...args))`);
    // A wasm trap leaves its caller's promise pending, so an uncaught error has to end the wait.
    return Promise.race([this.page.evaluate(inPage, args), this.browser.failure]);
  }

  /** A session of the DevTools protocol, which only Chromium has. */
  devtools() {
    return this.page.createCDPSession?.() ?? this.page.context().newCDPSession(this.page);
  }

  /** Ends the tab's process with no warning to the page. Chromium only. */
  async crash() {
    const devtools = await this.devtools();
    this.page.removeAllListeners('crash');
    const crashed = new Promise((resolve) => this.page.once('crash', resolve));
    devtools.send('Page.crash').catch(() => {});
    await crashed;
  }

  async close() {
    if (this.browser.tabs.delete(this)) await this.page.close();
  }
}

export class Browser {
  profile = mkdtempSync(join(tmpdir(), 'satcheldb-profile-'));
  /** @type {Set<Tab>} */
  tabs = new Set();
  /** Rejects at the first uncaught error, console error or crash in any tab. */
  failure;
  #running;
  #errors;
  #reject;

  /** @param {string} origin */
  constructor(origin, launch = launchSelected) {
    this.origin = origin;
    this.launch = launch;
    this.#forgetErrors();
  }

  #fail = (error) => {
    this.#errors.push(error);
    this.#reject(error);
  };

  #forgetErrors() {
    this.#errors = [];
    this.failure = new Promise((_, reject) => {
      this.#reject = reject;
    });
    this.failure.catch(() => {});
  }

  /** Opens a tab, first starting the browser if it is not running. */
  async tab(path = '/') {
    this.#running ??= this.launch(this.profile);
    const page = await (await this.#running).context.newPage();
    page.on('pageerror', this.#fail);
    page.on('crash', () => this.#fail(new Error('the tab crashed')));
    page.on('console', (message) => {
      if (message.type() === 'error') this.#fail(new Error(`console.error: ${message.text()}`));
      else if (!message.text().startsWith('Clear-Site-Data')) console.error(`page: ${message.text()}`);
    });
    await page.goto(this.origin + path);
    const tab = new Tab(page, this);
    this.tabs.add(tab);
    return tab;
  }

  /** Makes the browser ready for another test. Throws if any tab met an error. */
  async closeTabs() {
    for (const tab of this.tabs) await tab.close();
    const [error] = this.#errors;
    this.#forgetErrors();
    if (error) throw error;
  }

  /**
   * `kill -9`: nothing gets to finish or flush. The next `tab()` starts again on the same profile.
   * With `lastJob`, the kill comes the moment that it resolves, and its result is given.
   */
  async kill(lastJob = () => {}) {
    const { context, processIds } = await this.#running;
    const ids = await processIds();
    const result = await lastJob();
    this.#running = undefined;
    this.tabs.clear();
    const gone = once(context, 'close');
    for (const id of ids) {
      try {
        process.kill(id, 'SIGKILL');
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    }
    await gone;
    await context.close();
    return result;
  }

  /** An orderly exit. The next `tab()` starts again on the same profile. */
  async quit() {
    const running = this.#running;
    this.#running = undefined;
    this.tabs.clear();
    await (await running)?.context.close();
  }

  /** Quits and deletes the profile. Throws if any tab met an error. */
  async dispose() {
    await this.quit();
    rmSync(this.profile, { recursive: true, force: true, maxRetries: 10 });
    if (this.#errors.length > 0) throw this.#errors[0];
  }
}
