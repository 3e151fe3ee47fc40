// What a job is given in a page or a worker: satcheldb, a handle on the test's database, and tools.
import { GridFSBucket, open } from 'satcheldb';
import * as app from './index.mjs';

export * from 'satcheldb';
export * from './fakes.mjs';
export * from './records.mjs';
export * from './tools.mjs';
export * from './wasm.mjs';

export const name = new URLSearchParams(location.search).get('db') ?? 'test';
/** Like any handle, it touches nothing until it is used. */
export const db = open(name);
export const c = db.collection('c');
export const files = new GridFSBucket(db);

/** The `error` events of `db`, by name. */
export const faults = [];
db.on('error', (error) => faults.push(error.codeName ?? error.name));

/** Starts this module as a 'dedicated', 'shared' or 'service' worker, and runs a job in it. */
export async function inWorker(kind, job) {
  const [url, options] = [`/app.js?db=${name}`, { type: 'module' }];
  const starts = {
    dedicated: () => new Worker(url, options),
    shared: () => new SharedWorker(url, options).port,
    async service() {
      const registration = await navigator.serviceWorker.register(url, { ...options, scope: `/${name}/` });
      return app.until(() => registration.active);
    },
  };
  const { port1, port2 } = new MessageChannel();
  (await starts[kind]()).postMessage(String(job), [port2]);
  const { data } = await new Promise((resolve) => {
    port1.onmessage = resolve;
  });
  if (data.error) throw new Error(data.error);
  return data.value;
}

function runJob(event) {
  const outcome = new Function(`return ${event.data}`)()(app).then(
    (value) => ({ value }),
    (error) => ({ error: String(error) }),
  );
  const answered = outcome.then((message) => event.ports[0].postMessage(message));
  event.waitUntil?.(answered);
}

if (!globalThis.document) {
  addEventListener('message', runJob);
  addEventListener('connect', ({ ports }) => {
    ports[0].onmessage = runJob;
  });
}
