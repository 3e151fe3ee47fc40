import assert from 'node:assert/strict';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';
import { SMALL_JOB } from '../apps/job.mjs';
import { apps, bundled, run, server } from '../support.mjs';

/** Prints the job's result, on this thread and in a worker, once `satcheldb` is in scope. */
const JOB = `import('./job.mjs').then(async ({ smallJob }) =>
  console.log(JSON.stringify([await smallJob(satcheldb), await smallJob(satcheldb, { worker: true })])));`;

const REQUIRE = "const satcheldb = require('satcheldb');";

const PROGRAMS = {
  'as an ES module': ['main.mjs', "import * as satcheldb from 'satcheldb';"],
  'from CommonJS, as the same copy': [
    'main.cjs',
    `${REQUIRE} import('satcheldb').then(({ Db }) => require('node:assert').equal(Db, satcheldb.Db));`,
  ],
  'from CommonJS that cannot require an ES module': ['main.cjs', REQUIRE, '--no-experimental-require-module'],
  'as slim': [
    'main.mjs',
    "import * as satcheldb from 'satcheldb/slim'; satcheldb.setWasm(import.meta.resolve('satcheldb/satcheldb.wasm'));",
  ],
};

for (const [how, [file, start, ...flags]] of Object.entries(PROGRAMS)) {
  test(`Node runs the job on disk ${how}`, async () => {
    const app = await apps();
    fs.writeFileSync(join(app, file), start + JOB);
    assert.deepEqual(JSON.parse(await run(app, 'node', ...flags, file)), [SMALL_JOB, SMALL_JOB]);
    assert.ok(fs.existsSync(join(app, 'main.satchel')));
  });
}

test("a bundle for Node, as of Electron's main process, needs no externals", async () => {
  const app = await apps();
  const options = { platform: 'node', format: 'cjs', logLevel: 'error' };
  fs.writeFileSync(join(app, 'bundle.cjs'), await bundled(app, REQUIRE + JOB, options));
  assert.deepEqual(JSON.parse(await run(app, 'node', 'bundle.cjs')), [SMALL_JOB, SMALL_JOB]);
});

test('every entry can be required, and a hook renders to a string as loading without touching the disk', async () => {
  const app = await apps();
  const source = `
    const { exports } = require('satcheldb/package.json');
    for (const entry of Object.keys(exports)) if (!/wasm|vue/.test(entry)) require('satcheldb' + entry.slice(1));
    const notes = require('satcheldb').open('rendered').collection('notes');
    const Page = () => String(require('satcheldb/react').useLiveQuery(() => notes.find(), []).loading);
    console.log(require('react-dom/server').renderToString(require('react').createElement(Page)));`;
  for (const flags of [[], ['--no-experimental-require-module']]) {
    assert.equal(await run(app, 'node', ...flags, '-e', source), 'true\n');
  }
  assert.ok(!fs.existsSync(join(app, 'rendered.satchel')));
});

test('workerd runs the job in memory', async (t) => {
  const app = await apps();
  const source = `import * as satcheldb from 'satcheldb'; import { smallJob } from './job.mjs';
    export default { fetch: async () => Response.json(await smallJob(satcheldb, { storage: 'memory' })) };`;
  const options = { conditions: ['workerd', 'worker', 'browser'], external: ['*.wasm'] };
  fs.writeFileSync(join(app, 'workerd.js'), await bundled(app, source, options));
  const config = `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [(name = "main", worker = (compatibilityDate = "2026-01-01", modules = [
        (name = "workerd.js", esModule = embed "workerd.js"),
        (name = "satcheldb.wasm", wasm = embed "node_modules/satcheldb/pkg/dist/satcheldb.wasm")]))],
      sockets = [(name = "http", http = (), service = "main")]);`;
  fs.writeFileSync(join(app, 'workerd.capnp'), config);
  const workerd = createRequire(join(app, 'package.json'))('workerd').default;
  const command = (port) => [workerd, 'serve', 'workerd.capnp', `--socket-addr=http=127.0.0.1:${port}`];
  const origin = await server(t, app, command);
  // The request that found the server ready was the first.
  for (const _ of ['second', 'third']) assert.deepEqual(await (await fetch(origin)).json(), SMALL_JOB);
});
