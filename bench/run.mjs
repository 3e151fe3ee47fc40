// `npm run bench`. Tables go to stdout and progress to stderr.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { browser, npmPackages, root, run } from '../scripts/setup.mjs';
import { useShape } from './orders.mjs';
import { comparison, figure, growth } from './report.mjs';
import { SHAPES } from './shapes.mjs';
import { STORES } from './stores/index.mjs';
import { SUITES } from './suites/index.mjs';

const HELP = `npm run bench -- [options]
  --suite NAME    ${Object.keys(SUITES).join(', ')} (main)
  --stores A,B    ${Object.keys(STORES).join(', ')}
  --rows A,B      ${Object.entries(SUITES)
    .map(([name, { rows }]) => `${name}: ${Object.keys(rows).join(', ')}`)
    .join(`\n${' '.repeat(18)}`)}
  --shape NAME    ${Object.keys(SHAPES).join(', ')} (orders)
  --docs N        documents (100000; scale: 1000000)
  --runs N        runs, each on a new profile (3; scale: 1)
  --limit S       seconds after which a row stops early (5)
  --profile DIR   write a CPU profile of each timed row there
  --no-build      use pkg/dist as it is`;

function refuse(problem) {
  console.error(`${problem}\n\n${HELP}`);
  process.exit(2);
}

function readOptions() {
  const strings = ['suite', 'stores', 'rows', 'shape', 'docs', 'runs', 'limit', 'profile'].map((name) => [
    name,
    { type: 'string' },
  ]);
  const options = { ...Object.fromEntries(strings), 'no-build': { type: 'boolean' }, help: { type: 'boolean' } };
  try {
    return parseArgs({ options }).values;
  } catch (error) {
    refuse(error.message);
  }
}

const options = readOptions();
if (options.help) {
  console.log(HELP);
  process.exit();
}
const names = (option, known, usual) =>
  options[option]
    ?.split(',')
    .map((name) => (Object.hasOwn(known, name) ? name : refuse(`--${option} does not take '${name}'`))) ?? usual;
const number = (option, usual) => {
  const value = Number(options[option] ?? usual);
  return Number.isInteger(value) && value > 0 ? value : refuse(`--${option} takes a whole number above 0`);
};

const [suiteName] = names('suite', SUITES, ['main']);
const suite = SUITES[suiteName];
const stores = names('stores', STORES, suite.stores);
const asked = names('rows', suite.rows, Object.keys(suite.rows)).flatMap((id) => [id, suite.rows[id].after]);
const rows = Object.entries(suite.rows).filter(([id]) => asked.includes(id));
const [shape] = names('shape', SHAPES, ['orders']);
useShape(shape);
const docs = number('docs', SHAPES[shape].docs ?? suite.docs);
const [runs, limit] = [number('runs', suite.runs), 1000 * number('limit', 5)];
const counts = suite.baseline ? [suite.baseline, docs] : [docs];
const { profile } = options;

npmPackages();
npmPackages('bench');
if (!options['no-build']) run(process.execPath, 'scripts/build.mjs', ...(profile ? ['--names'] : []));
// These import npm packages, which a fresh checkout has only now.
const { bundle, serve } = await import('../tests/browser/harness/index.mjs');
const { Trial } = await import('./trial.mjs');

const modules = [...stores.map((store) => STORES[store].module), 'sqlite-worker'];
const entries = Object.fromEntries(modules.map((name) => [name, `./bench/stores/${name}.mjs`]));
const alias = { satcheldb: join(root, 'pkg/dist/index.js') };
const files = await bundle({ app: './bench/page.mjs', ...entries }, { minify: !profile, alias, external: ['fs'] });
files['/sqlite3.wasm'] = readFileSync(join(root, 'bench/node_modules/@sqlite.org/sqlite-wasm/dist/sqlite3.wasm'));
// Isolation gives the page a fine clock and a measure of its memory.
const isolation = { 'cross-origin-opener-policy': 'same-origin', 'cross-origin-embedder-policy': 'require-corp' };
const site = { files, ...(await serve(files, isolation)) };

const results = new Map();
const samplesOf = (store, id, count = docs) => results.get(`${store} ${id} ${count}`) ?? [];

async function runTrial(store, count, round) {
  const trial = new Trial(site, { suite: suiteName, store, shape, count, run: round, limit, profile });
  const record = (id, samples) => {
    const known = samplesOf(store, id, count);
    if (known instanceof Error) return;
    results.set(`${store} ${id} ${count}`, samples instanceof Error ? samples : [...known, ...samples]);
  };
  const failed = (error) => {
    console.error(`${store} failed: ${error.stack}`);
    process.exitCode = 1;
    return error;
  };
  try {
    if (rows.some(([, row]) => !row.needsNoData)) await trial.begin(rows.some(([, row]) => row.loads));
    for (const [id] of rows) {
      const samples = await trial.measure(id).catch(failed);
      record(id, samples);
      if (figure(samples)) console.error(`run ${round + 1}, ${store}, ${id}: ${figure(samples)}`);
    }
    if (trial.hasWritten) await trial.checkStored();
  } catch (error) {
    failed(error);
    for (const [id] of rows) record(id, error);
  }
  await trial.browser.dispose().catch(failed);
}

// Stores take turns, so that a slow spell of the machine is not all one store's.
for (let round = 0; round < runs; round++) {
  for (const count of counts) for (const store of stores) await runTrial(store, count, round);
}
site.close();

const version = execFileSync(await browser(), ['--version'], { encoding: 'utf8', stdio: 'pipe' }).trim();
console.log(
  `${docs.toLocaleString('en')} documents (${shape}), ${runs} run${runs > 1 ? 's' : ''}, relaxed durability unless strict.`,
);
console.log(`${version}, profile on disk, ${cpus().length} × ${cpus()[0].model}.\n`);
console.log(suite.baseline ? growth(rows, stores, counts, samplesOf) : comparison(rows, stores, samplesOf));
