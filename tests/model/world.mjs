// One seed: two tabs on one database, the model of it, and the steps that are taken. It runs in Node and in a page.
import { same } from './check.mjs';
import { installClock } from './clock.mjs';
import { checkAll, LOG_MAX, State, TTL_MS } from './state.mjs';
import { takeStep } from './steps.mjs';
import { ITEM_WRITES } from './writes.mjs';

const STEPS_PER_SEED = 30;

class World {
  state = new State();
  /** The number of the latest migration. */
  version = 0;
  /** Counts the changes to the indexes of `items`. */
  definitions = 0;
  isSparse = false;
  startedAt = Date.now();
  /** The steps so far, to show with a failure. */
  trace = [];
  /** What the handles' `error` events gave. */
  faults = [];
  #numbers = 0;
  #random;

  constructor(seed, apps, clock) {
    this.#random = Math.imul(seed + 1, 0x9e3779b1) | 1;
    this.name = `model${seed}`;
    this.clock = clock;
    this.tabs = apps.map((app) => ({ app, db: undefined, version: 0, held: [] }));
  }

  /** A whole number below `bound`. */
  random(bound) {
    this.#random ^= this.#random << 13;
    this.#random ^= this.#random >>> 17;
    this.#random ^= this.#random << 5;
    return (this.#random >>> 0) % bound;
  }

  pick(choices) {
    return choices[this.random(choices.length)];
  }

  nextNumber() {
    return ++this.#numbers;
  }

  /** One whose code is new enough to write. */
  currentTab() {
    return this.pick(this.tabs.filter((tab) => tab.version === this.version));
  }

  open(tab, version = this.version, migration = () => {}) {
    const collections = {
      items: { indexes: [{ key: { code: 1 }, unique: true, sparse: this.isSparse }] },
      log: { capped: true, size: 1e6, max: LOG_MAX },
      sessions: { indexes: [{ key: { at: 1 }, expireAfterSeconds: TTL_MS / 1000 }] },
    };
    const migrations = version > 0 ? { [version]: migration } : {};
    tab.db = tab.app.open(this.name, { ...this.options, collections, migrations });
    tab.db.on('error', (error) => this.faults.push(error.message));
    tab.version = version;
    this.definitions++;
    return tab.db.ready();
  }

  async stepHeld(tab, held, finishes) {
    this.trace.push(`  ${finishes ? 'finish' : 'use'} ${held.kind} in tab ${this.tabs.indexOf(tab)}`);
    if (await held.step(finishes)) tab.held.splice(tab.held.indexOf(held), 1);
  }

  async close(tab) {
    for (const held of [...tab.held]) await this.stepHeld(tab, held, true);
    await tab.db.close();
  }

  async reopen(tab) {
    await this.close(tab);
    await this.open(tab);
  }

  async run(place) {
    const isEncrypted = this.random(8) === 0;
    const key = isEncrypted && (await crypto.subtle.generateKey({ name: 'AES-GCM', length: 256 }, false, USES));
    // A page holds 60 kB, so these keep none, one and a few.
    this.options = { ...place, ...(key && { key }), cacheBytes: this.pick([1000, 70_000, 400_000]) };
    for (const tab of this.tabs) await this.open(tab);
    await ITEM_WRITES.insert(this, this.tabs[0], this.state, this.pick([1, 25, 50]));

    for (let step = 0; step < STEPS_PER_SEED; step++) await takeStep(this);

    this.trace.push('end');
    for (const tab of this.tabs) for (const held of [...tab.held]) await this.stepHeld(tab, held, true);
    for (const tab of this.tabs) await tab.db.close();
    const [last] = this.tabs;
    await this.open(last);
    await checkAll(last.app, last.db, this.state, 'the end');
    for (const name of ['items', 'log', 'sessions']) same((await last.db.collection(name).validate()).errors, [], name);
    same(this.faults, [], 'error events');
  }
}

const USES = ['encrypt', 'decrypt'];

/** Runs the seeds from `first` up to `end`, and gives a report for each that fails. `place` has `storage` or `path`. */
export async function runSeeds(apps, first, end, place = {}) {
  const [clock, failures] = [installClock(), []];
  for (let seed = first; seed < end; seed++) {
    const world = new World(seed, apps, clock);
    await world.run(place).catch((error) => failures.push(`seed ${seed}: ${error.message}\n${world.trace.join('\n')}`));
    for (const { db } of world.tabs) await db?.close();
    await apps[0].deleteDatabase(world.name, { ...place, force: true });
  }
  clock.uninstall();
  return failures;
}
