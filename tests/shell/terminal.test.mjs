import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { stripVTControlCharacters } from 'node:util';
import { root } from '../../scripts/setup.mjs';
import { scratchFolder } from '../node/support.mjs';
import { CLASSIC_SCRIPT } from './support.mjs';

const cli = join(root, 'pkg/dist/cli.js');

const pipe = (cwd, input, ...args) =>
  spawnSync(process.execPath, [cli, 'shell', 'app.satchel', ...args], { cwd, input, encoding: 'utf8' });

test('a script on standard input runs as typed, and its data stays on disk', (t) => {
  const folder = scratchFolder(t);
  const { stdout, stderr, status } = pipe(folder, CLASSIC_SCRIPT.map(([input]) => input).join('\n'));
  const printed = CLASSIC_SCRIPT.map(([, output]) => output).filter((output) => typeof output === 'string');
  assert.equal(stdout, `${printed.join('\n')}\n`);
  assert.match(stderr, /expireAfterSecs.*expireAfterSeconds.*\n8 \| db.events.ensureIndex.*\n +\^+\n$/);
  assert.equal(status, 1);

  const again = pipe(folder, '', '--eval', 'db.log\n  .count()');
  assert.deepEqual([again.stdout, again.status], ['100\n', 0]);
});

test('use, load, timers and exit', (t) => {
  const folder = scratchFolder(t);
  pipe(folder, 'db.createCollection("kept")');
  writeFileSync(join(folder, 'seed.js'), 'var n = 2\ndb.c.insertOne({ n })\nfail()\ndb.c.drop()');
  const { stdout, stderr } = pipe(folder, 'use other\nload("seed.js")\nshow dbs\nvoid setTimeout(() => print(n), 10)');
  assert.match(stdout, /^switched to db other\napp +.*\nother +[\d.]+ \w+\n2\n$/);
  assert.match(stderr, /fail is not defined\n3 \| fail\(\)/);

  const left = pipe(folder, 'db.getSiblingDB("other").c.count()\nquit(3)\nprint("not reached")');
  assert.deepEqual([left.stdout, left.stderr, left.status], ['1\n', '', 3]);

  const ignored = pipe(folder, 'var p = Promise.reject(new Error("late"))\nsleep(1)\n2');
  assert.deepEqual([ignored.stdout, ignored.stderr, ignored.status], ['2\n', 'In a promise: Error: late\n', 1]);

  const broken = pipe(folder, 'print("not reached")\nf(]');
  assert.deepEqual([broken.stdout, broken.status], ['', 1]);
});

const hasScript = spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout?.includes('util-linux');

test('the prompt', {
  skip: !hasScript && "no util-linux 'script' to give it a terminal",
  timeout: 120_000,
}, async (t) => {
  const folder = scratchFolder(t);
  const env = { ...process.env, HOME: folder, TERM: 'xterm', NODE: process.execPath, CLI: cli };
  const child = spawn('script', ['-qec', '"$NODE" "$CLI" shell app.satchel', '/dev/null'], { cwd: folder, env });
  t.after(() => child.kill());
  let screen = '';
  child.stdout.on('data', (data) => (screen += data));
  async function press(keys, expected) {
    screen = '';
    child.stdin.write(keys);
    while (!expected.test(stripVTControlCharacters(screen))) await once(child.stdout, 'data');
  }

  await press('', /app> $/);
  await press('db.orders.insertOne({ _id: 1,\r', /\.\.\. $/);
  await press('note: "\\x1b]0;title\\x07" })\r', /insertedId: 1.*app> $/s);
  await press('db.ord\t', /db\.orders$/);
  await press('.findOne().note\r', /\\u001b\]0;title\\u0007.*app> $/s);
  await press('print("spin" + "ning"); while (true) {}\r', /spinning/);
  await press('\x03', /Interrupted.*app> $/s);
  await press('\x1b[A\x1b[A', /findOne\(\)\.note$/);
  await press('\x03', /app> $/);
  child.stdin.write('exit\r');
  assert.deepEqual(await once(child, 'exit'), [0, null]);
  assert.match(readFileSync(join(folder, '.satcheldb_history'), 'utf8'), /^db.orders.findOne\(\).note$/m);
});
