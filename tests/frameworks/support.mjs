import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { npmPackages } from '../../scripts/setup.mjs';

npmPackages('tests/frameworks/libraries');
export const { rxjs, compile, stores } = await import('./libraries/index.mjs');

/** esbuild's `define` for the frameworks' development builds. */
export const development = {
  'process.env.NODE_ENV': '"development"',
  __VUE_OPTIONS_API__: 'false',
  __VUE_PROD_DEVTOOLS__: 'false',
  __VUE_PROD_HYDRATION_MISMATCH_DETAILS__: 'false',
};

/** esbuild's options for code that imports Svelte or a component of it. */
export const withSvelte = (generate) => ({
  nodePaths: [join(import.meta.dirname, 'libraries/node_modules')],
  plugins: [
    {
      name: 'svelte',
      setup(build) {
        build.onLoad({ filter: /\.svelte$/ }, async ({ path }) => ({
          contents: compile(await readFile(path, 'utf8'), { generate }).js.code,
        }));
      },
    },
  ],
});

/** Waits until `read` gives `expected`. */
export async function becomes(read, expected) {
  const deadline = Date.now() + 30_000;
  while (!isDeepStrictEqual(read(), expected) && Date.now() < deadline) await sleep(2);
  assert.deepEqual(read(), expected);
}

/** A live count of a collection, which notes each of its runs in `runs`. */
export function countOf(db, runs = []) {
  return db.live((db) => {
    runs.push(runs.length);
    return db.collection('c').countDocuments();
  });
}

/** Fails if a write to the collection runs a query of `countOf` again. */
export async function assertStopped(db, runs) {
  const before = runs.length;
  let count;
  const stop = countOf(db).subscribe((value) => (count = value));
  await becomes(() => typeof count, 'number');
  const expected = count + 1;
  await db.collection('c').insertOne({});
  await becomes(() => count, expected);
  stop();
  assert.equal(runs.length, before);
}
