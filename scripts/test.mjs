// Runs the Rust tests, builds the package, then runs every tests/**/*.test.mjs against it. Takes build's `--dev`.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { browser, npmPackages, root, run, rust } from './setup.mjs';

// Test files run side by side, and those that share a folder of packages must not both install it.
for (const folder of ['.', 'www', 'tests/frameworks/libraries']) npmPackages(folder);
rust();
process.env.SATCHEL_BROWSER = await browser();
run('cargo', 'test', '--quiet');
await import('./build.mjs');

const files = readdirSync(join(root, 'tests'), { recursive: true }).filter(
  (file) => file.endsWith('.test.mjs') && !file.includes('node_modules'),
);
run(
  process.execPath,
  '--test',
  '--test-reporter=spec',
  '--test-concurrency=2',
  ...files.sort().map((file) => join('tests', file)),
);
