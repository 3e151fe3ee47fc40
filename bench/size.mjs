// Prints what an app downloads for satcheldb: its minified bundle, `bson` included, under brotli.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync } from 'node:zlib';
import { build } from 'esbuild';
import { root } from '../scripts/setup.mjs';

/** @param {string} contents */
async function bundled(contents) {
  const options = { stdin: { contents, resolveDir: root }, bundle: true, minify: true, format: 'esm', write: false };
  return (await build(options)).outputFiles[0].contents;
}

/** @param {Uint8Array} bytes */
const sizes = (bytes) => [bytes.length, brotliCompressSync(bytes).length];

const USED = 'open, GridFSBucket, ObjectId';
const script = sizes(await bundled(`export { ${USED}, setWasm } from 'satcheldb/slim'`));
const wasm = sizes(readFileSync(join(root, 'pkg/dist/satcheldb.wasm')));
const rows = {
  '`satcheldb`': sizes(await bundled(`export { ${USED} } from 'satcheldb'`)),
  '`satcheldb/slim` with its wasm': [script[0] + wasm[0], script[1] + wasm[1]],
  '- the JavaScript': script,
  '- the wasm': wasm,
};

console.log('| Download | Minified, kB | Brotli, kB |\n|---|--:|--:|');
for (const [name, both] of Object.entries(rows)) {
  console.log(`| ${name} | ${both.map((bytes) => (bytes / 1000).toFixed(1)).join(' | ')} |`);
}
