// A server with `notes`, and two devices that have them: what most tests of the sync rules start from.
import assert from 'node:assert/strict';
import { open } from 'satcheldb';
import { converge, everything, serveSync } from './support.mjs';

let made = 0;

/** `opened` are options of `open`, `resolve` is that of `sync`, and the rest go to the handler. */
export async function pair(t, mongo, documents = [], { opened, resolve, ...options } = {}) {
  const [db, names] = [mongo.freshDb(), ['notes', 'other', 'fs.files']];
  const notes = db.collection('notes');
  if (documents.length > 0) await notes.insertMany(documents);
  const site = await serveSync(t, db, () => Object.fromEntries(names.map((name) => [name, everything])), options);
  const join = async (handle = open(`pair${made++}`, { storage: 'memory', ...opened })) => {
    const device = site.device(names, { db: handle, starts: false });
    Object.assign(device, { notes: handle.collection('notes') }).options.resolve = resolve;
    await device.start();
    return device;
  };
  const [a, b] = [await join(), await join()];
  await Promise.all([a.reaches('idle'), b.reaches('idle')]);
  return { db, site, notes, a, b, join, same: (devices = [a, b]) => converge(db, devices, names) };
}

export async function cutOff(...devices) {
  for (const device of devices) device.goOffline();
  for (const device of devices) await device.reaches('offline');
}

/** Fails a device's requests with this `op`, until the function that it gives is called. */
export function hold(device, op) {
  const { fetch } = device.options;
  let isHeld = true;
  device.options.fetch = (url, init) =>
    isHeld && Buffer.from(init.body).includes(`op\0${String.fromCharCode(op.length + 1)}\0\0\0${op}`)
      ? Promise.reject(new TypeError('held'))
      : fetch(url, init);
  return device.link.stop().then(async () => {
    await device.start();
    return () => {
      isHeld = false;
    };
  });
}

export const versions = async (device) =>
  (await device.link.conflicts()).map(({ base, mine, theirs }) => ({ base, mine, theirs }));

export const reasons = (rejected) => rejected.map(({ documentId, code, document }) => [documentId, code, document]);

/** Waits until the server has taken every write of these devices, in their order, with nothing lost or overwritten. */
export async function goThrough(...devices) {
  for (const device of devices) assert.deepEqual([await device.settle(), await device.link.conflicts()], [[], []]);
}
