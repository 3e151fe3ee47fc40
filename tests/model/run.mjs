// Runs many seeds of the model test quickly, in Node, on an IndexedDB that is kept in memory:
//
//   node tests/model/run.mjs 0..20000
import 'fake-indexeddb/auto';
import { bundle } from '../browser/harness/site.mjs';
import { runSeeds } from './world.mjs';

const REPORT_EVERY = 250;

const [first, end] = (process.argv[2] ?? '').split('..').map(Number);
if (!(first < end)) throw new Error('give the seeds as a range, such as 0..1000');

const code = Buffer.from((await bundle({ app: './tests/model/app.mjs' }))['/app.js']).toString('base64');
const apps = await Promise.all([1, 2].map((tab) => import(`data:text/javascript;tab=${tab};base64,${code}`)));

let failed = 0;
for (let from = first; from < end; from += REPORT_EVERY) {
  const to = Math.min(from + REPORT_EVERY, end);
  for (const failure of await runSeeds(apps, from, to)) console.log(failed++ < 3 ? failure : failure.split('\n')[0]);
  console.log(`${failed} of the seeds ${first}..${to} failed`);
}
process.exitCode = failed > 0 ? 1 : 0;
