// Bundles each of the app's three scripts in the form that its process can load.
import { build } from 'esbuild';

// tsconfig.json points the type checker at satcheldb's sources; the bundles take the built package.
const common = { absWorkingDir: import.meta.dirname, bundle: true, tsconfigRaw: {}, logLevel: 'error' };

await Promise.all([
  // satcheldb stays outside the bundle, where it finds its native store.
  build({ ...common, entryPoints: ['src/main.ts'], outfile: 'dist/main.js', format: 'esm', packages: 'external' }),
  // A sandboxed preload script cannot be an ES module.
  build({
    ...common,
    entryPoints: ['src/preload.ts'],
    outfile: 'dist/preload.cjs',
    format: 'cjs',
    external: ['electron'],
  }),
  build({ ...common, entryPoints: ['src/window.ts'], outfile: 'dist/window.js', format: 'iife' }),
]);
