// Records that are unreadable, changed or gone.
import assert from 'node:assert/strict';
import { bundle } from './harness/index.mjs';
import { sharedBrowser, test } from './support.mjs';

const entries = { app: './tests/browser/page/index.mjs', io: 'satcheldb/io' };
const { tabs, another } = await sharedBrowser({ files: await bundle(entries, { splitting: true, logLevel: 'error' }) });

/** Each harms one record, and is given the page's tools. */
const HARMS = {
  'cannot be read': ({ intercept, failWith }, { key }) =>
    intercept(IDBObjectStore.prototype, 'get', (get, _, wanted) =>
      indexedDB.cmp(wanted, key) ? get() : failWith(get(), new DOMException('faked', 'NotReadableError')),
    ),
  'has a bit flipped': ({ damage, name }, record) => damage(name, record),
  'is missing': ({ withRecords, name }, { key }) => withRecords(name, (store) => store.delete(key)),
};

for (const [harm, cause] of Object.entries(HARMS)) {
  test(`when a record of a 1 MB document ${harm}, the error names its collection and the rest is saved`, async () => {
    const [first] = await tabs(1);
    await first.run(async ({ db, c, noise }) => {
      await db.collection('other').insertOne({ _id: 'elsewhere' });
      await c.insertMany([{ _id: 1 }, { _id: 2, data: noise(1e6) }, { _id: 3 }]);
      await db.command({ compact: 'c' });
      await db.close();
    });
    const outcome = await (await another()).run(async (app, cause) => {
      const { db, c, name, records, AREA, validate } = app;
      const { exportCollection } = await import('/io.js');
      const exported = async (...args) => (await (await exportCollection(...args)).text()).trim();
      const parts = (await records(name)).filter(({ key, size }) => key[0] === AREA.tree && size > 60_000);
      await new Function(`return ${cause}`)()(app, parts[3]);
      const error = await c.findOne({ _id: 2 }).catch((error) => [error.name, error.collection]);
      const readable = await c.find({}, { allowPartialResults: true }).toArray();
      const exports = [await exported(db.collection('other')), await exported(c, { filter: { _id: { $in: [1, 3] } } })];
      const { valid } = await db.command({ validate: 'c' });
      const { lostDocuments } = await db.command({ compact: 'c', salvage: true });
      await validate(db);
      return { error, readable, exports, valid, lostDocuments, left: await c.distinct('_id') };
    }, String(cause));
    assert.deepEqual(outcome, {
      error: ['MongoDataCorruptionError', 'c'],
      readable: [{ _id: 1 }, { _id: 3 }],
      exports: ['{"_id":"elsewhere"}', '{"_id":1}\n{"_id":3}'],
      valid: false,
      lostDocuments: 1,
      left: [1, 3],
    });
  });
}

test('a lost segment costs one file', async () => {
  const [tab] = await tabs(1);
  const errors = await tab.run(async ({ files, name, noise, records, withRecords, failure }) => {
    const ids = [await files.upload('large', noise(2e6)), await files.upload('small', noise(1e6))];
    const { key } = (await records(name)).find(({ size }) => size >= 2e6);
    await withRecords(name, (store) => store.delete(key));
    return [
      await failure(files.download(ids[0])),
      await failure(files.download(ids[1])),
      await failure(files.delete(ids[0])),
    ];
  });
  assert.deepEqual([errors[0].code, errors[1], errors[2]], [900_003, null, null]);
});

test('a flipped bit in a file fails each way of reading that chunk, and no other', async () => {
  const [tab] = await tabs(1);
  const outcome = await tab.run(async ({ db, files, name, noise, digest, records, damage, failure }) => {
    const id = await files.upload('large', noise(2e6));
    await damage(
      name,
      (await records(name)).find(({ size }) => size >= 2e6),
    );
    const chunks = db.collection('fs.chunks');
    const reads = [
      files.download(id),
      files.download(id, { start: 1e6, end: 1e6 + 1 }),
      files.openDownloadStream(id).pipeTo(new WritableStream()),
      chunks.find().toArray(),
    ].map(failure);
    const start = await files.download(id, { start: 10, end: 500_000 });
    return {
      codes: (await Promise.all(reads)).map((error) => error?.code),
      isStartWhole: (await digest(start)) === (await digest(noise(2e6).slice(10, 500_000))),
      readable: (await chunks.find({}, { allowPartialResults: true }).toArray()).map(({ n }) => n),
      valid: (await db.command({ validate: 'fs.chunks' })).valid,
    };
  });
  const expected = { isStartWhole: true, readable: [0, 1, 2, 4, 5, 6, 7], valid: false };
  assert.deepEqual(outcome, { codes: Array(4).fill(900_003), ...expected });
});

const repairAfterFailure = async ({ db, c, failure }) => [
  (await failure(c.findOne()))?.name,
  (await db.command({ repairDatabase: 1 })).lostCommits,
  await c.distinct('_id'),
];

test('a damaged log record stops everything until a repair, which keeps the other commits', async () => {
  const [first] = await tabs(1);
  await first.run(async ({ db, c, name, records, damage, AREA }) => {
    for (let _id = 0; _id < 5; _id++) await c.insertOne({ _id });
    await db.close();
    await damage(name, (await records(name)).filter(({ key }) => key[0] === AREA.revision).at(-2));
  });
  assert.deepEqual(await (await another()).run(repairAfterFailure), ['MongoDataCorruptionError', 1, [0, 1, 2, 4]]);
});

test('the newest log record is missed when it is gone', async () => {
  const [first] = await tabs(1);
  await first.run(async ({ db, c, name, records, withRecords, AREA }) => {
    for (let _id = 0; _id < 3; _id++) await c.insertOne({ _id });
    await db.close();
    const { key } = (await records(name)).findLast(({ key }) => key[0] === AREA.revision);
    await withRecords(name, (store) => store.delete(key));
  });
  assert.deepEqual(await (await another()).run(repairAfterFailure), ['MongoDataCorruptionError', 1, [0, 1]]);
});

test('a database of a newer release is refused, and left as it is', async () => {
  const [tab] = await tabs(1);
  const [error, kept] = await tab.run(async ({ c, name, storedBytes, failure }) => {
    await c.insertOne({});
    await new Promise((resolve) => {
      const request = indexedDB.open(`satcheldb:${name}`, 2);
      request.onupgradeneeded = () => request.result.createObjectStore('of a later format');
      request.onsuccess = () => resolve(request.result.close());
    });
    const before = await storedBytes(name);
    return [await failure(c.insertOne({})), before > 0 && before === (await storedBytes(name))];
  });
  assert.deepEqual([error.name, kept], ['MongoUnsupportedFormatError', true]);
});
