// The benchmark's side in the page. It only times: the model and the checking stay in Node, off this heap.
import { digest, serialize } from './answers.mjs';
import { batches } from './orders.mjs';
import { SUITES } from './suites/index.mjs';

export { useShape } from './orders.mjs';

let store;
let wasmMemory;
/** The arguments of the coming samples, and then the answers of the finished ones. */
let [samples, answers] = [[], []];
let longestTask = 0;

const longTasks = new PerformanceObserver((list) => {
  for (const { duration } of list.getEntries()) longestTask = Math.max(longestTask, duration);
});
const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

const { instantiate } = WebAssembly;
WebAssembly.instantiate = async (...args) => {
  const result = await instantiate(...args);
  wasmMemory = (result.instance ?? result).exports.memory;
  return result;
};

export async function connect({ module, options }, create) {
  store = await (await import(`/${module}.js`)).connect({ ...options, create });
}

export async function load(count) {
  for (const batch of batches(count)) await store.insertMany(batch);
}

export const can = (method) => method in store;
export const call = async (method, argument) => void (await store[method]?.(argument));
export const ask = async (method, argument) => serialize(await store[method](argument));
export const digestAll = async () => digest(await store.all());
export const wasmMegabytes = () => wasmMemory && wasmMemory.buffer.byteLength / 2 ** 20;
export const pageMegabytes = async () => (await performance.measureUserAgentSpecificMemory()).bytes / 2 ** 20;

export async function prepare({ suite, id, numbers, count }) {
  samples = numbers.map((sample) => SUITES[suite].rows[id].calls(sample, count));
  answers = [];
  // Reading a Blob's last byte waits until the browser has taken all of it.
  for (const argument of samples.flat()) await argument?.blob?.slice(-1).arrayBuffer();
  globalThis.gc();
}

async function makeCalls({ method, together }, calls, deadline) {
  if (together) return Promise.all(calls.map((argument) => store[method](argument)));
  const results = [];
  for (const argument of calls) {
    results.push(await store[method](argument));
    if (results.length % 16 === 0 && performance.now() > deadline) break;
  }
  return results;
}

/** Runs the prepared samples back to back, until `limit` ms have passed. `coldStore` is opened on the clock. */
export async function time({ suite, id, limit, coldStore }) {
  const row = SUITES[suite].rows[id];
  const timings = [];
  longestTask = 0;
  longTasks.observe({ type: 'longtask' });
  const deadline = performance.now() + limit;
  for (const calls of samples) {
    // A task of the page's own: the observer does not see the debugger's.
    await pause(0);
    const started = performance.now();
    if (coldStore) await connect(coldStore, false);
    // Only the first sample is cut short, so that a slow store gives one scaled figure and a quick one none.
    const results = await makeCalls(row, calls, timings.length === 0 ? deadline : Infinity);
    timings.push({ millis: performance.now() - started, made: results.length, wanted: calls.length });
    if (!row.writes) answers.push(results);
    if (performance.now() > deadline) break;
  }
  return timings;
}

/** Lets background work go on for a while, and gives the longest task since `time` began; 0 if under 50 ms. */
export async function settle(millis) {
  await pause(millis);
  longTasks.disconnect();
  samples = [];
  return longestTask;
}

export async function takeAnswers() {
  return `[${await Promise.all(answers.shift().map(serialize))}]`;
}
