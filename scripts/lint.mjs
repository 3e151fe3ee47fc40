// Checks formatting, lints and types in both languages. `--write` mends what can be mended by a tool.
import { npmPackages, run, runTool, rust, WASM_TARGET } from './setup.mjs';

const write = process.argv.includes('--write');

npmPackages();
runTool('@biomejs/biome/bin/biome', 'check', '--error-on-warnings', ...(write ? ['--write'] : []));
runTool('typescript/bin/tsc', '-p', 'pkg', '--noEmit');
npmPackages('www');
runTool('typescript/bin/tsc', '-p', 'www');
npmPackages('www/electron');
runTool('typescript/bin/tsc', '-p', 'www/electron');

rust();
run('cargo', 'fmt', ...(write ? [] : ['--check']));
run('cargo', 'clippy', '--quiet', '--all-targets', '--', '-D', 'warnings');
run('cargo', 'clippy', '--quiet', '--target', WASM_TARGET, '--', '-D', 'warnings');
