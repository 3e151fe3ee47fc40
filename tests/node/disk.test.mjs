import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { deleteDatabase, GridFSBucket, listDatabases, open } from 'satcheldb';
import { numbered } from './support.mjs';

const IMPORT = `import { open } from ${JSON.stringify(import.meta.resolve('satcheldb'))};`;

function scratch(t) {
  const folder = fs.mkdtempSync(join(tmpdir(), 'satcheldb-disk-'));
  const handles = [];
  t.after(async () => {
    await Promise.all(handles.map((db) => db.close()));
    fs.rmSync(folder, { recursive: true });
  });
  const path = join(folder, 'shop.satchel');
  const shop = (options) => handles[handles.push(open('shop', { path, ...options })) - 1];
  return { folder, path, shop };
}

const nodeArguments = (source) => ['--input-type=module', '-e', IMPORT + source];

function inProcess(cwd, source) {
  const { stdout, stderr, status } = spawnSync(process.execPath, nodeArguments(source), { cwd, timeout: 120_000 });
  assert.equal(status, 0, String(stderr));
  return String(stdout).trim();
}

const TRY_TO_OPEN = `console.log(await open('shop').ready().then(() => 'opened', (error) => error.name))`;

for (const worker of [false, true]) {
  test(`documents, indexes and files outlast the handle${worker ? ', with a worker' : ''}`, async (t) => {
    const { shop } = scratch(t);
    const [first, content] = [shop({ worker }), randomBytes(5_000_000)];
    await first.collection('c').insertMany(numbered(3000).map(({ _id }) => ({ _id, n: -_id })));
    await first.collection('c').createIndex({ n: 1 }, { unique: true });
    await first.collection('gone').insertOne({}, { writeConcern: { j: false } });
    await first.dropCollection('gone');
    const id = await new GridFSBucket(first).upload('a.bin', content);
    await first.close();

    const db = shop({ worker });
    assert.deepEqual(await db.collection('c').findOne({ n: -7 }), { _id: 7, n: -7 });
    await assert.rejects(db.collection('c').insertOne({ n: -7 }), { code: 11000 });
    assert.equal(await db.collection('gone').countDocuments(), 0);
    assert.ok(content.equals(Buffer.from(await (await new GridFSBucket(db).download(id)).arrayBuffer())));
  });

  test(`a pending write keeps Node alive, and an open database does not${worker ? ', with a worker' : ''}`, async (t) => {
    const { folder, shop } = scratch(t);
    inProcess(
      folder,
      `const c = open('shop', { worker: ${worker} }).collection('c');
       c.find().subscribe(() => {});
       c.insertOne({ _id: 1 }).then(() => c.insertOne({ _id: 2 }, { writeConcern: { w: 0 } }));`,
    );
    assert.deepEqual(await shop().collection('c').distinct('_id'), [1, 2]);
  });
}

test('kill -9 loses no awaited write and stores no part of another', async (t) => {
  const { folder, shop } = scratch(t);
  const writer = `
    const c = open('shop', { collections: { c: { indexes: [{ key: { batch: 1 } }] } } }).collection('c');
    for (let batch = (await c.countDocuments()) / 50; ; batch++) {
      await c.insertMany(Array.from({ length: 50 }, () => ({ batch, text: crypto.randomUUID().repeat(40) })));
      console.log(batch);
    }`;
  for (const wanted of [1, 7, 40, 23]) {
    const child = spawn(process.execPath, nodeArguments(writer), { cwd: folder, stdio: ['ignore', 'pipe', 'inherit'] });
    const exited = once(child, 'exit');
    const acknowledged = [];
    for await (const line of createInterface(child.stdout)) {
      if (acknowledged.push(Number(line)) === wanted) setTimeout(() => child.kill('SIGKILL'), wanted % 5);
    }
    assert.deepEqual(await exited, [null, 'SIGKILL']);
    const db = shop();
    const count = await db.collection('c').countDocuments();
    assert.ok([1, 2].includes(count / 50 - acknowledged.at(-1)), `${count} after batch ${acknowledged.at(-1)}`);
    assert.equal((await db.command({ validate: 'c' })).valid, true);
    await db.close();
  }
});

test('another process or thread is told of the lock, and gets in after the close', async (t) => {
  const { folder, path, shop } = scratch(t);
  const db = await shop().ready();
  const source = `${IMPORT} await open('shop', { path: ${JSON.stringify(path)} }).ready();`;
  const [error] = await once(new Worker(new URL(`data:text/javascript,${encodeURIComponent(source)}`)), 'error');
  assert.match(error.message, /shop\.satchel' is locked/);
  // After the thread's attempt too, which costs a bare LevelDB its lock.
  assert.equal(inProcess(folder, TRY_TO_OPEN), 'MongoDatabaseLockedError');
  const alias = open('other', { path });
  await assert.rejects(alias.ready(), { name: 'MongoDatabaseLockedError' });
  await assert.rejects(deleteDatabase('other', { path }), { name: 'MongoDatabaseLockedError' });
  await db.close();
  await (await alias.ready()).close();
  assert.equal(inProcess(folder, TRY_TO_OPEN), 'opened');
});

test('two copies of the package in one thread, as in a server with several bundles, share the engine', async (t) => {
  const { path, shop } = scratch(t);
  const copy = createRequire(import.meta.url)('../../pkg/dist/cjs/node.js');
  assert.notEqual(copy.open, open);
  const other = copy.open('shop', { path });
  await Promise.all([shop(), other].map((db) => db.collection('c').insertOne({})));
  assert.equal(await other.collection('c').countDocuments(), 2);
  await other.close();
});

test('a disk that takes no more fails the write and keeps the rest', {
  skip: process.platform === 'win32',
}, async (t) => {
  const { folder, shop } = scratch(t);
  const source = `
    const c = open('shop').collection('c');
    await c.insertOne({ _id: 'before' });
    const bytes = (await import('node:crypto')).randomBytes(3e6);
    console.log(await c.insertOne({ _id: 'large', bytes }).catch((error) => error.message));
    await c.insertOne({ _id: 'after' });`;
  const limited = ['-c', 'ulimit -f 1000 && exec "$@"', 'sh', process.execPath, ...nodeArguments(source)];
  const { stdout, stderr, status } = spawnSync('sh', limited, { cwd: folder, encoding: 'utf8' });
  assert.equal(status, 0, stderr);
  assert.match(stdout, /could not write .*File too large/);
  assert.deepEqual(await shop().collection('c').distinct('_id'), ['after', 'before']);
});

test('deleting a large file gives its space back', async (t) => {
  const { path, shop } = scratch(t);
  const records = join(path, 'records');
  const used = () => fs.readdirSync(records).reduce((sum, name) => sum + fs.statSync(join(records, name)).size, 0);
  const db = shop();
  const files = new GridFSBucket(db);
  await files.delete(await files.upload('large', randomBytes(40_000_000)));
  await db.close();
  assert.ok(used() < 5_000_000, `${used()} bytes`);
});

test('after a trap, even in its first command, the engine gets its files back', (t) => {
  const { folder } = scratch(t);
  // An exception from the host is as fatal as a trap. Each round, the clock throws at a later reading.
  const source = `
    const { now } = Date;
    for (let round = 1; round <= 12; round++) {
      const db = open('shop').on('error', () => {});
      let readings = 0;
      Date.now = () => (/wasm/.test(new Error().stack) && ++readings === round ? null.trap : now());
      const c = db.collection('c');
      const outcomes = await Promise.allSettled([c.findOne(), c.insertOne({})]);
      Date.now = now;
      await c.insertOne({ round });
      await db.close();
      console.log(outcomes.find(({ reason }) => reason)?.reason.name ?? 'none');
    }
    console.log((await open('shop').collection('c').distinct('round')).length);`;
  const lines = inProcess(folder, source).split('\n');
  assert.equal(lines.pop(), '12');
  assert.deepEqual(new Set(lines), new Set(['MongoEngineCrashError', 'none']));
});

test('a passphrase keeps the files unreadable, and a wrong one keeps nobody out', async (t) => {
  const { path, shop } = scratch(t);
  const first = shop({ passphrase: 'right' });
  await first.collection('c').insertOne({ _id: 'a-plain-secret' });
  await new GridFSBucket(first).upload('a', 'a-plain-secret'.repeat(10_000));
  await assert.rejects(shop({ passphrase: 'other' }).ready(), { name: 'MongoWrongKeyError' });
  await first.close();
  for (const name of fs.readdirSync(join(path, 'records'))) {
    assert.ok(!fs.readFileSync(join(path, 'records', name)).includes('a-plain-secret'), name);
  }
  await assert.rejects(shop({ passphrase: 'wrong' }).ready(), { name: 'MongoWrongKeyError' });
  await assert.rejects(shop().ready(), { name: 'MongoKeyRequiredError' });
  const db = shop({ passphrase: 'right' });
  assert.equal((await new GridFSBucket(db).downloadByName('a')).size, 140_000);
});

test('databases are listed and deleted, open or not, and nothing else in the folder is', async (t) => {
  const { folder, path, shop } = scratch(t);
  const db = shop();
  const cleared = new Promise((resolve) => db.once('error', resolve));
  await db.collection('c').insertOne({});
  fs.mkdirSync(join(folder, 'photos.satchel/records'), { recursive: true });
  assert.deepEqual((await listDatabases({ path: folder })).databases, [{ name: 'shop' }]);
  await deleteDatabase('photos', { path: join(folder, 'photos.satchel') });
  await deleteDatabase('shop', { path });
  assert.deepEqual(fs.readdirSync(folder, { recursive: true }), ['photos.satchel', join('photos.satchel', 'records')]);
  assert.equal((await cleared).name, 'MongoStorageClearedError');

  assert.equal(await db.collection('c').countDocuments(), 0);
  fs.writeFileSync(join(path, 'notes.txt'), 'mine');
  await db.close();
  await deleteDatabase('shop', { path });
  assert.deepEqual(fs.readdirSync(path), ['notes.txt']);
});

test('a bad path or a damaged folder is reported by name, and loses nothing', async (t) => {
  const { folder, path, shop } = scratch(t);
  fs.writeFileSync(join(folder, 'file'), 'text');
  await assert.rejects(shop({ path: join(folder, 'file') }).ready(), /could not open '.*file' \(EEXIST/);
  assert.throws(() => open('../shop'), /'path'/);
  assert.throws(() => open('shop', { storage: 'memory', path }), /'path'/);

  const first = shop();
  await first.collection('c').insertOne({});
  await first.close();
  fs.rmSync(join(path, 'records/CURRENT'));
  const db = shop();
  const reported = new Promise((resolve) => db.once('error', resolve));
  assert.equal(await db.collection('c').countDocuments(), 1);
  assert.match(String(await reported), /^MongoDataCorruptionError: .*shop\.satchel.*CURRENT/);
});
