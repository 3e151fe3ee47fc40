// Runs seeds of the sync model test against a replica set on loopback, and prints how often each outcome occurred:
//
//   node tests/sync/model/run.mjs 0..2000
//
// The first failure of each kind is printed with its steps. Seeds that are named one by one, as in `17 39`, all are.
import { MongoClient } from 'mongodb';
import { createSyncHandler } from 'satcheldb/server';
import { startReplicaSet } from '../../support/deployments.mjs';
import { releaseIn } from './release.mjs';
import { DEVICES, runSeed } from './seed.mjs';
import { MONGOD_ARGS, Server } from './server.mjs';

/** Seeds that run at once, each on a database of its own. */
const LANES = 4;
const REPORT_EVERY = 250;

const words = process.argv.slice(2);
const [, first, end] = /^(\d+)\.\.(\d+)$/.exec(words[0])?.map(Number) ?? [];
const isRange = first < end;
const seeds = isRange ? Array.from({ length: end - first }, (_, i) => first + i) : words.map(Number);
if (seeds.length === 0 || !seeds.every(Number.isInteger)) throw new Error('give seeds, or a range such as 0..1000');

const tally = new Map();
const count = (outcome, times = 1) => tally.set(outcome, (tally.get(outcome) ?? 0) + times);
/** The seeds that failed, by the first line of their error. */
const failures = new Map();
let done = 0;

function report(seed, { lines, error }) {
  const kind = error?.message.split('\n')[0];
  const isShown = !isRange || (error && !failures.has(kind));
  if (isShown) console.log(`\nSeed ${seed}\n${lines.join('\n')}`);
  if (error) {
    const detail = error.code === 'ERR_ASSERTION' ? error.message : error.stack.replaceAll(/data:\S+/g, 'satcheldb');
    console.log(`Seed ${seed} failed: ${isShown ? `${detail}\n` : kind}`);
    failures.set(kind, [...(failures.get(kind) ?? []), seed]);
  }
  if (++done % REPORT_EVERY === 0) console.log(`${done} seeds in ${Math.round(process.uptime())} s`);
}

const loadRelease = await releaseIn();
const mongo = await startReplicaSet({ args: MONGOD_ARGS });
const client = new MongoClient(mongo.uri);
// Devices warn of a migration that the server knows nothing of, which some seeds do on purpose.
console.warn = () => count('warning');

const queue = seeds.values();

async function lane(_, number) {
  const server = await new Server(client.db(`lane${number}`), createSyncHandler).create();
  const releases = await Promise.all(Array.from({ length: DEVICES }, loadRelease));
  for (const seed of queue) report(seed, await runSeed(seed, server, releases, count));
}

await Promise.all(Array.from({ length: Math.min(LANES, seeds.length) }, lane));
await client.close();
await mongo.stop();

for (const outcome of [...tally.keys()].sort()) console.log(`${String(tally.get(outcome)).padStart(7)}  ${outcome}`);
for (const [kind, failed] of failures) console.log(`FAILED  ${kind}: ${failed.sort((a, b) => a - b).join(' ')}`);
const failed = [...failures.values()].flat().length;
console.log(`${failed} of ${seeds.length} seeds failed, in ${Math.round(process.uptime())} s`);
process.exitCode = failed > 0 ? 1 : 0;
