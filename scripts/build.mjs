// Builds the npm package into pkg/dist.
//   --dev    takes cargo's quick profile and leaves out wasm-opt
//   --names  keeps the wasm's function names, for a profiler
//   --js     keeps the wasm that is in pkg/generated, and needs no Rust
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { npmPackages, root, run, runTool, rust, WASM_TARGET, wasmBindgen } from './setup.mjs';

const dev = process.argv.includes('--dev');
const names = process.argv.includes('--names');
const generated = join(root, 'pkg/generated');
const dist = join(root, 'pkg/dist');
const glue = join(generated, 'glue.js');
const wasm = join(generated, 'satcheldb_bg.wasm');

/** Runs `make` unless `output` was made by this script from the same inputs. */
async function step(name, inputs, output, make) {
  const hash = createHash('sha256').update(String(names));
  for (const file of [import.meta.filename, join(root, 'package-lock.json'), ...inputs])
    hash.update(readFileSync(file));
  const digest = hash.digest('hex');
  const stamp = join(generated, `${name}.stamp`);
  if (existsSync(output) && existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return;
  console.error(`building ${name}`);
  rmSync(stamp, { force: true });
  await make();
  writeFileSync(stamp, digest);
}

async function buildWasm() {
  rust();
  wasmBindgen();
  mkdirSync(generated, { recursive: true });

  run('cargo', 'build', '--lib', '--target', WASM_TARGET, '--profile', dev ? 'dev' : 'release');
  const target = resolve(root, process.env.CARGO_TARGET_DIR ?? 'target');
  const compiled = join(target, WASM_TARGET, dev ? 'debug' : 'release', 'satcheldb.wasm');

  await step('wasm', [compiled], wasm, async () => {
    run('wasm-bindgen', compiled, '--target', 'bundler', '--no-typescript', '--out-dir', generated);
    // The glue keeps its instance in module variables. As a function, it can serve a new instance after a trap.
    const { transform } = await import('esbuild');
    const module = readFileSync(join(generated, 'satcheldb_bg.js'));
    const { code } = await transform(module, { format: 'iife', globalName: 'glue' });
    writeFileSync(glue, `export default function makeGlue() {\n${code}return glue;\n}\n`);
    if (!dev)
      runTool(
        'binaryen/bin/wasm-opt',
        wasm,
        '-O3',
        '--reorder-functions-by-name',
        names ? '-g' : '--strip-debug',
        '--strip-producers',
        '-o',
        wasm,
      );
  });
}

npmPackages();
if (!process.argv.includes('--js')) await buildWasm();

const sources = readdirSync(join(root, 'pkg/src'), { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => join(root, 'pkg/src', file));

const scripts = ['bundle.mjs', 'embed.mjs'].map((file) => join(root, 'scripts', file));
const inputs = [glue, wasm, join(root, 'package.json'), ...scripts, ...sources];

// It imports esbuild, which may have been installed only just now.
await step('bundle', inputs, join(dist, 'index.js'), async () => (await import('./bundle.mjs')).bundle());

await step('types', [join(root, 'pkg/tsconfig.json'), ...sources], join(dist, 'types'), () => {
  rmSync(join(dist, 'types'), { recursive: true, force: true });
  runTool('typescript/bin/tsc', '-p', 'pkg');
});
// TypeScript takes a declaration for CommonJS by the folder that it is in.
cpSync(join(dist, 'types'), join(dist, 'cjs/types'), { recursive: true });
