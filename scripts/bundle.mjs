// Turns pkg/src, the wasm and its glue into the JavaScript of pkg/dist.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { embed } from './embed.mjs';
import { root } from './setup.mjs';

const src = join(root, 'pkg/src');
const dist = join(root, 'pkg/dist');
const generated = join(root, 'pkg/generated');

/** The modules of pkg/src/engine/generated.d.ts. */
const alias = Object.fromEntries(
  ['glue', 'wasm', 'build-id', 'browser-worker', 'node-worker'].map((name) => [
    `generated-${name}`,
    join(generated, `${name}.js`),
  ]),
);
const common = { bundle: true, target: 'es2022', alias, absWorkingDir: root };

const generate = (name, value) => writeFileSync(alias[`generated-${name}`], `export default ${JSON.stringify(value)};`);

/** Each `./pkg/dist/<name>.js` that package.json offers, from `<name>.ts`, `<name>/index.ts` or `entries/<name>.ts`. */
function entryPoints() {
  const { exports, bin } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const names = new Set(
    [...JSON.stringify([exports, bin]).matchAll(/pkg\/dist\/([\w-]+)\.js"/g)].map(([, name]) => name),
  );
  return [...names].map((name) => {
    const source = [`${name}.ts`, `${name}/index.ts`, `entries/${name}.ts`]
      .map((file) => join(src, file))
      .find(existsSync);
    if (!source) throw new Error(`package.json offers ${name}.js, which has no source in pkg/src`);
    return { in: source, out: name };
  });
}

/** A script that imports nothing. */
async function script(source, options) {
  const entry = { entryPoints: [join(src, source)], format: 'iife', minify: true, write: false };
  return (await build({ ...common, ...entry, ...options })).outputFiles[0].text;
}

/** `wasm` with an empty custom section of this name at its end. */
const withSection = (wasm, name) =>
  Buffer.concat([wasm, Buffer.of(0, name.length + 1, name.length), Buffer.from(name)]);

/** The same modules for tools that cannot `require` an ES module, such as Jest. Node and bundlers never take these. */
async function commonJs(files) {
  const outdir = join(dist, 'cjs');
  const define = { 'import.meta.url': 'undefined' };
  await build({ entryPoints: files, outbase: dist, outdir, format: 'cjs', target: 'es2022', define });
  writeFileSync(join(outdir, 'package.json'), '{ "type": "commonjs" }\n');
}

export async function bundle() {
  mkdirSync(dist, { recursive: true });
  for (const name of readdirSync(dist)) if (name !== 'types') rmSync(join(dist, name), { recursive: true });

  const wasm = readFileSync(join(generated, 'satcheldb_bg.wasm'));
  const buildId = `satcheldb ${createHash('sha256').update(wasm).digest('hex').slice(0, 16)}`;
  writeFileSync(join(dist, 'satcheldb.wasm'), withSection(wasm, buildId));
  generate('build-id', buildId);
  generate('wasm', embed(wasm));

  const worker = await script('entries/worker.ts');
  mkdirSync(join(dist, 'standalone'));
  writeFileSync(join(dist, 'standalone/worker.js'), worker);
  generate('browser-worker', worker);
  generate('node-worker', await script('entries/worker-node.ts', { define: { 'import.meta.url': 'undefined' } }));

  const { outputFiles } = await build({
    ...common,
    entryPoints: entryPoints(),
    outdir: dist,
    format: 'esm',
    splitting: true,
    chunkNames: 'chunks/[hash]',
    // Inlines constants, which as a bundle's top-level variables the codec would load on every use.
    minifySyntax: true,
    // The app's own copies, so that `instanceof ObjectId` holds on both sides.
    packages: 'external',
    external: ['./satcheldb.wasm'],
    write: false,
  });
  mkdirSync(join(dist, 'chunks'));
  // No chunk has side effects, so an entry need not load one from which it takes nothing.
  for (const { path, text } of outputFiles)
    writeFileSync(path, text.replace(/^import "\.\/(chunks\/)?\w+\.js";\n/gm, ''));
  // The command line is run, never required, and workerd has no CommonJS.
  await commonJs(
    outputFiles.map(({ path }) => path).filter((path) => !['cli.js', 'workerd.js'].includes(basename(path))),
  );

  const oneFile = { 'satcheldb.js': { format: 'esm' }, 'satcheldb.global.js': { globalName: 'satcheldb' } };
  for (const [name, options] of Object.entries(oneFile)) {
    writeFileSync(join(dist, 'standalone', name), await script('entries/one-file.ts', options));
  }
}
