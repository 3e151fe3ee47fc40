import assert from 'node:assert/strict';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { SMALL_JOB } from '../apps/job.mjs';
import { apps, filesIn, pageWith, resultOf, run, server, site, visit } from '../support.mjs';

/** On the page's thread, in our worker and in the app's. */
const ALL_THREE = [SMALL_JOB, SMALL_JOB, SMALL_JOB];

const VITE = '../node_modules/vite/bin/vite.js';
const NEXT = '../node_modules/next/dist/bin/next';

const resultFrom = async (t, files) =>
  resultOf(await visit(t, await site(t, { '/index.html': pageWith('/main.js'), ...files })));

for (const [app, result] of [
  ['page', ALL_THREE],
  ['slim', SMALL_JOB],
]) {
  test(`Vite's dev server runs apps/${app}`, async (t) => {
    const command = (port) => ['node', VITE, '--force', '--host', '127.0.0.1', '--port', port];
    const visited = await visit(t, await server(t, join(await apps(), app), command));
    assert.deepEqual(await resultOf(visited), result);
  });

  test(`Vite builds apps/${app}`, async (t) => {
    const folder = join(await apps(), app);
    await run(folder, 'node', VITE, 'build');
    assert.deepEqual(await resultFrom(t, filesIn(join(folder, 'dist'))), result);
  });
}

test('webpack 5 builds the page, with no polyfills', async (t) => {
  const context = join(await apps(), 'page');
  const webpack = promisify(createRequire(join(context, 'main.js'))('webpack'));
  const output = { path: join(context, 'webpack'), clean: true };
  const { errors, warnings } = (await webpack({ mode: 'production', context, entry: './main.js', output })).toJson();
  assert.deepEqual([...errors, ...warnings.filter(({ message }) => !/size limit|performance/.test(message))], []);
  assert.deepEqual(await resultFrom(t, filesIn(output.path)), ALL_THREE);
});

test('esbuild builds the page', async (t) => {
  const absWorkingDir = join(await apps(), 'page');
  const entryPoints = ['main.js', 'db.worker.js'];
  const options = { absWorkingDir, entryPoints, bundle: true, minify: true, format: 'esm', outdir: 'esbuild' };
  assert.deepEqual((await build(options)).warnings, []);
  assert.deepEqual(await resultFrom(t, filesIn(join(absWorkingDir, 'esbuild'))), ALL_THREE);
});

for (const [builder, ...flags] of [['Turbopack'], ['webpack', '--webpack']]) {
  const skip = flags.length > 0 && !process.env.SATCHEL_TEST_LONG && 'it is slow; set SATCHEL_TEST_LONG=1';
  test(`Next.js with ${builder} renders on the server, and runs the job on both sides`, { skip }, async (t) => {
    const folder = join(await apps(), 'next');
    await run(folder, 'node', NEXT, 'build', ...flags);
    const origin = await server(t, folder, (port) => ['node', NEXT, 'start', '-H', '127.0.0.1', '-p', port]);
    assert.match(await (await fetch(origin)).text(), /<p>loading<\/p>/);
    assert.ok(!fs.existsSync(join(folder, 'notes.satchel')));
    const visited = await visit(t, origin);
    assert.deepEqual(await resultOf(visited), SMALL_JOB);
    await visited.page.getByText('1 stored').waitFor();
    assert.deepEqual(await (await fetch(`${origin}/server`)).json(), [SMALL_JOB, SMALL_JOB]);
  });
}
