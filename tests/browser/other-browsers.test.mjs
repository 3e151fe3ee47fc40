// Part of this folder's tests, in Firefox, in WebKitGTK and on Chromium's SQLite store. Any file runs in each:
//
//   SATCHEL_TEST_BROWSER=firefox node --test tests/browser/faults.test.mjs
//   SATCHEL_TEST_BACKING=sqlite node --test tests/browser/kill.test.mjs
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { firefox, webkitDriver } from '../../scripts/setup.mjs';

/** Runs those tests of `files` whose titles match `only`, with more environment variables. */
function runWith(variables, files, only = /./) {
  // With Node's own mark on it, the child would report to a runner that is not listening.
  const { NODE_TEST_CONTEXT, ...env } = process.env;
  const paths = files.map((file) => join(import.meta.dirname, `${file}.test.mjs`));
  const args = ['--test', '--test-reporter=spec', `--test-name-pattern=${only.source}`, ...paths];
  const options = { env: { ...env, ...variables }, encoding: 'utf8' };
  const { status, stdout, stderr } = spawnSync(process.execPath, args, options);
  assert.ok(status === 0, stdout + stderr);
  assert.match(stdout, only, 'no test has such a title');
}

const unless = (program, name) => ({
  skip: process.env.SATCHEL_TEST_BROWSER ? 'a browser is selected' : !program && `${name} is not installed`,
});

test('Firefox passes the smoke test and the tests of tabs', unless(firefox(), 'Firefox'), () => {
  runWith({ SATCHEL_TEST_BROWSER: 'firefox' }, ['smoke', 'tabs']);
});

test("Firefox loses no write to the quota under Chromium's name", unless(firefox(), 'Firefox'), () => {
  runWith({ SATCHEL_TEST_BROWSER: 'firefox', SATCHEL_QUOTA_MB: '8' }, ['quota'], /leaves no trace|every upload/);
});

test('WebKitGTK passes the smoke test', unless(webkitDriver(), 'WebKitWebDriver or xvfb-run'), () => {
  runWith({ SATCHEL_TEST_BROWSER: 'webkit' }, ['smoke']);
});

test("Chromium's SQLite store survives kills and a full quota", unless(true), () => {
  const variables = { SATCHEL_TEST_BACKING: 'sqlite', SATCHEL_KILLS: '3' };
  runWith(variables, ['kill', 'quota'], /kills lose no|leaves no trace|deleting documents/);
});
