import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { reactive } from '@vue/reactivity';
import { deleteDatabase, GridFSBucket, listDatabases, open } from 'satcheldb';
import { freshDb, numbered, root } from './support.mjs';

/** Runs a module in a new Node, which must end by itself. */
const inNewProcess = (source) =>
  execFileSync(process.execPath, ['--input-type=module', '-e', source], { cwd: root, timeout: 60_000 }).toString();

test('writes run in call order and a read sees the earlier ones, also while the engine is loading', async (t) => {
  const collection = freshDb(t).collection('c');
  const calls = [
    collection.insertOne({ _id: 1, n: 1 }),
    collection.updateOne({}, { $inc: { n: 1 } }),
    collection.updateOne({}, { $mul: { n: 5 } }),
    collection.findOne(),
    collection.find().toArray(),
  ];
  assert.deepEqual((await Promise.all(calls)).slice(3), [{ _id: 1, n: 10 }, [{ _id: 1, n: 10 }]]);
});

test('handles on one name share an engine, which ends with the last of them', async () => {
  const handle = (options) => open('shared', { storage: 'memory', ...options });
  const [one, two] = [handle(), handle()];
  assert.throws(() => handle({ cacheBytes: 5e6 }), /another cacheBytes/);
  let closed = 0;
  one.on('close', () => closed++);
  const write = one.collection('c').insertOne({});
  await Promise.all([one.close(), one.close(), write]);
  assert.equal(closed, 1);
  await assert.rejects(one.collection('c').findOne(), { name: 'MongoNotConnectedError' });
  assert.equal(await two.collection('c').countDocuments(), 1);

  const closing = two.close();
  const three = handle();
  assert.equal(await three.collection('c').countDocuments(), 0);
  await Promise.all([closing, three.close()]);
});

test('declared collections exist before the first call runs', async (t) => {
  const collections = { users: { indexes: [{ key: { mail: 1 }, unique: true }] }, log: { capped: true, size: 1e6 } };
  const db = freshDb(t, { collections });
  await assert.rejects(db.collection('users').insertMany([{ mail: 'a' }, { mail: 'a' }]), { code: 11000 });
  assert.equal(await db.collection('log').isCapped(), true);

  const again = open(db.databaseName, { storage: 'memory', collections });
  assert.equal(await again.collection('users').countDocuments(), 1);
  await again.close();
});

test('a declaration that fails stops every call, until it can be met', async (t) => {
  const plain = freshDb(t);
  await plain.collection('c').insertMany([{ a: 1 }, { a: 1 }]);
  const collections = { c: { indexes: [{ key: { a: 1 }, unique: true }] } };
  const strict = open(plain.databaseName, { storage: 'memory', collections });
  await assert.rejects(strict.ready(), { code: 11000 });
  await assert.rejects(strict.collection('c').insertOne({ a: 2 }), { code: 11000 });
  await plain.collection('c').deleteOne({});
  assert.equal(await strict.collection('c').countDocuments(), 1);
  await strict.close();
});

test('collections are created, listed, renamed and dropped', async (t) => {
  const db = freshDb(t);
  const names = async () => (await db.collections()).map((collection) => collection.collectionName).sort();
  const log = await db.createCollection('log', { capped: true, size: 4096, max: 2 });
  await log.insertMany(numbered(3));
  await db.collection('a').insertOne({ _id: 1 });
  assert.deepEqual(await log.options(), { capped: true, size: 4096, max: 2 });
  assert.equal((await db.stats()).objects, 3);
  assert.deepEqual(await (await db.renameCollection('a', 'b')).findOne(), { _id: 1 });
  assert.deepEqual(await names(), ['b', 'log']);
  await assert.rejects(log.rename('b'), { code: 48 });
  assert.equal(await db.dropCollection('b'), true);
  assert.deepEqual(await names(), ['log']);
  assert.equal(await db.dropDatabase(), true);
  assert.deepEqual(await names(), []);
});

test('db.command gives the reply, or throws its error', async (t) => {
  const db = freshDb(t);
  assert.deepEqual(await db.command({ insert: 'c', documents: [{ _id: 1 }] }), { n: 1, ok: 1 });
  const { cursor } = await db.command(new Map([['find', 'c']]), { promoteValues: false });
  assert.equal(cursor.firstBatch[0]._id._bsontype, 'Int32');
  await assert.rejects(db.command({ nonsense: 1 }, { promoteValues: false }), {
    code: 59,
    codeName: 'CommandNotFound',
  });
});

test('what is not supported is refused by name', async (t) => {
  for (const option of ['migrations', 'worker', 'path', 'cachebytes']) {
    assert.throws(() => open('a', { storage: 'memory', [option]: 1 }), new RegExp(`'${option}'`));
  }
  assert.throws(() => open('a', { storage: 'opfs' }), /'opfs' is not supported/);
  assert.throws(() => open(''), /name/);
  assert.throws(() => freshDb(t).collection('c', { capped: true }), /'capped'/);
  assert.throws(() => freshDb(t).on('reconnect', () => {}), /'reconnect'/);
  await assert.rejects(freshDb(t, { cacheBytes: 'much' }).ready(), /cacheBytes/);
});

test('without IndexedDB, opening is quiet and the first call says what to do', async () => {
  const options = { storage: 'indexeddb' };
  const db = open('stored', options);
  for (const call of [db.ready(), deleteDatabase('stored', options), listDatabases(options)]) {
    await assert.rejects(call, { name: 'MongoCompatibilityError', message: /no IndexedDB.*storage: 'memory'/ });
  }
  await db.close();
});

test('handles work inside reactive()', async (t) => {
  const db = freshDb(t);
  const state = reactive({ db, files: new GridFSBucket(db), collection: null, cursor: null });
  state.collection = state.db.collection('c');
  await state.collection.insertMany(numbered(3));
  state.cursor = state.collection.find().batchSize(2);
  assert.deepEqual(structuredClone(await state.cursor.toArray()), numbered(3));
  assert.equal(await (await state.files.download(await state.files.upload('a', 'text'))).text(), 'text');
});

test('importing and opening compile nothing', () => {
  const source = `
    WebAssembly.instantiate = WebAssembly.compile = () => console.log('compiled');
    (await import('satcheldb')).open('a', { storage: 'memory' }).collection('c').find();
    setTimeout(() => console.log('done'), 20);`;
  assert.equal(inNewProcess(source), 'done\n');
});

test('a TTL index hides what has expired, and does not keep Node alive', () => {
  const source = `
    import { open } from 'satcheldb';
    const c = open('ttl', { storage: 'memory' }).collection('c');
    await c.createIndex({ at: 1 }, { expireAfterSeconds: 3600 });
    await c.insertMany([{ _id: 'old', at: new Date(0) }, { _id: 'new', at: new Date() }]);
    console.log((await c.distinct('_id')).join());`;
  assert.equal(inNewProcess(source), 'new\n');
});

test('a secret that is undefined is refused, not taken for none', () => {
  for (const option of ['passphrase', 'key'])
    assert.throws(() => open('secret', { storage: 'memory', [option]: undefined }), /is undefined; leave it out/);
});
