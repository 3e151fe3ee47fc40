// Every feature, once, on whatever database it is given. It runs in pages and in Node, and checks its own answers.
import { GridFSBucket, open } from '../../pkg/dist/index.js';
import { exportCollection, importFile } from '../../pkg/dist/io.js';
import { Shell } from '../../pkg/dist/shell.js';
import { batches, city, idOf, MAX_TOTAL, orders, STATUSES, word } from '../orders.mjs';

export { open };

const IN_FLIGHT = 100;
const MAX_OPERATIONS = 100_000;
const MAX_FILES = 10_000;
/** Random changes to data that the cache cannot hold would take minutes. */
const LIMIT_MILLIS = 6000;
const EXTRA_INDEXES = 'placedAt previous customer.id customer.name customer.email tags items.sku'.split(' ');

function expect(actual, expected) {
  if (actual !== expected) throw new Error(`wrong: ${actual}, not ${expected}`);
}

/** Calls `operation` for each number below `count`, a hundred at a time, or until `deadline`. Each must give 1. */
async function each(count, operation, deadline = Infinity) {
  let made = 0;
  while (made < count && performance.now() < deadline) {
    const numbers = Array.from({ length: Math.min(IN_FLIGHT, count - made) }, (_, i) => made + i);
    for (const result of await Promise.all(numbers.map(operation))) expect(result, 1);
    made += numbers.length;
  }
  return { made };
}

/** Yields `[title, work]`; only the work is timed. Work that gives `{ made }` is reported for one operation. */
function* onOrders(db, count, tenIndexes) {
  const stored = db.collection('orders');
  const paths = ['total', 'status', ...(tenIndexes ? EXTRA_INDEXES : [])];
  const data = [...batches(count)];
  const tally = (test) => data.reduce((sum, batch) => sum + batch.filter(test).length, 0);
  const found = async (filter, expected) => expect((await stored.find(filter).toArray()).length, expected);
  const scattered = (i) => idOf((i * 7919) % count);

  yield [
    'Bulk insert',
    async () => {
      await stored.createIndexes(paths.map((path) => ({ key: { [path]: 1 } })));
      for (const batch of data) await stored.insertMany(batch);
    },
  ];
  const [cheap, local] = [tally(({ total }) => total < MAX_TOTAL / 100), tally((o) => o.customer.city === city(1))];
  data.length = 0;
  yield [
    '10,000 gets by id, one after another',
    async () => {
      for (let i = 0; i < 10_000; i++) expect((await stored.findOne({ _id: scattered(i) }))._id, scattered(i));
    },
  ];
  yield ['Indexed range, 1%', () => found({ total: { $lt: MAX_TOTAL / 100 } }, cheap)];
  yield ['First scan returning 1%', () => found({ 'customer.city': city(1) }, local)];
  yield [
    'First group',
    async () => expect((await stored.aggregate([{ $sortByCount: '$status' }]).toArray()).length, STATUSES.length),
  ];
  yield [
    'Update 10%',
    async () => {
      const { modifiedCount } = await stored.updateMany({ status: 'paid' }, { $inc: { revision: 1 } });
      expect(modifiedCount, await stored.countDocuments({ status: 'paid' }));
    },
  ];
  yield ['Build a text index', () => stored.createIndex({ note: 'text' })];
  yield [
    '100 searches by prefix',
    async () => {
      for (let i = 0; i < 100; i++) {
        const prefix = word(i).slice(0, 4);
        expect((await stored.search(prefix, { prefix: true, limit: 10 }))[0].note.includes(prefix), true);
      }
    },
  ];
  let file;
  yield ['Export as JSON Lines', async () => (file = await exportCollection(stored))];
  yield ['Import that file', async () => expect((await importFile(db.collection('copy'), file)).documents, count)];
  yield [
    'Shell: 10,000 findOne in a loop',
    async () => {
      const shell = new Shell({ open: () => db, print() {} });
      const script = `n = 0; for (i = 0; i < 10000; i++) if (db.orders.findOne({ _id: '${idOf(0)}' })) n++; n`;
      expect(await shell.evaluate(script), 10_000);
    },
  ];
  yield ['Drop both', () => Promise.all([stored.drop(), db.dropCollection('copy')])];
}

function* singles(db, count) {
  const stored = db.collection('singles');
  const [template] = orders(0, 1);
  const serial = (i) => (i * 7919) % count;
  // Each row needs the changes of the one before, so it goes no further than that did.
  let reached = Math.min(count, MAX_OPERATIONS);
  const all = (title, operation) => [
    `${title} (µs)`,
    async () => {
      ({ made: reached } = await each(reached, operation, performance.now() + LIMIT_MILLIS));
      return { made: reached };
    },
  ];
  const update = (title, change) =>
    all(title, async (i) => (await stored.updateOne({ serial: serial(i) }, change)).modifiedCount);
  stored.createIndex({ serial: 1 });
  const insert = async (i) => +(await stored.insertOne({ ...template, _id: i, serial: i })).acknowledged;
  yield ['insertOne (µs)', () => each(count, insert)];
  yield update('$inc with $set', { $inc: { revision: 1 }, $set: { status: 'closed' } });
  yield update('$push', { $push: { tags: 'late' } });
  yield update('$set on an array element', { $set: { 'tags.2': 'lost' } });
  yield update('$pull', { $pull: { tags: 'lost' } });
  yield [
    '100 transactions, one after another',
    async () => {
      const move = async (tx, i) => {
        await tx.collection('singles').updateOne({ _id: i }, { $inc: { revision: -1 } });
        await tx.collection('moves').insertOne({ from: i });
      };
      for (let i = 0; i < 100; i++) await db.transaction((tx) => move(tx, i));
      expect(await db.collection('moves').countDocuments(), 100);
    },
  ];
  yield all('deleteOne by an indexed field', async (i) => (await stored.deleteOne({ serial: serial(i) })).deletedCount);
}

function* tinyFiles(db, count) {
  const files = new GridFSBucket(db);
  const upload = async (id) => +((await files.upload(`${id}.txt`, `file ${id}`, { id })) === id);
  const download = async (id) => +((await (await files.download(id)).text()) === `file ${id}`);
  yield ['Write a tiny file (µs)', () => each(count, upload)];
  yield ['Read one (µs)', () => each(count, download)];
}

/**
 * @param {{ count: number, options?: object, encrypted?: boolean, tenIndexes?: boolean }} plan
 * @returns {Promise<[title: string, time: number][]>}
 */
export async function timeFeatures({ count, options, encrypted, tenIndexes }, openDatabase = open) {
  const usages = ['encrypt', 'decrypt'];
  const key = encrypted ? await crypto.subtle.generateKey({ name: 'AES-GCM', length: 256 }, false, usages) : undefined;
  const db = await openDatabase('wide', { writeConcern: { j: false }, ...(key && { key }), ...options }).ready();
  const timings = [];
  for (const rows of [onOrders(db, count, tenIndexes), singles(db, count), tinyFiles(db, Math.min(count, MAX_FILES))]) {
    for (const [title, work] of rows) {
      const started = performance.now();
      const made = (await work())?.made;
      timings.push([title, (performance.now() - started) * (made ? 1000 / made : 1)]);
    }
  }
  await db.close();
  return timings;
}
