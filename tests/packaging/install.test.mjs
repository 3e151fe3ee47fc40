// The main job at full size, from an empty app that installs the package and nothing else.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { root } from '../../scripts/setup.mjs';
import { chromium } from '../browser/harness/chromium.mjs';
import { Browser } from '../browser/harness/index.mjs';
import { expected, madeUpPlaces, SMALL_JOB } from './apps/job.mjs';
import { bundled, npmInstall, run, scratch, site, tarball } from './support.mjs';

const FILE_BYTES = 50_000_000;
const ZIPS = join(root, '../shared/datasets/zips.jsonl');

function placesFor(t) {
  if (fs.existsSync(ZIPS)) return fs.readFileSync(ZIPS, 'utf8').trim().split('\n').map(JSON.parse);
  t.diagnostic('no ../shared/datasets/zips.jsonl, so the places are made up');
  return madeUpPlaces(30_000);
}

async function mainJob(t, specifier) {
  const [app, places] = [scratch(), placesFor(t)];
  fs.writeFileSync(join(app, 'package.json'), '{ "private": true }');
  await npmInstall(app, specifier);
  fs.copyFileSync(join(import.meta.dirname, 'apps/job.mjs'), join(app, 'job.mjs'));

  const source = "export * as satcheldb from 'satcheldb'; export * from './job.mjs';";
  const files = { '/app.js': await bundled(app, source), '/places.json': JSON.stringify(places) };
  const browser = new Browser(await site(t, files), chromium);
  t.after(() => browser.dispose());
  const tab = await browser.tab();
  const storeAll = async ({ satcheldb, store }, bytes) =>
    void (await store(satcheldb, await (await fetch('/places.json')).json(), bytes));
  await browser.kill(() => tab.run(storeAll, FILE_BYTES));
  const found = await (await browser.tab()).run(({ satcheldb, find }) => find(satcheldb));
  assert.deepEqual(found, expected(places, FILE_BYTES));

  const inNode = `import * as satcheldb from 'satcheldb'; import { smallJob } from './job.mjs';
    console.log(JSON.stringify(await smallJob(satcheldb)))`;
  assert.deepEqual(JSON.parse(await run(app, 'node', '--input-type=module', '-e', inNode)), SMALL_JOB);
  assert.match(await run(app, 'npm', 'exec', '--no', '--', 'satcheldb', '--help'), /import/);
}

test('installed from npm pack, it stores, is killed and finds everything again', async (t) =>
  mainJob(t, await tarball()));

const skip = !process.env.SATCHEL_TEST_GIT && 'it builds the last commit from source; set SATCHEL_TEST_GIT=1';

test('installed from a git URL, it does the same', { skip }, (t) => mainJob(t, `git+${pathToFileURL(root)}`));
