// However writes are batched, their answers and effects are those of sending one unit at a time.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startReplicaSet } from '../support/deployments.mjs';
import { RawClient, range, together } from './requests.mjs';
import { contents, deployment, serveSync, slow } from './support.mjs';

const SEEDS = Number(process.env.SATCHEL_SYNC_SEEDS ?? 20);
const mongo = deployment(startReplicaSet);
/** A document may be readable, writable, both or neither. */
const grants = () => ({ notes: { read: { isShown: true }, write: { isMine: true } } });

/** The documents to start from and the units to send. Few ids and values, so that writes meet each other. */
function scenario(seed) {
  let state = seed;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const pick = (choices) => choices[below(choices.length)];
  const mostly = () => below(12) > 0;
  const doc = (_id) => ({
    _id,
    isShown: mostly(),
    isMine: mostly(),
    n: below(2),
    key: mostly() ? _id : below(4),
    list: [0, 1],
  });
  const update = () =>
    pick([
      ...range(4, () => ({ update: { $set: { n: below(2) } } })),
      { update: { $set: { 'list.$': below(2) } }, match: { list: below(2) } },
      { update: { $set: { key: below(6) } } },
      { update: { $set: { isShown: below(2) > 0, isMine: below(2) > 0 } } },
      { update: { $inc: { list: 1 } } },
    ]);
  const write = () => {
    const id = below(4);
    const kind = pick([
      ...range(4, update),
      { insert: doc(id), ...pick([{}, { adopt: true }]) },
      { insert: doc(id), ...pick([update(), { overwrite: true }]) },
      { replace: doc(id), ...pick([{}, { base: doc(id) }]) },
      { delete: true, ...pick([{}, { base: doc(id) }]) },
    ]);
    return { id, ...kind, ...pick([{}, { filter: { n: below(2) } }]) };
  };
  const docs = range(3, (_id) => ({ ...doc(_id), key: _id }));
  return { docs, units: range(25, () => together(range(pick([1, 1, 1, 2, 3]), write))) };
}

test('a batch gives the answers and the documents that its units give one by one', slow, async (t) => {
  const db = mongo.freshDb();
  const notes = db.collection('notes');
  await notes.createIndex({ key: 1 }, { unique: true });
  const site = await serveSync(t, db, grants);
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { docs, units } = scenario(Math.imul(seed, 0x9e3779b9));
    const run = async (requests) => {
      await notes.deleteMany({});
      await notes.insertMany(docs);
      const client = new RawClient(site);
      for (const writes of requests) await client.send(writes);
      return { outcomes: (await client.pull()).outcomes, documents: await contents(db, 'notes') };
    };
    assert.deepEqual(await run([units.flat()]), await run(units), `seed ${seed}`);
  }
});
