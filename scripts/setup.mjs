// Installs whatever a fresh machine lacks. Each function does nothing when its tool is already there.
// Tools go to ~/.cache/satcheldb, so that all checkouts share them. This file may import no npm package at the top.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

export const root = join(import.meta.dirname, '..');
export const WASM_TARGET = 'wasm32-unknown-unknown';

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'satcheldb');
const windows = process.platform === 'win32';

/** Runs a program in the project's folder, and ends this process if it fails. */
export function run(program, ...args) {
  // Everything goes to stderr, because `npm pack` keeps stdout for its own answer.
  const options = { cwd: root, stdio: ['ignore', 2, 2], shell: windows && program === 'npm' };
  const { status, error } = spawnSync(program, args, options);
  if (status === 0) return;
  console.error(`failed: ${program} ${args.join(' ')}${error ? ` (${error.message})` : ''}`);
  process.exit(status || 1);
}

/** Runs a script of an installed npm package, such as `typescript/bin/tsc`. */
export const runTool = (script, ...args) => run(process.execPath, join(root, 'node_modules', script), ...args);

const onPath = (name) =>
  process.env.PATH.split(delimiter)
    .map((folder) => join(folder, windows ? `${name}.exe` : name))
    .find(existsSync);

function prependToPath(tool) {
  process.env.PATH = join(cache, tool, 'bin') + delimiter + process.env.PATH;
}

const conda = (tool, ...packages) =>
  run('micromamba', 'create', '-y', '-q', '-p', join(cache, tool), '-c', 'conda-forge', ...packages);

/** Installs the packages of the project, or of a folder in it that has its own package.json. */
export function npmPackages(folder = '.') {
  const modified = (file) => statSync(join(root, folder, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (modified('node_modules/.package-lock.json') > modified('package-lock.json')) return;
  // Inside `prepare`, npm has just installed them itself.
  if (process.env.npm_lifecycle_event === 'prepare' && modified('node_modules')) return;
  run('npm', 'ci', '--ignore-scripts', '--include=dev', '--prefix', folder);
}

/** Adds the wasm target to Rust. */
export function rust() {
  const libraries = spawnSync('rustc', ['--print', 'target-libdir', '--target', WASM_TARGET], { encoding: 'utf8' });
  if (libraries.status !== 0 || !existsSync(libraries.stdout.trim())) run('rustup', 'target', 'add', WASM_TARGET);
}

/** Puts wasm-bindgen on PATH, at the version of the crate, since the two must match exactly. */
export function wasmBindgen() {
  const [, version] = /name = "wasm-bindgen"\s+version = "(.+)"/.exec(readFileSync(join(root, 'Cargo.lock'), 'utf8'));
  const tool = `wasm-bindgen-${version}`;
  prependToPath(tool);
  if (onPath('wasm-bindgen')?.startsWith(join(cache, tool))) return;
  const crate = `wasm-bindgen-cli@${version}`;
  run('cargo', 'install', crate, '--debug', '--bin', 'wasm-bindgen', '--root', join(cache, tool));
}

/** Installs Debian packages, and says whether that is possible here. */
function apt(...packages) {
  if (process.getuid?.() !== 0 || !onPath('apt-get')) return false;
  run('apt-get', 'update', '-qq');
  run('apt-get', 'install', '-qq', '-y', ...packages);
  return true;
}

/** The path of a Chromium: SATCHEL_BROWSER, one on PATH, or a newly installed one. */
export async function browser() {
  const names = ['chromium', 'chromium-browser', 'google-chrome', 'chrome'];
  const found = process.env.SATCHEL_BROWSER || names.map(onPath).find(Boolean);
  if (found) return found;
  if (apt('chromium')) return onPath('chromium');
  const { chromium } = await import('playwright-core');
  if (!existsSync(chromium.executablePath())) runTool('playwright-core/cli.js', 'install', 'chromium');
  return chromium.executablePath();
}

/** The path of Firefox, if it is installed. */
export const firefox = () => onPath('firefox-esr') ?? onPath('firefox');

/** The path of WebKitGTK's WebDriver, if it is installed and so is the virtual display that it needs. */
export const webkitDriver = () => onPath('xvfb-run') && onPath('WebKitWebDriver');

/** Installs Firefox and WebKitGTK. Only CI does; elsewhere their tests are skipped when they are absent. */
export function otherBrowsers() {
  const missing = [!firefox() && 'firefox-esr', !webkitDriver() && ['webkit2gtk-driver', 'xvfb', 'xauth']];
  const packages = missing.filter(Boolean).flat();
  if (packages.length > 0 && !apt(...packages)) throw new Error(`install these first: ${packages.join(' ')}`);
}

/** The path of a mongod to compare answers with, or undefined where there is neither one nor micromamba. */
export function mongod() {
  prependToPath('mongodb');
  if (!onPath('mongod') && onPath('micromamba')) conda('mongodb', 'mongodb=8');
  return onPath('mongod');
}

/** The folder of mongorestore and its fellows, or undefined where there are neither they nor micromamba. */
export function mongoTools() {
  prependToPath('mongo-tools');
  if (!onPath('mongorestore') && onPath('micromamba')) conda('mongo-tools', 'mongo-tools');
  return onPath('mongorestore') && join(onPath('mongorestore'), '..');
}
