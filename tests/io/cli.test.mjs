import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { open } from 'satcheldb';
import { numbered, root, scratchFolder } from '../node/support.mjs';
import { datasets, needsDatasets } from './support.mjs';

const CLI = join(root, 'pkg/dist/cli.js');

/** A folder to run commands in. `run` checks the exit status. */
function workspace(t, files = {}) {
  const cwd = scratchFolder(t);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  const run = (args, { status = 0, input = '', env } = {}) => {
    const words = typeof args === 'string' ? args.split(' ') : args;
    const result = spawnSync(process.execPath, [CLI, ...words], { cwd, input, env: { ...process.env, ...env } });
    assert.equal(result.status, status, `${words.join(' ')}: ${result.stderr}`);
    return { bytes: result.stdout, out: String(result.stdout), err: String(result.stderr) };
  };
  return { cwd, run, list: () => readdirSync(cwd).sort(), read: (name) => readFileSync(join(cwd, name), 'utf8') };
}

test('it is a script with help, and a wrong command line has status 2', (t) => {
  const { run, list } = workspace(t);
  assert.match(readFileSync(CLI, 'utf8'), /^#!\/usr\/bin\/env node\n/);
  assert.match(run('--help').out, /import PATH COLLECTION.*files list/s);
  assert.match(run('files get --help').out, /--revision/);
  assert.match(run('--version').out, /^\d+\.\d+/);
  assert.match(run('import db', { status: 2 }).err, /COLLECTION is missing/);
  assert.match(run('export db c --lmit 1', { status: 2 }).err, /--lmit/);
  assert.deepEqual(list(), []);
});

test('documents go in and out through files and pipes, and an app sees them', async (t) => {
  const { cwd, run, read } = workspace(t, { 'a.csv': '_id;zip;n\r\n1;00501;1,5\r\n2;90210;2\r\n' });
  assert.match(run('import shop.satchel c a.csv').err, /Imported 2 documents/);
  assert.equal(run('import shop.satchel c --upsert --quiet', { input: '{"_id":2,"n":3}' }).err, '');
  assert.equal(run('export shop.satchel c --filter {"n":{"$gt":2}}').out, '{"_id":2,"n":3}\n');
  run('export shop.satchel c out.csv --fields n --sort {"n":-1}');
  assert.equal(read('out.csv'), 'n\n3\n1.5\n');

  const db = open('shop', { path: join(cwd, 'shop.satchel') });
  assert.deepEqual(await db.collection('c').findOne(), { _id: 1, zip: '00501', n: 1.5 });
  assert.match(run('export shop.satchel c', { status: 1 }).err, /locked/);
  await db.close();

  assert.equal(run('shell shop.satchel --eval db.c.countDocuments()').out, '2\n');
  run('restore copy', { input: run('dump shop.satchel --gzip').bytes });
  assert.equal(run('export copy c --limit 1').out, '{"_id":1,"zip":"00501","n":1.5}\n');
});

test("mongodump's folder is restored", needsDatasets, (t) => {
  const { run } = workspace(t);
  assert.match(run(['restore', 'db', join(datasets, 'tool-output/dump')]).err, /42 documents in 5 collections/);
  assert.equal(run('files get db events.csv').out, readFileSync(join(datasets, 'tool-output/events.csv'), 'utf8'));
});

test('a mistake makes no database, and spoils no file', (t) => {
  const { run, list, read } = workspace(t, { 'kept.json': 'oops' });
  assert.match(run('export typo c', { status: 1 }).err, /no database at 'typo'/);
  assert.match(run('import db c missing.json', { status: 1 }).err, /no file 'missing.json'/);
  assert.match(run('import db c kept.json', { status: 1 }).err, /kept.json: line 1: .*Nothing was stored/);
  assert.match(run('import . c', { status: 1, input: '{}' }).err, /not a database/);
  assert.match(run('shell typo --eval db.c.findOne()').err, /no database at 'typo'/);
  assert.deepEqual(list(), ['kept.json']);

  const skipping = run('import db.satchel c --skip-errors', { status: 3, input: '{"_id":1}\n{\x1b[2J}\n' });
  assert.match(skipping.err, /line 2: .*skipped 1/s);
  assert.ok(!skipping.err.includes('\x1b'));
  assert.match(run('import db c', { status: 1, input: '{}' }).err, /is it 'db.satchel'/);
  assert.match(run('export db.satchel d', { status: 1 }).err, /no collection 'd'; it has c/);
  assert.match(run('export db.satchel c kept.json', { status: 1 }).err, /--force/);
  run('export db.satchel c kept.json --force --filter {"$bad":1}', { status: 1 });
  assert.deepEqual([list(), read('kept.json')], [['db.satchel', 'kept.json'], 'oops']);
  run('export db.satchel c kept.json --force');
  assert.equal(read('kept.json'), '[\n{"_id":1}\n]\n');
});

test("a stored file's name chooses no path and moves no cursor", (t) => {
  const content = Buffer.from(Array.from({ length: 600_000 }, (_, i) => i % 253));
  const { cwd, run, list } = workspace(t, { 'a.bin': content });
  mkdirSync(join(cwd, 'out'));
  assert.match(run('files put db a.bin --name ../up.bin').out, /^[\da-f]{24}\n$/);
  run(['files', 'put', 'db', '-', '--name', 'x\x1b[2J\ny'], { input: 'hi' });
  assert.match(run('files list db').out, /^\w+\t600000\t\S+\t\.\.\/up\.bin\n\w+\t2\t\S+\tx\\u001b\[2J\\ny\n$/);
  assert.equal(run('files list db ..').out.split('\n').length, 2);
  run('files get db ../up.bin out');
  assert.ok(readFileSync(join(cwd, 'out/up.bin')).equals(content));
  assert.match(run('files get db none none.bin', { status: 1 }).err, /none/);
  assert.deepEqual(list(), ['a.bin', 'db', 'out']);
});

test('an encrypted database takes its passphrase from the environment', (t) => {
  const { cwd, run } = workspace(t);
  const env = { SATCHEL_PASSPHRASE: 'open sesame' };
  run('import db c', { input: '{"_id":"secret"}', env });
  assert.match(run('export db c', { status: 1 }).err, /is encrypted.*SATCHEL_PASSPHRASE/);
  assert.match(run('export db c', { status: 1, env: { SATCHEL_PASSPHRASE: 'wrong' } }).err, /passphrase/);
  assert.match(run('dump db backup', { env }).err, /not encrypted/);
  if (process.platform !== 'win32') assert.equal(statSync(join(cwd, 'backup')).mode & 0o777, 0o600);
});

test('a new encrypted database is removed again after a failure, whose cause is reported', (t) => {
  const { run, list } = workspace(t);
  run('import plain c', { input: '{"_id":1}' });
  const input = run('dump plain').bytes.subarray(0, -20);
  assert.match(run('restore db', { status: 1, input, env: { SATCHEL_PASSPHRASE: 'open sesame' } }).err, /cut short/);
  assert.deepEqual(list(), ['plain']);
});

test('an interrupt says what was stored, and a closed pipe ends an export quietly', async (t) => {
  const { cwd, run } = workspace(t);
  const start = (...args) => {
    const child = spawn(process.execPath, [CLI, ...args], { cwd });
    const ended = Promise.all([once(child, 'close'), new Response(child.stderr).text()]);
    return [child, ended.then(([[status], err]) => ({ status, err }))];
  };
  const [importer, interrupted] = start('import', 'db', 'c');
  const lines = numbered(80).map((document) => JSON.stringify({ ...document, pad: 'x'.repeat(100_000) }));
  await new Promise((resolve) => importer.stdin.write(lines.join('\n'), resolve));
  importer.kill('SIGINT');
  const { status, err } = await interrupted;
  assert.equal(status, 130);
  const stored = Number(/interrupted, with (\d+) documents stored/.exec(err)[1]);
  assert.equal(run('export db c --fields _id').out.split('\n').length - 1, stored);

  const [exporter, cut] = start('export', 'db', 'c');
  exporter.stdout.once('data', () => exporter.stdout.destroy());
  assert.deepEqual(await cut, { status: 141, err: '' });
});
