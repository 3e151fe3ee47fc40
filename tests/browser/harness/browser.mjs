// A real browser on a profile on disk, since a private context would keep IndexedDB in memory.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chromium } from './chromium.mjs';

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
}

export class Browser {
  profile = mkdtempSync(join(tmpdir(), 'satcheldb-profile-'));
  #running;
  #errors = [];
  #fail;
  /** Rejects at the first uncaught error, console error or crash in any tab. */
  failure = new Promise((_, reject) => {
    this.#fail = (error) => {
      this.#errors.push(error);
      reject(error);
    };
  });

  /** @param {string} origin */
  constructor(origin, launch = chromium) {
    this.origin = origin;
    this.launch = launch;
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
      else console.error(`page: ${message.text()}`);
    });
    await page.goto(this.origin + path);
    return new Tab(page, this);
  }

  /** `kill -9`: nothing gets to finish or flush. The next `tab()` starts again on the same profile. */
  async kill() {
    const { context, processIds } = await this.#running;
    this.#running = undefined;
    const ids = await processIds();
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
  }

  /** An orderly exit. The next `tab()` starts again on the same profile. */
  async quit() {
    const running = this.#running;
    this.#running = undefined;
    await (await running)?.context.close();
  }

  /** Quits and deletes the profile. Throws if any tab met an error. */
  async dispose() {
    await this.quit();
    rmSync(this.profile, { recursive: true, force: true, maxRetries: 10 });
    if (this.#errors.length > 0) throw this.#errors[0];
  }
}
