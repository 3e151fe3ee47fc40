// Random writes. Each is made on a handle and on a state, which may be those of a transaction or a migration.
//
// Every write of an item gives it a new `stamp`, so two versions of one item are never equal.
import { same } from './check.mjs';
import { byId, contentsOf, LOG_MAX } from './state.mjs';

function newItem(world, _id = world.nextNumber()) {
  const tags = [world.random(5), world.random(5)];
  const padding = 'the quick brown fox jumps over the lazy dog. '.repeat(world.pick([0, 1, 60, 200]));
  return { _id, code: _id, score: world.random(60), tags, stamp: world.nextNumber(), padding };
}

const scoredAbout = (low, state) => byId(state.items).filter(({ score }) => score >= low && score < low + 15);
const about = (low) => ({ score: { $gte: low, $lt: low + 15 } });

export const ITEM_WRITES = {
  async insert(world, { db }, state, count = 1 + world.random(8)) {
    const items = Array.from({ length: count }, () => newItem(world));
    await db.collection('items').insertMany(items);
    for (const item of items) state.setItem(item._id, item);
  },

  async updateMany(world, { db }, state) {
    const [low, step, stamp] = [world.random(60), world.random(41) - 20, world.nextNumber()];
    const result = await db.collection('items').updateMany(about(low), { $inc: { score: step }, $set: { stamp } });
    const matches = scoredAbout(low, state);
    same(result.modifiedCount, matches.length, 'modifiedCount');
    for (const item of matches) state.setItem(item._id, { ...item, score: item.score + step, stamp });
  },

  async replace(world, { db }, state) {
    if (state.items.size === 0) return;
    const item = newItem(world, world.pick(byId(state.items))._id);
    await db.collection('items').replaceOne({ _id: item._id }, item);
    state.setItem(item._id, item);
  },

  async deleteMany(world, { db }, state) {
    const low = world.random(60);
    const matches = scoredAbout(low, state);
    same((await db.collection('items').deleteMany(about(low))).deletedCount, matches.length, 'deletedCount');
    for (const { _id } of matches) state.setItem(_id, undefined);
  },

  /** Moves each document ahead of the cursor that is reading it. */
  async updateInLoop(world, { db }, state) {
    const [low, items, seen] = [world.random(60), db.collection('items'), []];
    const matches = scoredAbout(low, state);
    for await (const { _id } of items.find(about(low)).batchSize(2)) {
      const [item, stamp] = [state.items.get(_id), world.nextNumber()];
      await items.updateOne({ _id }, { $inc: { score: 3 }, $set: { stamp } });
      state.setItem(_id, { ...item, score: item.score + 3, stamp });
      seen.push(_id);
    }
    same(
      seen.sort((a, b) => a - b),
      matches.map(({ _id }) => _id),
      'documents of a loop',
    );
  },
};

export const WRITES = {
  ...ITEM_WRITES,

  async append(world, { db }, state) {
    const entries = Array.from({ length: 1 + world.random(8) }, () => ({ _id: world.nextNumber() }));
    await db.collection('log').insertMany(entries);
    state.log = [...state.log, ...entries].slice(-LOG_MAX);
  },

  async touch(world, { db }, state) {
    const first = world.random(6);
    const sessions = [0, 1, 2].map((i) => ({ _id: first + i, at: new Date(Date.now() - world.random(59) * 1000) }));
    const upsert = (session) => ({ replaceOne: { filter: { _id: session._id }, replacement: session, upsert: true } });
    await db.collection('sessions').bulkWrite(sessions.map(upsert));
    for (const session of sessions) state.sessions.set(session._id, session);
  },

  /** Uploads a file or deletes one. */
  async file(world, { app, db }, state) {
    const bucket = new app.GridFSBucket(db, { chunkSizeBytes: 20_000 });
    if (state.files.size > world.random(3)) {
      const id = world.pick([...state.files.keys()]);
      await bucket.delete(id);
      state.files.delete(id);
    } else {
      const [id, size] = [world.nextNumber(), world.pick([100, 40_000])];
      await bucket.upload('file', contentsOf(id, size), { id });
      state.files.set(id, size);
    }
  },
};

export function writeRandomly(world, handle, state, writes = WRITES) {
  const name = world.pick(Object.keys(writes));
  world.trace.push(`  ${name}`);
  return writes[name](world, handle, state);
}
