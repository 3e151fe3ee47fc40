// Runs seeds of the sync model test against a replica set on loopback, and prints how often each outcome occurred:
//
//   node tests/sync/model/run.mjs 0..2000
//
// A failure is printed with the steps that led to it. A single seed, such as `17`, prints its steps in any case.
import { MongoClient } from 'mongodb';
import { createSyncHandler } from 'satcheldb/server';
import { startReplicaSet } from '../../support/deployments.mjs';
import { releaseIn } from './release.mjs';
import { DEVICES, runSeed } from './seed.mjs';
import { MONGOD_ARGS, Server } from './server.mjs';

/** Seeds that run at once, each on a database of its own. */
const LANES = 4;
const REPORT_EVERY = 250;

const [first, end = first + 1] = (process.argv[2] ?? '').split('..').map((text) => Number.parseInt(text, 10));
if (!(first < end)) throw new Error('give a seed, or a range such as 0..1000');

const tally = new Map();
const count = (outcome, times = 1) => tally.set(outcome, (tally.get(outcome) ?? 0) + times);
/** The seeds that failed, by the first line of their error. */
const failures = new Map();
let [next, done] = [first, 0];

function report(seed, { lines, error }) {
  const kind = error?.message.split('\n')[0];
  if (end === first + 1 || (error && !failures.has(kind))) console.log(`\nSeed ${seed}\n${lines.join('\n')}`);
  if (error) {
    const detail = error.code === 'ERR_ASSERTION' ? error.message : error.stack.replaceAll(/data:\S+/g, 'satcheldb');
    console.log(`Seed ${seed} failed: ${failures.has(kind) ? kind : `${detail}\n`}`);
    failures.set(kind, [...(failures.get(kind) ?? []), seed]);
  }
  if (++done % REPORT_EVERY === 0) console.log(`${done} seeds in ${Math.round(process.uptime())} s`);
}

const loadRelease = await releaseIn();
const mongo = await startReplicaSet({ args: MONGOD_ARGS });
const client = new MongoClient(mongo.uri);
// Devices warn of a migration that the server knows nothing of, which some seeds do on purpose.
console.warn = () => count('warning');

async function lane(_, number) {
  const server = await new Server(client.db(`lane${number}`), createSyncHandler).create();
  const releases = await Promise.all(Array.from({ length: DEVICES }, loadRelease));
  while (next < end) {
    const seed = next++;
    report(seed, await runSeed(seed, server, releases, count));
  }
}

await Promise.all(Array.from({ length: Math.min(LANES, end - first) }, lane));
await client.close();
await mongo.stop();

for (const outcome of [...tally.keys()].sort()) console.log(`${String(tally.get(outcome)).padStart(7)}  ${outcome}`);
for (const [kind, seeds] of failures) console.log(`FAILED  ${kind}: ${seeds.sort((a, b) => a - b).join(' ')}`);
const failed = [...failures.values()].flat().length;
console.log(`${failed} of the seeds ${first}..${end} failed, in ${Math.round(process.uptime())} s`);
process.exitCode = failed > 0 ? 1 : 0;
