// Pushes, from a device in this process that keeps its data in memory.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { MongoClient } from 'mongodb';
import { open } from '../../pkg/dist/node.js';
import { sync } from '../../pkg/dist/sync.js';
import { format } from '../report.mjs';
import { serveBoth } from './server.mjs';

const ROUND_TRIP_MS = 25;
const UPDATES = 5000;
const SAVES = 600;
const NOTE_BYTES = 100_000;

const range = (length, item) => Array.from({ length }, (_, i) => item(i));
const note = (_id) => ({ _id, owner: 'bench', n: 0, list: [] });
const increment = (filter) => ({ updateOne: { filter, update: { $inc: { n: 1 } } } });

/** For a number of writes: how many notes they need, and the write with each number. */
const SHAPES = {
  'each to its own document': (count) => [count, (i) => increment({ _id: i })],
  'to one document, with filters that keep them apart': () => [1, (i) => increment({ _id: 0, n: i })],
  // Each write to a list costs its length, with or without sync, so one list of 100,000 would measure only that.
  '`$push`, 4,000 to a document': (count) => [
    Math.ceil(count / 4000),
    (i) => ({ updateOne: { filter: { _id: Math.floor(i / 4000) }, update: { $push: { list: i } } } }),
  ],
};

/** Forwards connections to a port on loopback, and holds the bytes back for half the round trip in each direction. */
async function startDelay(port, roundTripMS) {
  const forward = (from, to) => {
    const later = (action) => (bytes) => setTimeout(action, Math.ceil(roundTripMS / 2), bytes);
    from.on(
      'data',
      later((bytes) => to.write(bytes)),
    );
    from.on(
      'close',
      later(() => to.destroy()),
    );
    from.on('error', () => {});
  };
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: '127.0.0.1', noDelay: true });
    forward(near, far);
    forward(far, near);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

let made = 0;

/** Syncs `notes` to a new device, calls `write` while it is offline, and times the flush. */
async function timeFlush(port, notes, write) {
  const client = new MongoClient(`mongodb://127.0.0.1:${port}/?directConnection=true`);
  const db = client.db(`pushes${made++}`);
  const device = open(db.databaseName, { storage: 'memory' });
  await db.collection('notes').insertMany(notes);
  const site = await serveBoth(db, {});
  try {
    let bytes = 0;
    const send = (url, init) => {
      bytes += init.body.length;
      return fetch(url, init);
    };
    const start = () => sync(device, { url: `${site.origin}/sync`, collections: ['notes'], fetch: send });
    const first = start();
    await first.firstSync;
    await first.stop();
    await write(device.collection('notes'), device);

    bytes = 0;
    const started = performance.now();
    await start().flush();
    const time = performance.now() - started;
    const all = (from) => from.collection('notes').find().sort({ _id: 1 }).toArray();
    assert.deepEqual(await all(device), await all(db), 'the device has other documents than the server');
    return { time, bytes };
  } finally {
    await device.close();
    await site.close();
    await db.dropDatabase();
    await client.close();
  }
}

async function distantTransaction(port) {
  const delay = await startDelay(port, ROUND_TRIP_MS);
  const { time } = await timeFlush(delay.address().port, range(UPDATES, note), (notes, device) =>
    device.client.withSession((session) =>
      session.withTransaction(() => notes.updateMany({ n: 0 }, { $set: { n: 1 } }, { session })),
    ),
  ).finally(() => delay.close());
  return [`${format(UPDATES)} updates in one transaction at ${ROUND_TRIP_MS} ms from MongoDB`, `${format(time)} ms`];
}

async function flushes(port, most, [title, shape]) {
  const counts = [100, 10, 1].map((share) => Math.ceil(most / share));
  const times = [];
  for (const count of counts) {
    const [documents, write] = shape(count);
    const { time } = await timeFlush(port, range(documents, note), (notes) => notes.bulkWrite(range(count, write)));
    console.error(`${format(count)} writes, ${title}: ${format(time)} ms`);
    times.push(time);
  }
  return [`Flush of ${counts.map(format).join(' / ')} writes, ${title}`, `${times.map(format).join(' / ')} ms`];
}

async function offlineSaves(port) {
  const { bytes } = await timeFlush(port, [note(0)], async (notes) => {
    for (let i = 0; i < SAVES; i++) await notes.updateOne({ _id: 0 }, { $set: { text: `${i}`.padEnd(NOTE_BYTES) } });
  });
  return [`Uploaded for ${SAVES} offline saves of a ${NOTE_BYTES / 1000} kB note`, `${format(bytes / 1000)} kB`];
}

/** The rows of the table. `most` is the largest number of pending writes. */
export async function measurePushes({ port }, most) {
  const rows = [await distantTransaction(port)];
  for (const shape of Object.entries(SHAPES)) rows.push(await flushes(port, most, shape));
  return [...rows, await offlineSaves(port)];
}
