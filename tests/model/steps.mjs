// What can happen next. Each step ends before the next begins; only what `held.mjs` opens lasts longer.
import { failureOf, same } from './check.mjs';
import { sleep } from './clock.mjs';
import { HELD } from './held.mjs';
import { byId, checkAll } from './state.mjs';
import { writeRandomly } from './writes.mjs';

const CHANGED_MY_MIND = 'changed my mind';

/** A few writes on a copy of the state, which count unless the work then throws. */
function drawWork(world, app) {
  const work = { state: undefined, throws: world.random(5) === 0 };
  work.run = async (tx) => {
    work.state = world.state.copy();
    for (let left = 1 + world.random(3); left > 0; left--) await writeRandomly(world, { app, db: tx }, work.state);
    if (work.throws) throw new Error(CHANGED_MY_MIND);
  };
  return work;
}

const STEPS = {
  write: (world) => writeRandomly(world, world.currentTab(), world.state),

  async duplicate(world) {
    const [taken] = byId(world.state.items);
    if (!taken) return;
    const insert = world.currentTab().db.collection('items').insertOne({ _id: -1, code: taken.code });
    same(await failureOf(insert), 'DuplicateKey', 'a taken unique key');
  },

  async hold(world) {
    const [tab, kind] = [world.pick(world.tabs), world.pick(['cursor', 'cursor', ...Object.keys(HELD)])];
    world.trace.push(`  ${kind} in tab ${world.tabs.indexOf(tab)}`);
    tab.held.push({ kind, step: await HELD[kind](world, tab) });
  },

  async useHeld(world) {
    const tab = world.pick(world.tabs);
    if (tab.held.length > 0) await world.stepHeld(tab, world.pick(tab.held), false);
  },

  async transaction(world) {
    const { app, db } = world.currentTab();
    const work = drawWork(world, app);
    same(await failureOf(db.transaction(work.run)), work.throws ? CHANGED_MY_MIND : undefined, 'a transaction');
    if (!work.throws) world.state = work.state;
  },

  /** A transaction must get through although a rival writes its document during every run, and lose no write. */
  async contend(world) {
    const [ours, theirs] = [world.currentTab().db, world.currentTab().db];
    const bump = (db) => db.collection('counters').updateOne({ _id: 0 }, { $inc: { n: 1 } }, { upsert: true });
    const rivals = [];
    await ours.transaction(async (tx) => {
      await bump(tx);
      rivals.push(bump(theirs));
      await Promise.race([rivals.at(-1), sleep(5)]);
    });
    await Promise.all(rivals);
    same(await theirs.collection('counters').findOneAndDelete({}), { _id: 0, n: rivals.length + 1 }, 'a counter');
  },

  async index(world) {
    const items = world.currentTab().db.collection('items');
    const field = world.pick(['score', 'tags']);
    await ((await items.indexExists(`${field}_1`)) ? items.dropIndex(`${field}_1`) : items.createIndex({ [field]: 1 }));
    world.definitions++;
  },

  compact: (world) => world.currentTab().db.command({ compact: world.pick(['items', 'log', 'sessions']) }),

  async migrate(world) {
    const tab = world.pick(world.tabs);
    await world.close(tab);
    const work = drawWork(world, tab.app);
    const migration = async (tx) => {
      await tx.renameCollection('never made', 'renamed');
      await work.run(tx);
    };
    const failure = await failureOf(world.open(tab, world.version + 1, migration));
    same(
      failure?.endsWith(CHANGED_MY_MIND) ? CHANGED_MY_MIND : failure,
      work.throws ? CHANGED_MY_MIND : undefined,
      'a migration',
    );
    if (work.throws) return world.reopen(tab);
    [world.state, world.version] = [work.state, tab.version];
    for (const { db } of world.tabs.filter((other) => other !== tab)) {
      same(await failureOf(db.collection('log').insertOne({})), 'SchemaVersion', 'a write by older code');
    }
  },

  /** With another definition of the declared index, half of the time. */
  reopen(world) {
    if (world.random(2) === 0) world.isSparse = !world.isSparse;
    return world.reopen(world.pick(world.tabs));
  },

  /** Long enough for documents to expire, for idle tabs to tidy up, or for them to stop sparing recent garbage. */
  async wait(world) {
    const ms = world.pick([600, 600, 20_000, 200_000]);
    // Open cursors time out after ten minutes.
    if (Date.now() + ms - world.startedAt > 500_000) return;
    world.clock.advance(ms);
    await sleep(1);
  },

  check(world) {
    const { app, db } = world.pick(world.tabs);
    return checkAll(app, db, world.state, 'a check');
  },
};

const WEIGHTS = { write: 8, hold: 6, useHeld: 6, transaction: 2, wait: 3 };
const CHOICES = Object.keys(STEPS).flatMap((name) => Array(WEIGHTS[name] ?? 1).fill(name));

export function takeStep(world) {
  const name = world.pick(CHOICES);
  world.trace.push(name);
  return STEPS[name](world);
}
