import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { SMALL_JOB } from '../apps/job.mjs';
import { apps, bundled, pageWith, site, visit } from '../support.mjs';

const JOB = `import * as slim from 'satcheldb/slim'; import { smallJob } from './job.mjs';
  globalThis.job = (source, options) => {
    if (source) slim.setWasm(source);
    return smallJob(slim, options).catch((error) => error.message);
  };`;

async function slimPage(t) {
  const app = await apps();
  const wasm = fs.readFileSync(join(app, 'node_modules/satcheldb/pkg/dist/satcheldb.wasm'));
  const files = {
    '/index.html': pageWith('/job.js'),
    '/job.js': await bundled(app, JOB, { format: 'iife' }),
    '/right.wasm': wasm,
    '/wrong-type.txt': wasm,
    '/page.wasm': pageWith(),
    '/other.wasm': wasm.subarray(0, 8),
    '/cut.wasm': wasm.subarray(0, 5000),
  };
  return (await visit(t, await site(t, files))).page;
}

test('slim names the address and the remedy for what is not its wasm, and takes a wrong MIME type', async (t) => {
  const page = await slimPage(t);
  const outcome = (url) => page.evaluate((url) => job(url), url);
  assert.match(await outcome(), /no wasm of its own; give setWasm\(\)/);
  assert.match(await outcome('/page.wasm'), /'\/page.wasm' is not WebAssembly: it starts with "<!doctype html>"; give/);
  assert.match(await outcome('/none.wasm'), /'\/none.wasm' answered with the status 404; give setWasm/);
  assert.match(await outcome('/other.wasm'), /'\/other.wasm' is not the wasm of this version/);
  assert.match(await outcome('/cut.wasm'), /'\/cut.wasm' is damaged/);
  assert.deepEqual(await outcome('/wrong-type.txt'), SMALL_JOB);
});

test('slim takes a URL, a Response, bytes or a Module, and hands it to its worker', async (t) => {
  const page = await slimPage(t);
  const sources = [
    "new URL('/right.wasm', location)",
    "fetch('/right.wasm')",
    "await (await fetch('/right.wasm')).bytes()",
    "WebAssembly.compileStreaming(fetch('/right.wasm'))",
  ];
  for (const source of sources) {
    await page.reload();
    assert.deepEqual(await page.evaluate(`(async () => job(${source}, { worker: true }))()`), SMALL_JOB, source);
  }
});

test("slim works inside an app's Blob worker, from bytes that are passed in", async (t) => {
  const found = await (await slimPage(t)).evaluate(async () => {
    const parts = [await (await fetch('/job.js')).text(), 'onmessage = ({ data }) => job(data).then(postMessage)'];
    const worker = new Worker(URL.createObjectURL(new Blob(parts)));
    worker.postMessage(await (await fetch('/right.wasm')).arrayBuffer());
    return new Promise((resolve) => {
      worker.onmessage = ({ data }) => resolve(data);
    });
  });
  assert.deepEqual(found, SMALL_JOB);
});
