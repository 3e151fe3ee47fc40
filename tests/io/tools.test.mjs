// Files that MongoDB's own tools wrote come in whole, and those tools read ours.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { openAsBlob, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { promisify } from 'node:util';
import { MongoClient } from 'mongodb';
import { GridFSBucket } from 'satcheldb';
import { dump, exportCollection, importFile, restore } from 'satcheldb/io';
import { mongoTools } from '../../scripts/setup.mjs';
import { collectionOf, freshDb, scratchFolder } from '../node/support.mjs';
import { needsMongod, startMongod } from '../support/mongod.mjs';
import { assertRoundTrip, bytesOf, datasets, fillWithEverything, needsDatasets } from './support.mjs';

const written = (name) => join(datasets, 'tool-output', name);
const bsonOf = async (collection) => bytesOf(await exportCollection(collection, { format: 'bson' }));

const filesIn = (folder) => readdirSync(folder).map((name) => new File([readFileSync(join(folder, name))], name));

async function collectionFrom(t, path) {
  const collection = await collectionOf(t);
  assert.deepEqual((await importFile(collection, await openAsBlob(path))).warnings, []);
  return collection;
}

describe("the files of MongoDB's tools", needsDatasets, () => {
  test('each JSON and BSON file gives the bytes that the server stored', async (t) => {
    for (const name of ['events.jsonl', 'events.array.json', 'events.canonical.jsonl', 'dump/quakes/events.bson']) {
      const stored = await bsonOf(await collectionFrom(t, written(name)));
      assert.ok(stored.equals(readFileSync(written('dump/quakes/events.bson'))), name);
    }
  });

  test('the CSV file gives every value that it holds', async (t) => {
    const originals = await (await collectionFrom(t, written('events.jsonl'))).find().toArray();
    // CSV does not tell a decimal from a double, nor null from nothing, and the file has two of the coordinates.
    for (const event of originals) {
      event.rms = Number(event.rms.toString());
      if (event.felt === null) delete event.felt;
      event.geometry.coordinates.length = 2;
    }
    assert.equal(originals.length, 25);
    assert.deepEqual(await (await collectionFrom(t, written('events.csv'))).find().toArray(), originals);
  });

  test('the archive and the folder give every document, option, index and file', async (t) => {
    for (const source of [await openAsBlob(written('quakes.archive.gz')), filesIn(written('dump/quakes'))]) {
      const db = freshDb(t);
      const { collections, documents } = await restore(db, source);
      assert.deepEqual([collections.length, documents], [5, 42]);
      for (const { name } of collections) {
        const collection = db.collection(name);
        const metadata = readFileSync(written(`dump/quakes/${name}.metadata.json`));
        const { options = {}, indexes } = JSON.parse(metadata, (_, v) => (v.$numberInt ? Number(v.$numberInt) : v));
        assert.ok((await bsonOf(collection)).equals(readFileSync(written(`dump/quakes/${name}.bson`))), name);
        assert.deepEqual([await collection.options(), await collection.indexes()], [options, indexes]);
      }
      const file = await new GridFSBucket(db).downloadByName('events.csv');
      assert.equal(await file.text(), readFileSync(written('events.csv'), 'utf8'));
    }
  });

  test('real data comes back unchanged from JSON and from CSV', async (t) => {
    for (const name of ['countries.jsonl', 'earthquakes.jsonl']) {
      const collection = await collectionFrom(t, join(datasets, name));
      for (const format of ['json', 'csv']) await assertRoundTrip(t, collection, { format });
    }
  });
});

const tools = !needsMongod.skip && mongoTools();

describe("MongoDB's tools, on a real server", { skip: needsMongod.skip || (!tools && 'no mongorestore') }, () => {
  let server;
  let client;
  before(async () => {
    server = await startMongod();
    client = await MongoClient.connect(server.uri);
  });
  after(async () => {
    await client?.close();
    await server?.stop();
  });

  const run = (tool, ...args) => promisify(execFile)(join(tools, tool), ['--host', server.host, ...args]);

  async function saved(t, blob) {
    const path = join(scratchFolder(t), 'file');
    writeFileSync(path, await bytesOf(blob));
    return path;
  }

  /** The server's hashes, options and indexes of a database. */
  async function described(name) {
    const db = client.db(name);
    const { md5, collections } = await db.command({ dbHash: 1 });
    for (const { name, options } of await db.listCollections().toArray()) {
      const indexes = (await db.collection(name).indexes()).sort((a, b) => a.name.localeCompare(b.name));
      collections[name] = { hash: collections[name], options, indexes };
    }
    return { md5, collections };
  }

  test('mongorestore of our dump gives the original dbHash', needsDatasets, async (t) => {
    await run('mongorestore', `--archive=${written('quakes.archive.gz')}`, '--gzip');
    const original = await described('quakes');
    assert.equal(Object.keys(original.collections).length, 5);
    const db = freshDb(t);
    await restore(db, await openAsBlob(written('quakes.archive.gz')));
    await run('mongorestore', `--archive=${await saved(t, await dump(db, { as: 'plain' }))}`);
    await run('mongorestore', `--archive=${await saved(t, await dump(db, { as: 'zipped', gzip: true }))}`, '--gzip');
    assert.deepEqual(await described('plain'), original);
    assert.deepEqual(await described('zipped'), original);
    t.diagnostic(`dbHash ${original.md5}`);
  });

  test('mongofiles reads a file that we stored, and mongodump gives back all that we dumped', async (t) => {
    const [db, folder] = [freshDb(t), scratchFolder(t)];
    const content = await fillWithEverything(db);
    const archive = await saved(t, await dump(db, { as: 'ours' }));
    await run('mongorestore', `--archive=${archive}`, '--bypassDocumentValidation', '--stopOnError');
    await run('mongofiles', '-d', 'ours', 'get', 'large.bin', '--local', join(folder, 'got'));
    assert.ok(readFileSync(join(folder, 'got')).equals(content));

    await run('mongodump', `--archive=${join(folder, 'archive')}`);
    await run('mongodump', '-d', 'ours', '--gzip', '-o', folder);
    const sources = [[await openAsBlob(join(folder, 'archive')), { from: 'ours' }], [filesIn(join(folder, 'ours'))]];
    for (const [source, options] of sources) {
      const back = freshDb(t);
      await restore(back, source, options);
      for (const { name, type, options } of await db.listCollections().toArray()) {
        const [ours, theirs] = [db.collection(name), back.collection(name)];
        assert.ok((await bsonOf(theirs)).equals(await bsonOf(ours)), name);
        assert.deepEqual(await theirs.options(), options);
        if (type !== 'view') assert.deepEqual(new Set(await theirs.indexes()), new Set(await ours.indexes()));
      }
    }
  });

  test('every kind of value passes through mongoimport and mongoexport', async (t) => {
    const db = freshDb(t);
    await fillWithEverything(db);
    const values = db.collection('values');
    const file = await saved(t, await exportCollection(values, { canonical: true }));
    await run('mongoimport', '-d', 'json', '-c', 'values', '--maintainInsertionOrder', '--file', file);
    await run('mongoexport', '-d', 'json', '-c', 'values', '--jsonFormat=canonical', '--pretty', '-o', file);
    const text = async (collection) => (await exportCollection(collection, { canonical: true })).text();
    assert.equal(await text(await collectionFrom(t, file)), await text(values));
  });
});
