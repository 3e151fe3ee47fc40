// Three clients and the official driver edit at once, while requests, clients and handlers fail.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { randomFrom } from '../node/support.mjs';
import { COLLECTIONS, edit, KEYS } from './edits.mjs';
import { converge, everything, serveSync } from './support.mjs';

/** SATCHEL_SYNC_STEPS makes the runs longer, and SATCHEL_SEED makes them different. */
export const STEPS = Number(process.env.SATCHEL_SYNC_STEPS ?? 60);
export const SEED = Number(process.env.SATCHEL_SEED ?? 1);
export const grants = () => Object.fromEntries(COLLECTIONS.map((name) => [name, everything]));

export async function seed(db) {
  const keyed = (fields) => Array.from({ length: KEYS }, (_, _id) => ({ _id, place: _id, ...fields }));
  await db.collection('counters').insertMany(keyed({ n: 0, tags: [] }));
  await db.collection('accounts').insertMany(keyed({ balance: 0 }));
}

/** A `fetch` that loses requests and answers, and sends some requests twice: at once, or long after. */
export function unreliable(random, tally, send = fetch) {
  return async (url, init) => {
    const fate = tally.isOver ? 'arrives' : (['lost', 'unanswered', 'twice', 'late'][random(12)] ?? 'arrives');
    tally[fate] = (tally[fate] ?? 0) + 1;
    const copy = () =>
      send(url, { ...init, signal: AbortSignal.timeout(2000) })
        .then(
          (it) => it.arrayBuffer(),
          () => {},
        )
        .catch(() => {});
    if (fate === 'lost') throw new TypeError('the request was lost');
    if (fate === 'twice') void copy();
    if (fate === 'late') setTimeout(copy, random(300));
    const response = await send(url, init);
    if (fate !== 'unanswered') return response;
    await response.arrayBuffer();
    throw new TypeError('the answer was lost');
  };
}

/** Writes straight to MongoDB. The filter makes it safe to repeat after a failover. */
export async function writeDirectly(db, random, tag) {
  const [_id, other] = [random(KEYS), random(KEYS)];
  for (let tries = 1; ; tries++) {
    try {
      await db.collection('counters').updateOne({ _id, tags: { $ne: tag } }, { $inc: { n: 1 }, $push: { tags: tag } });
      await (other % 3
        ? db.collection('scratch').updateOne({ _id: other }, { $set: { tag } })
        : db.collection('scratch').deleteOne({ _id: other }));
      return tag;
    } catch (error) {
      if (tries === 20) throw error;
    }
  }
}

/** Every acknowledged count is there once. One whose tab died before it answered may be there, but not twice. */
export async function checkCounts(db, acknowledged, unsure = []) {
  const counters = await db.collection('counters').find().toArray();
  for (const { n, tags } of counters) assert.equal(n, tags.length);
  const tags = counters.flatMap((counter) => counter.tags);
  assert.equal(new Set(tags).size, tags.length, 'a write was applied twice');
  assert.deepEqual(tags.filter((tag) => !unsure.includes(tag)).sort(), acknowledged.toSorted());
  assert.equal(total(await db.collection('accounts').find().toArray()), 0);
}

const total = (accounts) => accounts.reduce((sum, { balance }) => sum + balance, 0);

/** `disturb(isRunning)` does its own harm meanwhile. Each client goes on for STEPS edits, and until that has ended. */
export async function chaos(
  t,
  db,
  { disturb = async () => {}, expectsFaults = false, seesWholeTransactions = true } = {},
) {
  await seed(db);
  const site = await serveSync(t, db, grants, { expectsFaults });
  const tally = {};
  const devices = [0, 1, 2].map((i) =>
    site.device(COLLECTIONS, { through: unreliable(randomFrom(SEED * 100 + i), tally) }),
  );
  await Promise.all(devices.map((device) => device.link.firstSync));
  const totals = new Set();
  for (const device of devices)
    device
      .collection('accounts')
      .find()
      .subscribe((accounts) => totals.add(total(accounts)));

  const acknowledged = [];
  let isDisturbing = true;
  const act = async (letter, step) => {
    const random = randomFrom(SEED * 1000 + letter.charCodeAt(0));
    for (let i = 0; i < STEPS || isDisturbing; i++) {
      const tag = await step(random, `${letter}${i}`);
      if (tag) acknowledged.push(tag);
      await sleep(random(i < STEPS ? 40 : 400));
    }
  };
  const count = (what) => {
    tally[what] = (tally[what] ?? 0) + 1;
  };
  const onDevice = (device) => async (random, tag) => {
    const mishap = random(50);
    if (mishap === 0) device.goOffline();
    else if (mishap < 8) device.goOnline();
    else if (mishap === 8)
      await device.link
        .stop()
        .then(() => void device.start())
        .then(() => count('stopped'));
    else if (mishap === 9) await site.restart().then(() => count('restarted'));
    // On a slow machine, a backlog that grew for as long as the disturbance lasts would never be worked off.
    if (device.link.status.pending > 40) return device.goOnline();
    return edit(device.db, random, tag);
  };
  await Promise.all([
    ...devices.map((device, i) => act('abc'[i], onDevice(device))),
    act('d', (random, tag) => writeDirectly(db, random, tag)),
    disturb().finally(() => {
      isDisturbing = false;
    }),
  ]);

  tally.isOver = true;
  const rejected = (await Promise.all(devices.map((device) => device.settle()))).flat();
  assert.deepEqual(
    rejected.filter(({ collection }) => collection !== 'scratch'),
    [],
  );
  const conflicts = (await Promise.all(devices.map(({ link }) => link.conflicts()))).flat();
  assert.deepEqual(
    conflicts.filter(({ collection }) => collection === 'accounts'),
    [],
    'increments overwrite nothing',
  );
  await checkCounts(db, acknowledged);
  await converge(db, devices, COLLECTIONS);
  if (seesWholeTransactions) assert.deepEqual([...totals], [0], 'a client saw half of a transaction');
  t.diagnostic(
    `${acknowledged.length} counts, ${rejected.length} rejections, ${conflicts.length} conflicts, ${site.faults.length} faults; ${JSON.stringify(tally)}`,
  );
}
