// kill -9 while documents, transactions, checkpoints and uploads are all under way. SATCHEL_KILLS sets how often.
import assert from 'node:assert/strict';
import { documentsIn, sharedBrowser, test } from './support.mjs';

const KILLS = Number(process.env.SATCHEL_KILLS ?? 4);
const MOMENTS = ['write', 'checkpoint', 'upload'];

const { browser, tabs, another } = await sharedBrowser();

/** Opens the database, checks that each kind of work is whole, and says how far each has come. */
async function inspect({ open, GridFSBucket, keyFrom, validate, digest, noise, range }, isEncrypted) {
  // A small cache makes checkpoints and spills frequent.
  const options = { cacheBytes: 2 << 20, ...(isEncrypted && { key: await keyFrom(1) }) };
  const db = open(isEncrypted ? 'encrypted' : 'plain', options);
  const [notes, ledger, totals, rows] = ['notes', 'ledger', 'totals', 'rows'].map((name) => db.collection(name));
  const files = new GridFSBucket(db);
  const scattered = { _id: { $mod: [40, 0] } };
  const contentOf = (n) => noise(8.5e6, n);
  const check = (isTrue, what) => {
    if (!isTrue) throw new Error(what);
  };
  if ((await rows.countDocuments()) === 0) {
    await Promise.all([rows.createIndex({ generation: 1 }), notes.createIndex({ n: 1 }, { unique: true })]);
    await rows.insertMany(range(1000, (_id) => ({ _id, generation: 0, padding: noise(1200, _id) })));
  }
  await validate(db);
  const generations = await rows.distinct('generation', scattered);
  check(generations.length === 1, `an update is half stored: ${generations}`);
  const stored = {
    notes: await notes.countDocuments(),
    transactions: await ledger.countDocuments(),
    updates: generations[0],
    uploads: Math.max(0, ...(await db.collection('fs.files').distinct('_id'))),
  };
  check((await notes.countDocuments({ n: { $lte: stored.notes } })) === stored.notes, 'the notes have a gap');
  check(((await totals.findOne())?.sum ?? 0) === stored.transactions, 'a transaction is half stored');
  if (stored.uploads > 0) {
    const file = await files.download(stored.uploads);
    check((await digest(file)) === (await digest(contentOf(stored.uploads))), 'a file has changed');
  }
  const work = {
    notes: (n) => notes.insertOne({ n }),
    transactions: (n) =>
      db.transaction(async (tx) => {
        await tx.collection('ledger').insertOne({ _id: n });
        await tx.collection('totals').updateOne({ _id: 0 }, { $inc: { sum: 1 } }, { upsert: true });
      }),
    // A few rows on many pages call for a checkpoint, and all of them for a spill.
    updates: (n) => rows.updateMany(n % 4 ? scattered : {}, { $inc: { generation: 1 } }),
    async uploads(n) {
      for (const { _id } of await files.find({ _id: { $lt: n - 1 } }).toArray()) await files.delete(_id);
      await files.upload('file', contentOf(n), { id: n });
    },
  };
  globalThis.round = { stored, work };
  return stored;
}

/** Works for ever. Resolves, with what has been acknowledged, at the `count`th moment of the given kind. */
function workUntil({ intercept, AREA }, moment, count) {
  const acknowledged = { ...round.stored };
  return new Promise((resolve, reject) => {
    const reach = (reached) => reached === moment && --count === 0 && resolve({ ...acknowledged });
    intercept(IDBObjectStore.prototype, 'put', (put, _, value) => {
      if (value instanceof Blob) reach('upload');
      return put();
    });
    // Only a checkpoint deletes revisions.
    intercept(IDBObjectStore.prototype, 'delete', (remove, _, range) => {
      if (new Uint8Array(range.lower)[0] === AREA.revision) reach('checkpoint');
      return remove();
    });
    const repeat = async ([kind, work]) => {
      for (;;) {
        await work(acknowledged[kind] + 1);
        acknowledged[kind]++;
        reach('write');
      }
    };
    Promise.all(Object.entries(round.work).map(repeat)).catch(reject);
  });
}

test('an awaited insert outlives kill -9, and was stored strictly unless { j: false }', async () => {
  const [tab] = await tabs(1);
  const insert = async ({ c, intercept }) => {
    await c.insertOne({ _id: 0 });
    const durabilities = [];
    intercept(IDBTransaction.prototype, 'commit', (commit, { mode, durability }) => {
      if (mode === 'readwrite') durabilities.push(durability);
      commit();
    });
    await c.insertOne({ _id: 1 }, { writeConcern: { j: false } });
    await c.insertOne({ _id: 2 });
    return durabilities;
  };
  assert.deepEqual(await browser.kill(() => tab.run(insert)), ['relaxed', 'strict']);
  assert.deepEqual(await documentsIn(await another()), [{ _id: 0 }, { _id: 1 }, { _id: 2 }]);
});

test(`${KILLS} kills lose no acknowledged write and leave none half stored`, {
  timeout: KILLS * 120_000,
}, async (t) => {
  let tab = await browser.tab();
  const totals = {};
  for (let kill = 0; kill < KILLS; kill++) {
    const isEncrypted = kill % 4 === 3;
    const moment = MOMENTS[kill % MOMENTS.length];
    const count = 1 + ((kill * 7) % (moment === 'write' ? 20 : 5));
    if (kill === 0 || isEncrypted || kill % 4 === 0) await tab.run(inspect, isEncrypted);
    const acknowledged = await browser.kill(() => tab.run(workUntil, moment, count));
    tab = await browser.tab();
    const stored = await tab.run(inspect, isEncrypted);
    for (const kind in stored) {
      const outcome = `kill ${kill}, at ${moment} ${count}: ${stored[kind]} ${kind} of ${acknowledged[kind]}`;
      assert.ok(stored[kind] >= acknowledged[kind], outcome);
    }
    if (KILLS > 20 && kill % 20 === 19) console.error(`${kill + 1} kills`);
    totals[isEncrypted ? 'encrypted' : 'plain'] = stored;
  }
  t.diagnostic(`stored in the end: ${JSON.stringify(totals)}`);
});
