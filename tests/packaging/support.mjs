// The package as users get it: packed, and installed outside the checkout.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, sep } from 'node:path';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { root } from '../../scripts/setup.mjs';
import { chromium } from '../browser/harness/chromium.mjs';
import { serve } from '../browser/harness/site.mjs';

export const PATIENCE_MS = 180_000;

// Not the test runner's own variables, which would make a child report to it.
const { NODE_TEST_CONTEXT, ...inherited } = process.env;
const env = { ...inherited, NEXT_TELEMETRY_DISABLED: '1', NO_COLOR: '1' };

const endings = [];
after(async () => {
  for (const end of endings.reverse()) await end();
});

export function scratch() {
  const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'satcheldb-app-')));
  endings.push(() => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

/** Gives what a program prints, or fails with it. */
export async function run(cwd, program, ...args) {
  const options = { cwd, env, maxBuffer: 1 << 26, shell: program === 'npm' && process.platform === 'win32' };
  const ended = await promisify(execFile)(program === 'node' ? process.execPath : program, args, options).catch(
    (error) => assert.fail(`${error.message}\n${error.stdout}`),
  );
  return ended.stdout;
}

export const npmInstall = (cwd, ...args) =>
  run(cwd, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...args);

function lazily(make) {
  let made;
  return () => (made ??= make());
}

/** Of pkg/dist as it stands. */
export const tarball = lazily(async () => {
  // A copy, because some versions of npm run `prepare` whatever they are told.
  const folder = scratch();
  const { scripts, ...manifest } = JSON.parse(fs.readFileSync(join(root, 'package.json')));
  fs.writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  for (const name of manifest.files) fs.cpSync(join(root, name), join(folder, name), { recursive: true });
  const [{ filename }] = JSON.parse(await run(folder, 'npm', 'pack', '--json', '--ignore-scripts'));
  return join(folder, filename);
});

/** A copy of ./apps with its tools and the tarball installed. SATCHEL_APPS names a folder to use again. */
export const apps = lazily(async () => {
  const folder = process.env.SATCHEL_APPS ?? scratch();
  fs.cpSync(join(import.meta.dirname, 'apps'), folder, { recursive: true });
  await npmInstall(folder, '--ignore-scripts', '--include=dev', await tarball());
  return folder;
});

/** Bundles `source`, as a file in the folder `app`, for browsers. */
export async function bundled(app, source, options) {
  const stdin = { contents: source, resolveDir: app };
  const { outputFiles } = await build({ stdin, bundle: true, format: 'esm', write: false, ...options });
  return outputFiles[0].text;
}

export const pageWith = (...scripts) =>
  `<!doctype html><title>satcheldb</title><link rel="icon" href="data:,">${scripts.map((src) => `<script type="module" src="${src}"></script>`).join('')}`;

/** The files of a folder, as `site` takes them. */
export const filesIn = (folder) =>
  Object.fromEntries(
    fs
      .readdirSync(folder, { recursive: true })
      .filter((name) => fs.statSync(join(folder, name)).isFile())
      .map((name) => [`/${name.replaceAll(sep, '/')}`, fs.readFileSync(join(folder, name))]),
  );

/** Serves `files` until the test ends, and gives the origin. */
export async function site(t, files, headers) {
  const { origin, close } = await serve(files, headers);
  t.after(close);
  return origin;
}

/** Starts the script that `command(port)` names, on loopback until the test ends, and gives its origin. */
export async function server(t, cwd, command) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const [program, ...args] = command(String(port));
  const child = spawn(program === 'node' ? process.execPath : program, args, {
    cwd,
    env,
    stdio: ['ignore', 'ignore', 2],
  });
  const exited = once(child, 'exit');
  t.after(() => child.kill('SIGKILL') && exited);
  const origin = `http://127.0.0.1:${port}`;
  while (!(await fetch(origin).catch(() => false))) {
    assert.equal(child.exitCode, null, 'the server ended');
    await sleep(100);
  }
  return origin;
}

export async function launch(profile = scratch(), flags = []) {
  const { context } = await chromium(profile, flags);
  context.setDefaultTimeout(PATIENCE_MS);
  endings.push(() => context.close());
  return context;
}

const sharedBrowser = lazily(launch);

/** Opens a page until the test ends. `errors` collects what it throws and logs as errors. */
export async function visit(t, url) {
  const page = await (await sharedBrowser()).newPage();
  t.after(() => page.close());
  const errors = [];
  page.on('pageerror', (error) => errors.push(error.message));
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
  await page.goto(url);
  return { page, errors };
}

/** What a page leaves in `globalThis.result`, which it must do without any error. The wait outlasts a reload. */
export async function resultOf({ page, errors }) {
  try {
    return await (await page.waitForFunction(() => globalThis.result, null, { polling: 50 })).jsonValue();
  } finally {
    assert.deepEqual(errors, []);
  }
}
