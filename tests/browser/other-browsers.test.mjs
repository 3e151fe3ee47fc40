// Part of this folder's tests, in Firefox and WebKitGTK. Any file runs in either:
//
//   SATCHEL_TEST_BROWSER=firefox node --test tests/browser/faults.test.mjs
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { firefox, webkitDriver } from '../../scripts/setup.mjs';

function runIn(kind, files) {
  // With Node's own mark on it, the child would report to a runner that is not listening.
  const { NODE_TEST_CONTEXT, ...env } = process.env;
  const paths = files.map((file) => join(import.meta.dirname, `${file}.test.mjs`));
  const options = { env: { ...env, SATCHEL_TEST_BROWSER: kind }, encoding: 'utf8' };
  const { status, stdout, stderr } = spawnSync(process.execPath, ['--test', '--test-reporter=spec', ...paths], options);
  assert.ok(status === 0, stdout + stderr);
}

const unless = (program, name) => ({
  skip: process.env.SATCHEL_TEST_BROWSER ? 'a browser is selected' : !program && `${name} is not installed`,
});

test('Firefox passes the smoke test and the tests of tabs', unless(firefox(), 'Firefox'), () => {
  runIn('firefox', ['smoke', 'tabs']);
});

test('WebKitGTK passes the smoke test', unless(webkitDriver(), 'WebKitWebDriver or xvfb-run'), () => {
  runIn('webkit', ['smoke']);
});
