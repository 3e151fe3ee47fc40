import { until } from '../../support/until.mjs';

export { until };

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** What a promise rejects with, as plain data; null if it resolves. */
export const failure = (promise) =>
  promise.then(
    () => null,
    ({ name, code, codeName, message }) => ({ name, code, codeName, message }),
  );

export const range = (count, make = (i) => i) => Array.from({ length: count }, (_, i) => make(i));

/** Every result of a live query so far, with the name of each error in its place. */
export async function record(query) {
  const seen = [];
  query.subscribe(
    (result) => seen.push(result),
    (error) => seen.push(error.name),
  );
  await until(() => seen.length > 0);
  return seen;
}

/** Seeded bytes that do not compress. */
export function noise(size, seed = 1) {
  const words = new Int32Array(Math.ceil(size / 4));
  for (let i = 0, state = Math.imul(seed + 1, 0x9e3779b1) | 1; i < words.length; i++) {
    state ^= state << 13;
    state ^= state >>> 17;
    words[i] = state ^= state << 5;
  }
  return new Uint8Array(words.buffer, 0, size);
}

export async function digest(blobOrBytes) {
  const bytes = blobOrBytes instanceof Blob ? await blobOrBytes.arrayBuffer() : blobOrBytes;
  return new Uint8Array(await crypto.subtle.digest('SHA-256', bytes)).join();
}

export const keyFrom = (seed) =>
  crypto.subtle.importKey('raw', noise(32, seed), 'AES-GCM', false, ['encrypt', 'decrypt']);

/** Throws unless each collection's indexes agree with its documents. */
export async function validate(db) {
  for (const { name } of await db.listCollections().toArray()) {
    const report = await db.command({ validate: name });
    if (!report.valid) throw new Error(`'${name}' is not valid: ${JSON.stringify(report)}`);
  }
}

/** Stops this thread as a debugger or a long task would: no event reaches it. */
export function block(ms) {
  for (const end = performance.now() + ms; performance.now() < end;);
}

/** Tells other tabs of a moment in this one. */
export const announce = (moment) => new BroadcastChannel(moment).postMessage(null);

export const heard = (moment) =>
  new Promise((resolve) => {
    new BroadcastChannel(moment).onmessage = resolve;
  });
