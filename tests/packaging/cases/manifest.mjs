import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../../scripts/setup.mjs';
import { apps, bundled, run, tarball } from '../support.mjs';

test('publint has nothing to say', async () => {
  const output = await run(await apps(), 'npm', 'exec', '--no', '--', 'publint', 'run', await tarball(), '--strict');
  assert.match(output, /All good/);
});

test('the types are right in every mode of resolution', async () => {
  // The .wasm is no module.
  const options = ['--exclude-entrypoints', 'satcheldb.wasm', '--no-definitely-typed'];
  assert.match(
    await run(await apps(), 'npm', 'exec', '--no', '--', 'attw', await tarball(), ...options),
    /No problems/,
  );
});

test("an app's own ports, workers and migrations fit the types, as an ES module and as CommonJS", async () => {
  const app = await apps();
  fs.copyFileSync(join(app, 'types.mts'), join(app, 'types.cts'));
  const options = ['--noEmit', '--strict', '--module', 'node16', '--types', 'node', '--skipLibCheck', 'false'];
  const nodeTypes = ['--typeRoots', join(root, 'node_modules/@types')];
  await run(
    app,
    'node',
    join(root, 'node_modules/typescript/bin/tsc'),
    ...options,
    ...nodeTypes,
    'types.mts',
    'types.cts',
  );
});

test('in a browser, only the default entry has the wasm, and none has anything of Node', async () => {
  const app = await apps();
  const installed = join(app, 'node_modules/satcheldb');
  const { exports } = JSON.parse(fs.readFileSync(join(installed, 'package.json')));
  const entries = Object.keys(exports).filter(
    (entry) => !['./server', './package.json', './satcheldb.wasm'].includes(entry),
  );
  for (const entry of entries) {
    const code = await bundled(app, `export * from 'satcheldb${entry.slice(1)}'`, { external: ['react', 'vue'] });
    assert.equal(code.match(/["']?byRank["']?: ?\[/g)?.length ?? 0, entry === '.' ? 1 : 0, entry);
    assert.doesNotMatch(code, /classic-level|node:worker_threads|node:fs/, entry);
  }
  const onlyValues = await bundled(app, "export { ObjectId, MongoServerError } from 'satcheldb'");
  assert.doesNotMatch(onlyValues, /byRank/);
});
