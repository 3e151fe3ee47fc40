// One store, on a new profile, through the rows of one run. Every answer is checked against the model.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { brotliCompressSync } from 'node:zlib';
import { chromium } from '../tests/browser/harness/chromium.mjs';
import { Browser } from '../tests/browser/harness/index.mjs';
import { checkAnswer, digest, serialize } from './answers.mjs';
import { Model } from './model.mjs';
import { batches } from './orders.mjs';
import { profiled } from './profile.mjs';
import { STORES } from './stores/index.mjs';
import { SUITES } from './suites/index.mjs';

/** Every store gets this after every row, and no other pause. What it does on the main thread then is reported. */
const SETTLE_MILLIS = 500;
/** For a new browser to finish starting. */
const START_MILLIS = 1000;
const FLAGS = ['--js-flags=--expose-gc', '--enable-blink-features=ForceEagerMeasureMemory'];

/** @typedef {{ value: number, scaled?: boolean, longestTask?: number, afterwards?: number }} Sample */

export class Trial {
  model = new Model();
  hasWritten = false;
  #tab;

  /** @param {{ suite: string, store: string, shape: string, count: number, run: number, limit: number, profile?: string }} plan */
  constructor(site, plan) {
    this.site = site;
    this.plan = plan;
    this.store = STORES[plan.store];
    this.browser = new Browser(site.origin, (profile) => chromium(profile, FLAGS));
  }

  /** Calls an export of page.mjs. */
  read(name, ...args) {
    return this.#tab.run((page, name, args) => page[name](...args), name, args);
  }

  async #stop() {
    if (this.#tab) await this.read('call', 'close');
    this.#tab = undefined;
    await this.browser.quit();
  }

  async #restart() {
    await this.#stop();
    this.#tab = await this.browser.tab();
    await this.read('useShape', this.plan.shape);
    await pause(START_MILLIS);
  }

  /** Opens a new database, and fills it unless a row is going to. */
  async begin(isLoadedByRow) {
    await this.#restart();
    await this.read('connect', this.store, true);
    if (isLoadedByRow) return;
    await this.read('load', this.plan.count);
    await this.read('settle', SETTLE_MILLIS);
    for (const batch of batches(this.plan.count)) this.model.insertMany(batch);
  }

  /** After a cold row, opens the store again and reads it once. */
  async #warm() {
    if (this.#tab) return;
    await this.#restart();
    await this.read('connect', this.store, false);
    await this.read('call', 'all');
  }

  /** @returns {Promise<Sample[]>} */
  async measure(id) {
    const row = SUITES[this.plan.suite].rows[id];
    if (this.store.rows?.includes(id) === false) return [];
    if (row.gauge) return [{ value: await row.gauge(this) }].filter(({ value }) => value !== undefined);
    const { samples = 1 } = row;
    const numbers = Array.from({ length: samples }, (_, i) => this.plan.run * samples + i);
    if (row.cold) {
      const found = [];
      for (const number of numbers) {
        await this.#restart();
        found.push(...(await this.#time(id, row, [number])));
      }
      await this.#stop();
      return found;
    }
    await this.#warm();
    if (!(await this.read('can', row.method))) return [];
    if (row.setUp) await this.read('call', ...row.setUp);
    return this.#time(id, row, numbers);
  }

  async #time(id, row, numbers) {
    const { suite, count, limit, profile, store } = this.plan;
    const session = await this.#tab.page.context().newCDPSession(this.#tab.page);
    const busyMillis = async () =>
      1000 * (await session.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'TaskDuration').value;
    await session.send('Performance.enable');
    await this.read('prepare', { suite, id, numbers, count });

    const mayStopEarly = !row.loads && !Object.values(SUITES[suite].rows).some(({ after }) => after === id);
    const time = () =>
      this.read('time', { suite, id, limit: mayStopEarly ? limit : Infinity, coldStore: row.cold && this.store });
    const timings = await (profile ? profiled(session, join(profile, `${store}-${id}.cpuprofile`), time) : time());
    const busyBefore = await busyMillis();
    const longestTask = await this.read('settle', SETTLE_MILLIS);
    const afterwards = (await busyMillis()) - busyBefore;

    for (const [i, { made }] of timings.entries()) await this.#check(row, numbers[i], made);
    if (row.writes) checkAnswer(await this.read('digestAll'), digest(this.model.all()));
    this.hasWritten ||= row.writes;
    return timings.map(({ millis, made, wanted }) => ({
      value: (millis / made) * (row.per ?? wanted),
      scaled: made < wanted,
      longestTask,
      afterwards,
    }));
  }

  async #check(row, sample, made) {
    const answers = row.writes ? [] : JSON.parse(await this.read('takeAnswers'));
    for (const [i, argument] of row.calls(sample, this.plan.count).slice(0, made).entries()) {
      if (row.check) row.check(answers[i], this.model, argument, sample);
      else if (row.writes) this.model[row.method](argument);
      else checkAnswer(answers[i], JSON.parse(await serialize(this.model[row.method](argument))), row.ordered);
    }
  }

  /** In a new browser: opens, makes one call, checks it, and reads a gauge of the page. */
  async afterColdCall(method, argument, gauge) {
    await this.#restart();
    await this.read('connect', this.store, false);
    checkAnswer(JSON.parse(await this.read('ask', method, argument)), this.model[method](argument));
    const value = await this.read(gauge);
    await this.#stop();
    return value;
  }

  /** Whatever was acknowledged has to be there for the next browser. */
  checkStored = () => this.afterColdCall('all', undefined, 'wasmMegabytes');

  async diskMegabytes() {
    await this.#stop();
    const { profile } = this.browser;
    const sizes = readdirSync(profile, { recursive: true })
      .filter((path) => /IndexedDB|File ?System/.test(path))
      .map((path) => statSync(join(profile, path)))
      .map((entry) => (entry.isFile() ? entry.size : 0));
    return sizes.reduce((sum, size) => sum + size, 0) / 2 ** 20;
  }

  downloadKilobytes() {
    const paths = [`/${this.store.module}.js`, ...(this.store.assets ?? [])];
    return paths.reduce((sum, path) => sum + brotliCompressSync(this.site.files[path]).length, 0) / 1000;
  }
}
