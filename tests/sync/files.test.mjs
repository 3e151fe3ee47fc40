// Whose chunks a file has, whatever the app's own server stores beside them, and when chunks are deleted.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { Timestamp } from 'bson';
import { GridFSBucket } from 'mongodb';
import { startReplicaSet } from '../support/deployments.mjs';
import { RawClient, range, serveMonitored, together } from './requests.mjs';
import { deployment, eventually, slow } from './support.mjs';

const mongo = deployment(startReplicaSet);
const uploadDate = new Date(0);

const chunk = (id, n, text = 'mine', more = {}) => {
  const insert = { _id: `${id}-${n}-${text.slice(0, 4)}`, files_id: id, n, data: Buffer.from(text) };
  return { c: 'fs.chunks', id: insert._id, insert, ...more };
};
const file = (id, count, fields = {}) => {
  const insert = { _id: id, length: 4 * count, chunkSize: 4, uploadDate, metadata: { owner: 'ann' }, ...fields };
  return { c: 'fs.files', id, insert };
};
const upload = (id, count, more) => [
  ...range(count, (n) => chunk(id, n, 'mine', more)),
  { ...file(id, count), ...more },
];
const remove = (id) => [
  { c: 'fs.files', id, delete: true },
  { c: 'fs.chunks', id, discard: true },
];

async function setUp(t, options) {
  const own = (user) => ({ 'metadata.owner': user });
  const served = await serveMonitored(
    t,
    mongo,
    (user) => ({ 'fs.files': { read: own(user), write: own(user) } }),
    options,
  );
  const { db, ann } = served;
  await ann.post({ op: 'pull', collections: ['fs.files'] });
  const chunks = db.collection('fs.chunks');
  return {
    ...served,
    chunks,
    uploads: db.collection('satchel.uploads'),
    /** What the app's server does with the driver. Gives the error if the file's id is taken. */
    async store(id, text, owner = 'bob') {
      const stream = new GridFSBucket(db).openUploadStream('f', { id, chunkSizeBytes: 4, metadata: { owner } });
      return once(stream.end(text), 'finish').then(
        () => undefined,
        (error) => error,
      );
    },
    /** The chunks of an upload by the app's server that is still under way. */
    land: (id, ...numbers) => chunks.insertMany(numbers.map((n) => chunk(id, n, 'HERS').insert)),
    async download(id, n = 0, client = ann) {
      const { sections } = await client.post({ op: 'chunks', files: [{ c: 'fs.files', id, n }] });
      return sections.flatMap(({ docs }) => docs.map(({ data }) => data)).join('');
    },
  };
}

test("a file that was planted under a future id never serves the app's own chunks", slow, async (t) => {
  const { ann, chunks, store, land, download } = await setUp(t);
  const [{ message }] = await ann.judge([file('claimed', 2)]);
  assert.match(message, /chunk 0 of this file is not on the server/);

  assert.deepEqual(await ann.codes([file('empty', 0)]), [0]);
  assert.equal((await store('empty', 'HERSHERS')).code, 11000);
  const lengthen = [
    { update: { $set: { length: 8 } } },
    { update: { $inc: { length: 8 } } },
    { update: { $rename: { other: 'length' } } },
    { update: { $unset: { uploadDate: 1 } } },
    { replace: file('empty', 2).insert },
    { ...file('empty', 2), overwrite: true },
  ];
  for (const write of lengthen) assert.deepEqual(await ann.codes([{ c: 'fs.files', id: 'empty', ...write }]), [20]);
  ann.confirm();
  assert.deepEqual(await ann.codes([...remove('empty'), file('empty', 2)]), [0, 0, 13]);
  assert.equal(await chunks.countDocuments({ files_id: 'empty' }), 2);

  // The app's server makes room, as the driver's abort does, and the driver tries again.
  await ann.judge(upload('emptied', 2));
  await chunks.deleteOne({ files_id: 'emptied', n: 1 });
  await land('emptied', 1);
  await ann.judge(upload('retried', 2));
  await chunks.deleteMany({ files_id: 'retried' });
  await store('retried', 'HERSHERS');
  assert.deepEqual(
    [await download('emptied'), await download('emptied', 1), await download('retried')],
    ['mine', '', ''],
  );

  // MongoDB would store the time in its place.
  assert.deepEqual(await ann.codes([file('stamped', 0, { uploadDate: new Timestamp(0n) })]), [2]);
});

test("chunks that land during an upload do not become the file's, and outlast its rejection", slow, async (t) => {
  const { ann, chunks, uploads, land } = await setUp(t);
  await ann.judge([chunk('f', 0)]);
  await land('f', 1);
  assert.deepEqual(await ann.codes([file('f', 2)]), [20]);
  assert.deepEqual([await chunks.distinct('_id'), await uploads.countDocuments()], [['f-1-HERS'], 0]);
});

test("a file's contents are final, but the app's server may store another under its id", slow, async (t) => {
  const { ann, db, store, download } = await setUp(t);
  await ann.judge(upload('f', 2));
  const codes = await ann.codes([
    ...upload('f', 2, { adopt: true }),
    chunk('f', 2),
    chunk('f', 0, 'else', { adopt: true }),
    { c: 'fs.files', id: 'f', update: { $set: { filename: 'renamed', length: 8 } } },
    { c: 'fs.files', id: 'f', replace: file('f', 2, { filename: 'replaced' }).insert },
  ]);
  assert.deepEqual([codes, await download('f')], [[0, 0, 0, 20, 20, 0, 0], 'minemine']);
  await new GridFSBucket(db).delete('f');
  await store('f', 'from app', 'ann');
  assert.equal(await download('f'), 'from app');
  assert.deepEqual(await ann.codes([...remove('f'), ...upload('f', 1)]), [0, 0, 0, 0]);
  assert.deepEqual([await download('f'), await db.collection('fs.chunks').countDocuments()], ['mine', 1]);
});

test('two devices of one user cannot mix their chunks', slow, async (t) => {
  const { ann, site, download } = await setUp(t);
  const other = new RawClient(site);
  await ann.judge([chunk('f', 0), chunk('g', 0)]);
  assert.deepEqual(await other.codes([chunk('f', 0, 'else'), chunk('f', 1, 'else'), file('f', 2)]), [20, 20, 20]);
  assert.deepEqual([await ann.codes([chunk('f', 1), file('f', 2)]), await download('f')], [[0, 0], 'minemine']);

  // A device that has taken a new client id sends its file again from the start.
  assert.deepEqual(await other.codes(upload('g', 2, { adopt: true })), [0, 0, 0]);
  assert.equal(await download('g'), 'minemine');
});

test('an upload that 0.1.0 half sent completes', slow, async (t) => {
  const { ann, chunks, uploads, store, download } = await setUp(t);
  const since = new Date(0);
  await chunks.insertMany(['now', 'later'].map((id) => chunk(id, 0).insert));
  await uploads.insertMany(
    ['now', 'later', 'taken'].map((id) => ({ _id: { chunks: 'fs.chunks', id }, user: 'ann', since })),
  );
  await store('taken', 'HERS');
  for (const id of ['now', 'later']) {
    assert.deepEqual(await ann.codes([...remove('taken'), chunk(id, 1), file(id, 2)]), [0, 0, 0, 0]);
    assert.equal(await download(id), 'minemine');
  }
  assert.equal(await chunks.countDocuments({ files_id: 'taken' }), 1);
});

test('the chunks of a rejected or discarded file go at once, and of an abandoned one in 30 days', slow, async (t) => {
  const { ann, db, site, chunks, uploads, land, download } = await setUp(t);
  const ids = ['refused', 'fallen', 'discarded', 'abandoned', 'recent', 'whole', 'deleted'];
  await ann.judge(ids.map((id) => chunk(id, 0)));
  const codes = await ann.codes([
    file('refused', 1, { metadata: { owner: 'bob' } }),
    ...together([file('fallen', 1), { c: 'ungranted', id: 1, delete: true }]),
    { c: 'fs.chunks', id: 'discarded', discard: true },
    file('whole', 1),
    file('deleted', 1),
  ]);
  assert.deepEqual(codes, [13, 13, 13, 0, 0, 0]);
  assert.deepEqual(await chunks.distinct('files_id'), ['abandoned', 'deleted', 'recent', 'whole']);

  await new GridFSBucket(db).delete('deleted');
  await land('abandoned', 1);
  const daysAgo = (days) => ({ $set: { since: new Date(Date.now() - days * 86_400_000) } });
  await uploads.updateMany({}, daysAgo(31));
  await uploads.updateOne({ '_id.id': 'recent' }, daysAgo(29));
  await site.restart();
  await ann.judge(remove('absent'));
  assert.deepEqual(await chunks.distinct('_id'), ['abandoned-1-HERS', 'recent-0-mine', 'whole-0-mine']);
  assert.deepEqual([await uploads.distinct('_id.id'), await download('whole')], [['recent', 'whole'], 'mine']);
});

test('a reply of chunks stays within 4 MB, unless one chunk is larger', slow, async (t) => {
  const { ann } = await setUp(t);
  const sizes = { a: [1_000_000, 3], b: [1_500_000, 4], c: [5_000_000, 1], d: [10, 1] };
  for (const [id, [chunkSize, count]] of Object.entries(sizes)) {
    const data = range(count, (n) => chunk(id, n, 'x'.repeat(chunkSize)));
    await ann.judge([...data, file(id, count, { chunkSize, length: count * chunkSize })]);
  }
  const wanted = new Map(Object.keys(sizes).map((id) => [id, { c: 'fs.files', id, n: 0 }]));
  while (wanted.size > 0) {
    const { bytes, sections } = await ann.post({ op: 'chunks', files: [...wanted.values()] });
    const count = sections.flatMap(({ docs }) => docs).length;
    assert.ok(count === 1 || (count > 1 && bytes.length <= 4e6), `${count} chunks in ${bytes.length} bytes`);
    for (const { file, docs, isWhole } of sections) {
      wanted.get(file._id).n += docs.length;
      if (isWhole) wanted.delete(file._id);
    }
  }
});

test('a transaction of hundreds of files takes a few round trips', slow, async (t) => {
  const { ann, commands, chunks, uploads } = await setUp(t);
  await ann.judge(remove('absent'));
  const phases = [
    [(i) => upload(`f${i}`, 2), 500],
    [(i) => upload(`f${i}`, 2, { adopt: true }), 500],
    [(i) => [...remove(`f${i}`), ...upload(`f${i}`, 2)], 500],
    [(i) => remove(`f${i}`), 0],
  ];
  for (const [writes, files] of phases) {
    commands.length = 0;
    await ann.offer(together(range(500, writes).flat()));
    assert.ok(commands.length <= 25, `${commands.length} round trips`);
    assert.deepEqual(
      [(await ann.pull()).outcomes, await chunks.countDocuments(), await uploads.countDocuments()],
      [[], 2 * files, files],
    );
  }
});

test('a sweep that fails is reported, and does not fail its push', slow, async (t) => {
  const { ann, site, uploads } = await setUp(t, { expectsFaults: true });
  await uploads.createIndex({ other: 1 }, { name: 'since_1' });
  assert.deepEqual([await ann.codes(upload('f', 1)), site.faults.length], [[0, 0], 1]);
});

test('the chunks of a finished file can be deleted only together with it', slow, async (t) => {
  const { ann, chunks, store } = await setUp(t);
  const removeChunk = (id, n) => ({ c: 'fs.chunks', id: chunk(id, n).id, delete: true });
  await ann.judge(['kept', 'first', 'last'].flatMap((id) => upload(id, 2)));
  await store('app', 'from app', 'ann');
  const codes = await ann.codes([
    removeChunk('kept', 0),
    { c: 'fs.chunks', id: (await chunks.findOne({ files_id: 'app' }))._id, delete: true },
    ...together([remove('first')[0], removeChunk('first', 0), removeChunk('first', 1)]),
    ...together([removeChunk('last', 0), removeChunk('last', 1), remove('last')[0]]),
    chunk('unfinished', 0),
    removeChunk('unfinished', 0),
  ]);
  assert.deepEqual(codes, [20, 20, ...range(8, () => 0)]);
  assert.deepEqual([await chunks.distinct('files_id'), await chunks.countDocuments()], [['app', 'kept'], 4]);
});

test('a push of chunks neither reads nor writes again what came before it', slow, async (t) => {
  const { ann, db, commands, download } = await setUp(t);
  await ann.send(range(300, (n) => chunk('f', n)));
  await db.command({ profile: 2 });
  commands.length = 0;
  await ann.send([chunk('f', 300), chunk('f', 301)]);
  await db.command({ profile: 0 });
  const reads = await db
    .collection('system.profile')
    .find({ 'command.find': { $exists: true } })
    .toArray();
  assert.ok(reads.length > 0 && reads.every((read) => read.docsExamined < 10 && read.responseLength < 2000));
  assert.ok(commands.every(({ ops = [] }) => JSON.stringify(ops).length < 2000));
  assert.deepEqual(await ann.codes([chunk('f', 7, 'else')]), [13]);
  assert.deepEqual([await ann.codes([file('f', 302)]), await download('f')], [[0], 'mine'.repeat(302)]);
});

test('small files are looked up together, until the reply is due', slow, async (t) => {
  const { ann, commands } = await setUp(t);
  await ann.send(range(300, (id) => upload(id, 1)).flat());
  const files = range(300, (id) => ({ c: 'fs.files', id, n: 0 }));
  commands.length = 0;
  const { seen, sections } = await ann.post({ op: 'chunks', files });
  assert.deepEqual([seen, sections.map(({ docs }) => docs[0].files_id)], [300, range(300, (id) => id)]);
  assert.ok(commands.length <= 10, `${commands.length} round trips`);
  const hurried = await ann.post({ op: 'chunks', files, waitMS: 1 });
  assert.ok(hurried.seen > 0 && hurried.seen < 300);
});

test('a file whose chunks are larger than it says keeps no other from being served', slow, async (t) => {
  const { ann } = await setUp(t);
  await ann.send([...range(9, (n) => chunk('a', n, 'x'.repeat(1e6))), file('a', 9), ...upload('b', 1)]);
  const { sections } = await ann.post({ op: 'chunks', files: ['a', 'b'].map((id) => ({ c: 'fs.files', id, n: 0 })) });
  assert.deepEqual(
    sections.map(({ docs }) => docs.length),
    [3, 1],
  );
});

test("a device's file serves only its own chunks after a migration has changed its date", slow, async (t) => {
  const { ann, site, chunks, land, download } = await setUp(t);
  await ann.judge(upload('f', 2));
  const redate = (tx) => tx.collection('fs.files').updateMany({}, { $set: { uploadDate: new Date(1) } });
  await site.restart({ migrations: { 1: redate } });
  ann.schemaVersion = 1;
  await eventually(async () => assert.equal((await ann.pull()).schemaVersion, 1));
  await chunks.deleteOne({ n: 1 });
  await land('f', 1);
  assert.equal(await download('f'), 'mine');
});
