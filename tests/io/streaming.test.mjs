import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { constants, deflateRawSync, gunzipSync, gzipSync } from 'node:zlib';
import { serialize } from 'bson';
import { build } from 'esbuild';
import { dump, exportCollection, exportStream, importFile } from 'satcheldb/io';
import { collectionOf, freshDb, numbered, root } from '../node/support.mjs';
import { blobOf, bytesOf, imported } from './support.mjs';

const PAD = 'x'.repeat(10_000);
const padded = (count) => numbered(count).map((document) => ({ ...document, pad: PAD }));
const linesOf = (documents) => documents.map((document) => `${JSON.stringify(document)}\n`).join('');

test('every format may be gzipped, and damage is named', async (t) => {
  for (const content of ['{"a":1}', 'a\n1', serialize({ a: 1 })]) {
    const zipped = gzipSync(content);
    assert.deepEqual(await imported(t, zipped), [{ a: 1 }]);
    await assert.rejects(imported(t, zipped.subarray(0, -3)), /gzip data is damaged or cut short/);
  }
  const file = await exportCollection(await collectionOf(t, numbered(2)), { gzip: true });
  assert.deepEqual(
    [file.type, String(gunzipSync(await bytesOf(file)))],
    ['application/gzip', '{"_id":0}\n{"_id":1}\n'],
  );
});

test('BSON is known even when its length spells a magic number', async (t) => {
  for (const size of [0x7b, 0xfeff, 0x088b1f]) {
    const document = serialize({ _id: 1, s: 'x'.repeat(size - 22) });
    assert.equal(document.length, size);
    assert.equal((await imported(t, document)).length, 1);
  }
});

test('a damaged document in a .bson file is named by its number', async (t) => {
  const [a, b, c] = [0, 1, 2].map((_id) => serialize({ _id, s: 'text' }));
  const damaged = (at, byte) => Buffer.from(b).fill(byte, at, at + 1);
  for (const bad of [damaged(3, 0x7f), damaged(13, 0x55), damaged(20, 0xff), damaged(4, 0x55)]) {
    await assert.rejects(imported(t, Buffer.concat([a, bad, c])), { message: /^document 2: /, stored: 1 });
  }
  await assert.rejects(imported(t, Buffer.concat([a, b.subarray(0, 9)])), { message: /cut short/, stored: 1 });
});

test('other kinds of file, and wrong arguments, are refused by name', async (t) => {
  const db = freshDb(t);
  const collection = db.collection('c');
  await assert.rejects(imported(t, 'PK\x03\x04rest'), /ZIP file or a workbook/);
  await assert.rejects(imported(t, '<!doctype html>'), /HTML/);
  await assert.rejects(importFile(collection, await dump(db)), /restore it instead/);
  await assert.rejects(importFile(collection, 'orders.json'), /must be a Blob, bytes or a stream/);
  await assert.rejects(importFile(db, blobOf('{}')), /must be a collection/);
  await assert.rejects(importFile(collection, blobOf('{}'), { upsert: true }), /option 'upsert'/);
  await assert.rejects(importFile(collection, blobOf('{}'), { delimiter: ';' }), /JSON does not support/);
  await assert.rejects(exportCollection(collection, { format: 'xml' }), /'xml', and must be one of/);
  await assert.rejects(imported(t, `{"a":"${'x'.repeat(17 << 20)}"}`), /line 1: .*16 MiB/);
});

test('upsert replaces by _id, and takes nothing in the file for an operator', async (t) => {
  const collection = await collectionOf(t, [{ _id: 1, old: true }, { _id: 2 }], { pkFactory: { createPk: () => 9 } });
  const errors = [];
  const text = '{"a":1,"_id":1}\n{"_id":3}\n{"b":1}\n{"_id":{"$gt":0},"c":1}\n{"$set":{"d":1},"_id":2}';
  await importFile(collection, blobOf(text), { mode: 'upsert', onError: ({ line }) => errors.push(line) });
  assert.deepEqual(await collection.find().toArray(), [{ _id: 1, a: 1 }, { _id: 2 }, { _id: 3 }, { _id: 9, b: 1 }]);
  assert.deepEqual(errors, [4, 5]);
});

test('a failure in one batch keeps later batches out', async (t) => {
  const collection = await collectionOf(t, [{ _id: 300 }], { writeConcern: { w: 1 } });
  await assert.rejects(importFile(collection, blobOf(linesOf(padded(900)))), { line: 301, stored: 300, code: 11000 });
  assert.equal(await collection.countDocuments(), 301);
});

test('progress only grows, and ends at the whole', async (t) => {
  for (const format of ['jsonl', 'csv']) {
    const [out, back] = [[], []];
    const source = await collectionOf(t, padded(300));
    const file = await exportCollection(source, { format, onProgress: (step) => out.push(step) });
    await importFile(await collectionOf(t), file, { onProgress: (step) => back.push(step) });
    assert.deepEqual(out.at(-1), { loaded: 300, total: 300, documents: 300 });
    assert.deepEqual(back.at(-1), { loaded: file.size, total: file.size, documents: 300 });
    for (const steps of [out, back]) {
      assert.ok(steps.length > 10 && steps.every(({ loaded }, i) => i === 0 || loaded >= steps[i - 1].loaded));
    }
  }
});

test('an endless source is read only a little ahead, and let go at an abort', async (t) => {
  // The parts of one gzip stream that never ends. Only the first has the header.
  const unended = { level: 0, finishFlush: constants.Z_SYNC_FLUSH };
  const gzipPart = (text, isFirst) => (isFirst ? gzipSync : deflateRawSync)(text, unended);
  for (const pack of [(text) => Buffer.from(text), gzipPart]) {
    const collection = await collectionOf(t);
    const controller = new AbortController();
    let sent = 0;
    let last;
    let cancelled;
    const letGo = new Promise((resolve) => {
      cancelled = resolve;
    });
    const source = new ReadableStream({
      pull: (stream) => stream.enqueue(pack(linesOf([{ _id: sent++, pad: PAD }]), sent === 1)),
      cancel: cancelled,
    });
    const onProgress = ({ documents }) => {
      last = documents;
      if (documents > 1000) controller.abort();
    };
    await assert.rejects(importFile(collection, source, { signal: controller.signal, onProgress }), {
      name: 'AbortError',
    });
    await letGo;
    assert.equal(await collection.countDocuments(), last);
    assert.ok(sent - last < 600, `${sent} were read for ${last} stored`);
  }
});

test('an abort ends an import whose source has stalled', async (t) => {
  const controller = new AbortController();
  const importing = importFile(await collectionOf(t), new ReadableStream(), { signal: controller.signal });
  setTimeout(() => controller.abort(), 10);
  await assert.rejects(importing, { name: 'AbortError' });
});

test('an export is of one moment, and holds up no writer', async (t) => {
  for (const format of ['jsonl', 'csv']) {
    const collection = await collectionOf(t, padded(300));
    const before = await bytesOf(await exportCollection(collection, { format }));
    const parts = [];
    for await (const part of exportStream(collection, { format })) {
      if (parts.push(part) > 1) continue;
      await collection.updateMany({}, { $set: { added: 1 } });
      await collection.deleteMany({ _id: { $gt: 200 } });
    }
    assert.ok(Buffer.concat(parts).equals(before));
  }
});

test('an export takes a query, and can be aborted', async (t) => {
  const collection = await collectionOf(t, padded(300));
  const query = { filter: { _id: { $lt: 9 } }, projection: { pad: 0 }, sort: { _id: -1 }, skip: 1, limit: 2 };
  assert.equal(await (await exportCollection(collection, query)).text(), '{"_id":7}\n{"_id":6}\n');
  const controller = new AbortController();
  const options = { gzip: true, signal: controller.signal, onProgress: () => controller.abort() };
  await assert.rejects(exportCollection(collection, options), { name: 'AbortError' });
});

test('the entry holds no engine, and nothing of Node', async () => {
  const options = { bundle: true, minify: true, format: 'esm', write: false, external: ['bson'], logLevel: 'error' };
  const [{ text }] = (await build({ entryPoints: [join(root, 'pkg/dist/io.js')], ...options })).outputFiles;
  assert.doesNotMatch(text, /WebAssembly|["']node:/);
});
