import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { SMALL_JOB } from '../apps/job.mjs';
import { apps, bundled, filesIn, launch, pageWith, resultOf, scratch, site, visit } from '../support.mjs';

const STANDALONE = 'node_modules/satcheldb/pkg/dist/standalone';
const STRICT = "script-src 'self' 'wasm-unsafe-eval'";

/** Gives `job(options)`, whose result is the job's or its error's message. */
const JOB = `import * as satcheldb from 'satcheldb'; import { smallJob } from './job.mjs';
  globalThis.job = (options) => smallJob(satcheldb, options).catch((error) => error.message);`;

async function pageUnder(t, policy, files) {
  const app = await apps();
  const all = {
    ...filesIn(join(app, STANDALONE)),
    '/index.html': pageWith('/job.js'),
    '/job.js': await bundled(app, JOB),
  };
  return visit(t, await site(t, { ...all, ...files }, policy && { 'content-security-policy': policy }));
}

test('a script tag works from file://, and in a Blob worker from there', async (t) => {
  const app = await apps();
  const job = await bundled(app, "export * from './job.mjs'", { format: 'iife', globalName: 'job' });
  const html = `<!doctype html><script src="${STANDALONE}/satcheldb.global.js"></script><script>${job}
    result = (async () => [await job.smallJob(satcheldb), await job.smallJob(satcheldb, { worker: true })])()</script>`;
  fs.writeFileSync(join(app, 'file.html'), html);
  assert.deepEqual(await resultOf(await visit(t, pathToFileURL(join(app, 'file.html')).href)), [SMALL_JOB, SMALL_JOB]);
});

test('the one-file module works from another origin, as from a CDN', async (t) => {
  const app = await apps();
  const cdn = await site(t, filesIn(join(app, STANDALONE)), { 'access-control-allow-origin': '*' });
  const main = `import * as satcheldb from '${cdn}/satcheldb.js'; import { smallJob } from '/job.js';
    globalThis.result = smallJob(satcheldb, { worker: true });`;
  const files = {
    '/index.html': pageWith('/main.js'),
    '/main.js': main,
    '/job.js': fs.readFileSync(join(app, 'job.mjs')),
  };
  assert.deepEqual(await resultOf(await visit(t, await site(t, files))), SMALL_JOB);
});

test('a service worker runs the job', async (t) => {
  const answer = "addEventListener('message', (e) => e.waitUntil(job().then((found) => e.source.postMessage(found))));";
  const { page } = await pageUnder(t, undefined, {
    '/sw.js': await bundled(await apps(), JOB + answer, { format: 'iife' }),
  });
  const found = await page.evaluate(async () => {
    const { serviceWorker } = navigator;
    await serviceWorker.register('/sw.js');
    (await serviceWorker.ready).active.postMessage('go');
    return new Promise((resolve) => {
      serviceWorker.onmessage = ({ data }) => resolve(data);
    });
  });
  assert.deepEqual(found, SMALL_JOB);
});

test(`under ${STRICT} there is no violation, and the app's own worker works`, async (t) => {
  const { page, errors } = await pageUnder(t, STRICT);
  assert.deepEqual(await page.evaluate(() => job()), SMALL_JOB);
  assert.deepEqual(await page.evaluate(() => job({ worker: () => new Worker('/worker.js') })), SMALL_JOB);
  assert.deepEqual(errors, []);
  assert.match(await page.evaluate(() => job({ worker: true })), /could not start its worker.*worker-src blob:/);
  assert.match(
    await page.evaluate(() => job({ worker: () => new Worker('/none.js') })),
    /did not load.*satcheldb\/worker/,
  );
});

test('a policy that blocks wasm gets an error that says what to add', async (t) => {
  const { page } = await pageUnder(t, "script-src 'self'");
  assert.match(await page.evaluate(() => job()), /add 'wasm-unsafe-eval' to script-src/);
});

test('a frame that denies storage gets an error that says what to change, and can use memory', async (t) => {
  const { page } = await pageUnder(t, 'sandbox allow-scripts', {
    '/index.html': '<script src="/job.js"></script>',
    '/job.js': await bundled(await apps(), JOB, { format: 'iife' }),
  });
  assert.match(await page.evaluate(() => job()), /not allowed to store data.*allow-same-origin/);
  assert.deepEqual(await page.evaluate(() => job({ storage: 'memory' })), SMALL_JOB);
});

test("a Manifest V3 service worker works with 'wasm-unsafe-eval', and without it the error names it", async () => {
  const script = await bundled(await apps(), JOB);
  const folders = Object.entries({ allowed: STRICT, refused: "script-src 'self'" }).map(([name, policy]) => {
    const folder = scratch();
    const background = { service_worker: `${name}.js`, type: 'module' };
    const manifest = {
      manifest_version: 3,
      name,
      version: '1',
      background,
      content_security_policy: { extension_pages: policy },
    };
    fs.writeFileSync(join(folder, 'manifest.json'), JSON.stringify(manifest));
    fs.writeFileSync(join(folder, `${name}.js`), script);
    return folder;
  });
  const context = await launch(scratch(), [`--disable-extensions-except=${folders}`, `--load-extension=${folders}`]);
  const outcomeIn = async (name) => {
    const isNamed = (worker) => worker.url().endsWith(`${name}.js`);
    const worker = context.serviceWorkers().find(isNamed) ?? (await context.waitForEvent('serviceworker', isNamed));
    while (!(await worker.evaluate(() => 'job' in globalThis)));
    return worker.evaluate(() => job());
  };
  assert.deepEqual(await outcomeIn('allowed'), SMALL_JOB);
  assert.match(await outcomeIn('refused'), /add 'wasm-unsafe-eval' to script-src/);
  await context.close();
});
