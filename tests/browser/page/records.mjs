// A database's raw records, as docs/format.md describes them.
import { intercept } from './fakes.mjs';

/** The first byte of a record's key. */
export const AREA = { key: 0x01, revision: 0x10, tree: 0x30 };

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** Runs `job` on the object store in one transaction, and gives the results of the requests that it returns. */
export async function withRecords(name, job) {
  const connection = await settled(indexedDB.open(`satcheldb:${name}`));
  const transaction = connection.transaction('records', 'readwrite');
  const requests = [job(transaction.objectStore('records'))].flat();
  await settled(transaction);
  connection.close();
  return requests.map((request) => request.result);
}

/** Each record's `key`, `value`, `size` and whether it `isBlob`. */
export async function records(name) {
  const [keys, values] = await withRecords(name, (store) => [store.getAllKeys(), store.getAll()]);
  return values.map((value, i) => ({
    key: new Uint8Array(keys[i]),
    value,
    size: value.size ?? value.length,
    isBlob: value instanceof Blob,
  }));
}

export const storedBytes = async (name) => (await records(name)).reduce((sum, { size }) => sum + size, 0);

export const bytesOf = async ({ value, isBlob }) => (isBlob ? new Uint8Array(await value.arrayBuffer()) : value);

/** Flips one bit in the middle of a record. */
export async function damage(name, record) {
  const bytes = await bytesOf(record);
  bytes[bytes.length >> 1] ^= 1;
  await withRecords(name, (store) => store.put(record.isBlob ? new Blob([bytes]) : bytes, record.key));
}

/** How many transactions `job` starts, and how many records and bytes it reads. */
export async function readsOf(job) {
  const [reads, requests] = [{ transactions: 0, records: 0, bytes: 0 }, []];
  const note = (issue) => requests[requests.push(issue()) - 1];
  const restores = [
    intercept(IDBDatabase.prototype, 'transaction', (begin) => ++reads.transactions && begin()),
    intercept(IDBObjectStore.prototype, 'get', note),
    intercept(IDBObjectStore.prototype, 'getAll', note),
  ];
  await job();
  for (const restore of restores) restore();
  for (const value of requests.flatMap((request) => (request.readyState === 'done' && request.result) || [])) {
    reads.records++;
    reads.bytes += value.size ?? value.length;
  }
  return reads;
}
