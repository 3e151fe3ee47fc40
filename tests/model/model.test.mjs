// A quick set of seeds on each kind of storage. SATCHEL_MODEL_SEEDS=500 runs more; `run.mjs` is for thousands.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { browserFor, bundle } from '../browser/harness/index.mjs';
import { scratchFolder } from '../node/support.mjs';
import * as app from './app.mjs';
import { runSeeds } from './world.mjs';

const seeds = Number(process.env.SATCHEL_MODEL_SEEDS ?? 20);

test('mixed features agree with the model in two engines in a browser', async (t) => {
  const files = await bundle({ app: './tests/model/world.mjs', tab: './tests/model/app.mjs' });
  const tab = await (await browserFor(t, files)).tab();
  const run = async ({ runSeeds }, seeds) => runSeeds([await import('/tab.js?1'), await import('/tab.js?2')], 0, seeds);
  assert.deepEqual(await tab.run(run, seeds), []);
});

test('mixed features agree with the model in two handles on files', async (t) => {
  assert.deepEqual(await runSeeds([app, app], 1000, 1000 + seeds, { path: scratchFolder(t) }), []);
});

test('mixed features agree with the model on an IndexedDB in memory', () => {
  const command = [join(import.meta.dirname, 'run.mjs'), `2000..${2000 + 3 * seeds}`];
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { encoding: 'utf8' });
  assert.ok(status === 0, stdout + stderr);
});
