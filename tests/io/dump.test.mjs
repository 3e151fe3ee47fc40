import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { serialize } from 'bson';
import { ClassicLevel } from 'classic-level';
import { GridFSBucket, open } from 'satcheldb';
import { dump, dumpStream, exportCollection, isDump, restore } from 'satcheldb/io';
import { freshDb, numbered, randomFrom, scratchFolder } from '../node/support.mjs';
import { blobOf, bytesOf, fillWithEverything, inPieces } from './support.mjs';

const namesIn = async (db) => (await db.collections()).map(({ collectionName }) => collectionName).sort();

async function smallDump(t) {
  const db = freshDb(t);
  await db.collection('a').insertMany(numbered(3).map((document) => ({ ...document, s: 'needle' })));
  await db.collection('b').insertOne({ _id: 1 });
  return bytesOf(await dump(db, { as: 'small' }));
}

test('a restored database dumps to the same bytes, and its files and indexes work', async (t) => {
  const [db, copy] = [freshDb(t), freshDb(t, { worker: true, promoteValues: false, writeConcern: { w: 0 } })];
  const content = await fillWithEverything(db);
  const zipped = await dump(db, { gzip: true });
  assert.deepEqual([await isDump(zipped), await isDump(blobOf('{}'))], [true, false]);
  await restore(copy, inPieces(await bytesOf(zipped), 999));
  assert.ok((await bytesOf(await dump(copy, { as: 'x' }))).equals(await bytesOf(await dump(db, { as: 'x' }))));
  assert.ok((await bytesOf(await new GridFSBucket(copy).downloadByName('large.bin'))).equals(content));
  assert.equal(await copy.collection('places').countDocuments({ $text: { $search: 'harbours' } }), 1);
  await assert.rejects(copy.collection('people').insertOne({ name: 'ZOE', age: 1 }, { writeConcern: { w: 1 } }), {
    code: 11000,
  });
});

test('a dump is of one moment across collections', async (t) => {
  const db = freshDb(t);
  await db.collection('a').insertOne({});
  await db.collection('b').insertOne({});
  const before = await bytesOf(await dump(db));
  const parts = [];
  for await (const part of dumpStream(db)) {
    if (parts.push(part) === 1) await Promise.all([db.collection('a').insertOne({}), db.dropCollection('b')]);
  }
  assert.ok(Buffer.concat(parts).equals(before));
});

test('stored documents are replaced only under drop, and other collections stay', async (t) => {
  const [archive, db] = [await smallDump(t), freshDb(t)];
  await db.collection('b').insertOne({ _id: 'mine' });
  await db.collection('other').insertOne({});
  await assert.rejects(restore(db, archive), /'b' already holds documents.*Nothing was restored/);
  assert.deepEqual(await namesIn(db), ['b', 'other']);
  assert.deepEqual((await restore(db, archive, { exclude: ['b'] })).collections, [{ name: 'a', documents: 3 }]);
  await restore(db, archive, { drop: true });
  assert.deepEqual([await namesIn(db), await db.collection('b').distinct('_id')], [['a', 'b', 'other'], [1]]);
  await assert.rejects(restore(db, archive, { collections: ['typo'] }), /has no collection 'typo'/);
});

test('an archive that is cut anywhere, damaged or aborted changes nothing, even under drop', async (t) => {
  const [archive, db] = [await smallDump(t), freshDb(t)];
  await db.collection('a').insertOne({ _id: 'mine' });
  for (let size = 0; size < archive.length; size++) {
    await assert.rejects(
      restore(db, archive.subarray(0, size), { drop: true }),
      /cut short|not a mongodump/,
      `${size}`,
    );
  }
  const damaged = Buffer.from(archive.toString('latin1').replace('needle', 'noodle'), 'latin1');
  await assert.rejects(restore(db, damaged, { drop: true }), /'a' does not match its checksum/);
  const controller = new AbortController();
  const options = { drop: true, signal: controller.signal, onProgress: () => controller.abort() };
  await assert.rejects(restore(db, archive, options), { name: 'AbortError' });
  assert.deepEqual([await namesIn(db), await db.collection('a').distinct('_id')], [['a'], ['mine']]);
});

test('a declared collection keeps its indexes, and its live queries see the restore', async (t) => {
  const archive = await smallDump(t);
  const strict = freshDb(t, { collections: { a: { indexes: [{ key: { s: 1 }, unique: true }] } } });
  await assert.rejects(restore(strict, archive), { code: 11000, message: /^in 'a', / });

  const db = freshDb(t, { collections: { a: { indexes: [{ key: { s: 1 } }] } } });
  await new Promise((resolve, reject) => {
    const onRows = (rows) => (rows.length === 3 ? resolve() : restore(db, archive).catch(reject));
    t.after(db.collection('a').find().subscribe(onRows, reject));
  });
  assert.ok(await db.collection('a').indexExists('s_1'));
});

test("a dump folder's files are restored, and what cannot be is named", async (t) => {
  const file = (path, content) => Object.assign(blobOf(content), { webkitRelativePath: `dump/${path}` });
  const files = [
    file('shop/a%2Fb.bson.gz', gzipSync(serialize({ _id: 1 }))),
    file('shop/recent.metadata.json', '{"options":{"viewOn":"a/b","pipeline":[]},"type":"view"}'),
    file('shop/ticks.metadata.json', '{"options":{"timeseries":{"timeField":"t"}},"type":"timeseries"}'),
    file('shop/prelude.json', '{}'),
    file('shop/system.js.bson', ''),
    file('blog/posts.bson', ''),
    file('admin/system.version.bson', ''),
  ];
  const db = freshDb(t);
  await assert.rejects(restore(db, files), /which database.*'shop', 'blog'/);
  await assert.rejects(restore(db, files, { from: 'shop' }), /in 'ticks', the type 'timeseries' is not supported/);
  const { collections, warnings } = await restore(db, files, { from: 'shop', exclude: ['ticks'] });
  assert.deepEqual(collections, [
    { name: 'a/b', documents: 1 },
    { name: 'recent', documents: 0 },
  ]);
  assert.deepEqual(await db.collection('recent').find().toArray(), [{ _id: 1 }]);
  assert.match(warnings.join(), /'system.js'/);
  await assert.rejects(restore(db, [file('shop/c.metadata.json', '{}')]), /its .bson file is missing/);
});

test('the schema version travels with a dump, so that each migration still runs once', async (t) => {
  const double = (tx) => tx.collection('a').updateMany({}, { $mul: { n: 2 } });
  const first = { 1: (tx) => tx.collection('a').insertOne({ _id: 1, n: 1 }), 2: double };
  const archive = await dump(freshDb(t, { migrations: first }));

  const plain = freshDb(t);
  await restore(plain, archive);
  await plain.collection('b').insertOne({});
  const newer = open(plain.databaseName, { storage: 'memory', migrations: { ...first, 3: double } });
  t.after(() => newer.close());
  assert.deepEqual(await newer.collection('a').find().toArray(), [{ _id: 1, n: 4 }]);

  await assert.rejects(restore(newer, archive, { drop: true }), /schema version 2, and the database is at 3/);
  await restore(newer, await dump(newer), { drop: true });
  await restore(newer, archive, { drop: true, anyVersion: true });
  assert.deepEqual(await newer.collection('a').find().toArray(), [{ _id: 1, n: 2 }]);
});

test('a damaged database is dumped and exported only under allowPartialResults', async (t) => {
  const path = join(scratchFolder(t), 'db');
  const db = open('damaged', { path });
  const random = randomFrom(1);
  const noise = () => Array.from({ length: 100 }, () => random(2 ** 30).toString(36)).join('');
  await db.collection('a').insertMany(numbered(5000).map((document) => ({ ...document, text: noise() })));
  await db.command({ compact: 'a' });
  await db.close();

  const records = new ClassicLevel(join(path, 'records'), { keyEncoding: 'buffer', valueEncoding: 'buffer' });
  const pages = (await records.iterator().all()).filter(([, value]) => value.length > 20_000);
  const [key, value] = pages[pages.length >> 1];
  await records.put(key, value.fill(0, 100, 200));
  await records.close();

  const damaged = open('damaged', { path });
  try {
    await assert.rejects(dump(damaged), { name: 'MongoDataCorruptionError' });
    await assert.rejects(exportCollection(damaged.collection('a')), { name: 'MongoDataCorruptionError' });
    const options = { allowPartialResults: true, onProgress() {} };
    const { documents } = await restore(freshDb(t), await dump(damaged, options));
    assert.ok(documents > 4500 && documents < 5000, `${documents}`);
    const lines = await (await exportCollection(damaged.collection('a'), options)).text();
    assert.equal(lines.split('\n').length - 1, documents);
  } finally {
    await damaged.close();
  }
});

test('a dumped view takes the place of a view, or of an empty collection', async (t) => {
  const total = { viewOn: 'c', pipeline: [{ $facet: { all: [{ $count: 'n' }] } }] };
  const source = freshDb(t, { collections: { total } });
  await source.collection('c').insertOne({});
  const archive = await dump(source);
  for (const declared of [total, { indexes: [{ key: { a: 1 } }] }]) {
    const db = freshDb(t, { collections: { total: declared } });
    await restore(db, archive);
    assert.deepEqual(await db.collection('total').findOne(), { all: [{ n: 1 }] });
  }
});
