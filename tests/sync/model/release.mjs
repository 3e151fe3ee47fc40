// Loads the package once for each device, so that each has a clock of its own. The engine's only clock is `Date.now`.
import 'fake-indexeddb/auto';
import { build } from 'esbuild';
import { root } from '../../../scripts/setup.mjs';

/** Gives a function that loads a copy of the package in `folder`: its exports, `sync`, and a `clock` to set. */
export async function releaseIn(folder = root) {
  const contents = `export * from './pkg/dist/index.js'; export { sync } from './pkg/dist/sync.js';`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: folder },
    bundle: true,
    format: 'esm',
    write: false,
    // Without Web Locks a link talks at once. With them, devices made from one sample would take each other for tabs.
    define: { 'Date.now': 'deviceNow', 'globalThis.navigator': 'undefined' },
    banner: { js: 'export const clock = { offset: 0 }, deviceNow = () => Date.now() + clock.offset;' },
  });
  const code = Buffer.from(outputFiles[0].contents).toString('base64');
  let copies = 0;
  return () => import(`data:text/javascript;copy=${copies++};base64,${code}`);
}
