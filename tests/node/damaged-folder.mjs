// The database that damage.test.mjs harms. `node damaged-folder.mjs PATH plain|encrypted close|kill` writes it.
import { GridFSBucket, open } from 'satcheldb';
import { randomFrom } from './support.mjs';

const keyOf = (byte) =>
  crypto.subtle.importKey('raw', new Uint8Array(32).fill(byte), 'AES-GCM', false, ['encrypt', 'decrypt']);

export const SECRETS = { plain: {}, encrypted: { key: await keyOf(2) } };

export function noise(size, seed) {
  const random = randomFrom(seed);
  return Buffer.from(Uint8Array.from({ length: size }, () => random(256)));
}

const order = (_id) => ({ _id, code: `c${_id}`, text: noise(150, _id).toString('base64') });
const orders = (from, to) => Array.from({ length: to - from }, (_, i) => order(from + i));

/** Every version that a document has had. */
export const VERSIONS = [...orders(0, 660), { ...order(7), isPaid: true }];
export const ORDERS = orders(0, 660)
  .with(7, VERSIONS.at(-1))
  .filter(({ _id }) => _id !== 9);
export const FILES = [noise(70_000, 1), noise(40_000, 2)];

/** Leaves tables, and a log with small commits, a bulk write, a file, a change of secret and a checkpoint. */
async function write(path, secrecy, ending) {
  const first = secrecy === 'encrypted' ? { key: await keyOf(1) } : {};
  for (const from of [0, 150]) {
    const db = open('shop', { path, ...first });
    await db.collection('orders').createIndex({ code: 1 }, { unique: true });
    await db.collection('orders').insertMany(orders(from, from + 150));
    if (from === 0) await new GridFSBucket(db).upload('old', FILES[0], { id: 0, chunkSizeBytes: 20_000 });
    await db.close();
  }
  const db = open('shop', { path, ...first });
  const collection = db.collection('orders');
  for (const one of orders(300, 340)) await collection.insertOne(one);
  await collection.insertMany(orders(340, 640));
  await db.command({ compact: 'orders' });
  await new GridFSBucket(db).upload('new', FILES[1], { id: 1 });
  await collection.updateOne({ _id: 7 }, { $set: { isPaid: true } });
  for (const one of orders(640, 660)) await collection.insertOne(one);
  await collection.deleteOne({ _id: 9 });
  if (secrecy === 'encrypted') await db.changePassphrase(SECRETS.encrypted.key);
  if (ending === 'kill') process.kill(process.pid, 'SIGKILL');
  await db.close();
}

if (import.meta.main) await write(...process.argv.slice(2));
