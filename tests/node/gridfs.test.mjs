import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { GridFSBucket, ObjectId } from 'satcheldb';
import { freshDb, randomFrom } from './support.mjs';

const MB = 1024 * 1024;
const random = randomFrom(2);
const content = Buffer.from(Uint32Array.from({ length: 6 * MB }, () => random(2 ** 32)).buffer);

async function assertHolds(source, expected) {
  const bytes = Buffer.from(await new Response(await source).arrayBuffer());
  assert.ok(bytes.equals(expected), `${bytes.length} bytes that are not the ${expected.length} expected`);
}

function bucketIn(t, options) {
  const db = freshDb(t);
  return { bucket: new GridFSBucket(db, options), chunks: db.collection(`${options?.bucketName ?? 'fs'}.chunks`) };
}

test('a file of any size comes back whole, in the chunks that MongoDB defines', async (t) => {
  const { bucket, chunks } = bucketIn(t, { bucketName: 'media', chunkSizeBytes: MB });
  for (const size of [0, 1, 40_000, MB, 4 * MB, 4 * MB + 1, 24 * MB]) {
    const bytes = content.subarray(0, size);
    for (const source of [bytes, new Blob([bytes]), new Blob([bytes]).stream()]) {
      const id = await bucket.upload('f', source);
      await assertHolds(bucket.download(id), bytes);
      await assertHolds(bucket.openDownloadStream(id), bytes);
      assert.equal((await bucket.find({ _id: id }).next()).length, size);
      assert.equal(await chunks.countDocuments({ files_id: id }), Math.ceil(size / MB));
      if (size > 0) {
        const last = await chunks.findOne({ files_id: id }, { sort: { n: -1 }, promoteBuffers: true });
        await assertHolds(last.data, bytes.subarray(last.n * MB));
      }
      await bucket.delete(id);
    }
  }
  assert.equal(await chunks.countDocuments(), 0);
});

test('ranges are exact, and bad ones are refused', async (t) => {
  const { bucket } = bucketIn(t);
  const bytes = content.subarray(0, 9 * MB);
  const id = await bucket.upload('f', bytes);
  for (let round = 0; round < 12; round++) {
    const start = random(bytes.length);
    const end = start + random(round % 2 ? 100 : bytes.length - start);
    await assertHolds(bucket.download(id, { start, end }), bytes.subarray(start, end));
    await assertHolds(bucket.openDownloadStream(id, { start, end }), bytes.subarray(start, end));
  }
  await assertHolds(bucket.download(id, { start: 5, end: 5 }), Buffer.alloc(0));
  await assert.rejects(bucket.download(id, { start: 5, end: 4 }), /start|range/);
  await assert.rejects(bucket.download(id, { start: -1 }), /start|range/);
  await assert.rejects(bucket.download(id, { from: 1 }), /'from'/);
});

test('type, metadata and content are taken at the call', async (t) => {
  const { bucket } = bucketIn(t);
  const [bytes, metadata] = [Uint8Array.of(1, 2), { owner: 'a' }];
  const uploading = bucket.upload('f', bytes, { metadata });
  bytes[0] = 9;
  metadata.owner = 'b';
  await assertHolds(bucket.download(await uploading), Buffer.of(1, 2));
  assert.equal(await bucket.find({ 'metadata.owner': 'a' }).count(), 1);

  const id = await bucket.upload('a.png', new Blob(['x'], { type: 'image/png' }));
  assert.equal((await bucket.download(id)).type, 'image/png');
  await assert.rejects(bucket.upload('f', 'x', { metadata: { seen: new Set() } }), /'metadata.seen'/);
  await assert.rejects(bucket.upload('f', 5), /must be a Blob, bytes or a string/);
  await assert.rejects(bucket.upload('f', 'x', { chunkSizeBytes: 0 }), /chunkSizeBytes/);
});

test('progress rises to the size of the file', async (t) => {
  const { bucket } = bucketIn(t);
  const [up, down] = [[], []];
  const id = await bucket.upload('f', content, { onProgress: (progress) => up.push(progress) });
  await bucket.download(id, { onProgress: (progress) => down.push(progress) });
  for (const reports of [up, down]) {
    assert.ok(reports.length > 2);
    assert.ok(reports.every(({ loaded }, i) => i === 0 || loaded > reports[i - 1].loaded));
    assert.deepEqual(reports.at(-1), { loaded: content.length, total: content.length });
  }
});

test('a file appears only when its stream closes', async (t) => {
  const { bucket } = bucketIn(t);
  const id = new ObjectId();
  const stream = bucket.openUploadStreamWithId(id, 'f');
  const writer = stream.getWriter();
  await writer.write(content);
  await writer.write('end');
  assert.equal(await bucket.find().count(), 0);
  await writer.close();
  assert.deepEqual([stream.id, stream.done, stream.gridFSFile.length], [id, true, content.length + 3]);
});

test('an upload that is aborted or fails leaves nothing, and harms no other file', async (t) => {
  const { bucket, chunks } = bucketIn(t);
  const id = await bucket.upload('kept', 'kept');

  const controller = new AbortController();
  const options = { signal: controller.signal, onProgress: () => controller.abort() };
  await assert.rejects(bucket.upload('f', content, options), { name: 'AbortError' });

  const pieces = [content];
  const broken = new ReadableStream({
    pull: (source) => (pieces.length > 0 ? source.enqueue(pieces.pop()) : source.error(new Error('cut off'))),
  });
  await assert.rejects(bucket.upload('f', broken), /cut off/);

  const writer = bucket.openUploadStream('f').getWriter();
  await writer.write(content);
  await writer.abort();

  for (const clashing of ['other', '', content]) {
    await assert.rejects(bucket.upload('f', clashing, { id }), { code: 11000 });
  }

  assert.equal(await bucket.find().count(), 1);
  assert.equal(await chunks.countDocuments(), 1);
  assert.equal(await (await bucket.download(id)).text(), 'kept');
});

test('revisions, renaming and missing files', async (t) => {
  const { bucket } = bucketIn(t);
  const text = async (name, revision) => (await bucket.downloadByName(name, { revision })).text();
  const [first] = [await bucket.upload('a', 'one'), await bucket.upload('a', 'two'), await bucket.upload('a', 'three')];
  assert.deepEqual([await text('a'), await text('a', 0), await text('a', -2)], ['three', 'one', 'two']);
  await bucket.rename(first, 'b');
  assert.equal(await text('b'), 'one');
  await bucket.drop();
  for (const call of [() => text('a'), () => bucket.delete(first), () => bucket.rename(first, 'c')]) {
    await assert.rejects(call, { code: 'ENOENT' });
  }
});

test('deleteByName looks for the revisions inside its session', async (t) => {
  const db = freshDb(t);
  const bucket = new GridFSBucket(db);
  await bucket.upload('draft', 'text');
  await db.withSession((session) =>
    session.withTransaction(async () => {
      await bucket.renameByName('draft', 'final', { session });
      await bucket.deleteByName('final', { session });
    }),
  );
  assert.deepEqual(await bucket.find().toArray(), []);
});

test('a download never joins the halves of two files that had one id', async (t) => {
  const bucket = new GridFSBucket(freshDb(t));
  await bucket.upload('old', new Uint8Array(9 * MB).fill(1), { id: 1 });
  const reader = bucket.openDownloadStream(1).getReader();
  await reader.read();
  await sleep(2);
  await bucket.delete(1);
  await bucket.upload('new', new Uint8Array(9 * MB).fill(2), { id: 1 });
  const readOn = async () => {
    for (let part = await reader.read(); !part.done; part = await reader.read()) assert.equal(part.value[0], 1);
  };
  await assert.rejects(readOn, { code: 'ENOENT' });
});
