// `node bench/wide/run.mjs [--ways A,B] [--docs N,M]`: every feature through each way in, on the built package.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { open } from '../../pkg/dist/node.js';
import { chromium } from '../../tests/browser/harness/chromium.mjs';
import { firefox } from '../../tests/browser/harness/firefox.mjs';
import { Browser, bundle, serve } from '../../tests/browser/harness/index.mjs';
import { format, table } from '../report.mjs';
import { timeFeatures } from './features.mjs';

const BYTES_PER_ORDER = 450;
const site = await serve(await bundle({ app: './bench/wide/features.mjs' }));

async function inPage(plan, { launch = chromium, company } = {}) {
  const browser = new Browser(site.origin, launch);
  try {
    if (company) await (await browser.tab()).run(company);
    return await (await browser.tab()).run(({ timeFeatures }, plan) => timeFeatures(plan), plan);
  } finally {
    await browser.dispose();
  }
}

async function onDisk(plan) {
  const folder = mkdtempSync(join(tmpdir(), 'satcheldb-bench-'));
  const options = { storage: 'file', path: join(folder, 'wide') };
  return timeFeatures({ ...plan, options }, open).finally(() => rmSync(folder, { recursive: true }));
}

/** A tab with a live query follows every commit. */
const follow = (page) => new Promise((started) => page.open('wide').collection('moves').find().subscribe(started));

const WAYS = {
  page: (count) => inPage({ count }),
  worker: (count) => inPage({ count, options: { worker: true } }),
  encrypted: (count) => inPage({ count, encrypted: true }),
  'second-tab': (count) => inPage({ count }, { company: follow }),
  firefox: (count) => inPage({ count }, { launch: firefox }),
  node: (count) => onDisk({ count }),
  'ten-indexes': (count) => inPage({ count, tenIndexes: true }),
  'third-cached': (count) =>
    inPage({ count, options: { cacheBytes: Math.max(1 << 20, (count * BYTES_PER_ORDER) / 3) } }),
};

const { values } = parseArgs({ options: { ways: { type: 'string' }, docs: { type: 'string', default: '100000' } } });
const columns = new Map();
for (const way of values.ways?.split(',') ?? Object.keys(WAYS)) {
  if (!Object.hasOwn(WAYS, way)) throw new Error(`--ways takes ${Object.keys(WAYS).join(', ')}`);
  for (const count of values.docs.split(',').map(Number)) {
    const timings = await WAYS[way](count);
    console.error(`${way}, ${count}: ${timings.map(([, millis]) => Math.round(millis)).join(' ')}`);
    columns.set(`${way}, ${format(count)}`, timings);
  }
}
site.close();

const all = [...columns.values()];
const lines = all[0].map(([title], row) => [title, ...all.map((timings) => format(timings[row][1]))]);
console.log(
  `${table(['', ...columns.keys()], lines)}\n\nOne run, in ms unless the row says otherwise, at relaxed durability.`,
);
