// What the stored samples hold. Add to `check` as the API grows, but never change what it expects.
import { deserialize, deserializeStream, serialize } from 'bson';
import { Decimal128, GridFSBucket, Long, ObjectId, open } from 'satcheldb';
import { sync } from 'satcheldb/sync';

export { open };

export const SECRETS = { plain: {}, encrypted: { passphrase: 'format one' } };

const FAR_OFF = new Date('2999-01-01');
const FILE = Uint8Array.from({ length: 40_000 }, (_, i) => i % 251);
const LONG_TEXT = 'long '.repeat(1000);

const place = (n) => ({
  _id: n,
  code: `p${n}`,
  tags: [`t${n % 3}`, 'all'],
  name: ['Éclair', 'eclair', 'Zeta'][n % 3],
  note: n === 7 ? 'running 灭火器' : 'quiet place',
  at: { type: 'Point', coordinates: [n / 10, 40] },
  expires: FAR_OFF,
  padding: 'x'.repeat(300),
  ...(n % 50 === 0 && { rare: n }),
});

const VALUES = { _id: new ObjectId('0123456789abcdef01234567'), long: Long.MAX_VALUE, exact: new Decimal128('1.10') };

const note = (text) => ({ _id: 1, text });
const UNINDEXED = { _id: 2, p: [1], q: [2] };

const INDEXES = [
  { key: { code: 1 }, unique: true },
  { key: { tags: 1, code: -1 } },
  { key: { rare: 1 }, sparse: true },
  { key: { name: 1 }, collation: { locale: 'en', strength: 1 } },
  { key: { code: -1 }, partialFilterExpression: { rare: { $gt: 0 } } },
  { key: { code: 'hashed' } },
  { key: { note: 'text' } },
  { key: { at: '2dsphere' } },
  { key: { expires: 1 }, expireAfterSeconds: 0 },
];

/** Leaves pages, a root and a log that was never checkpointed. The handle stays open, to keep it so. */
export async function fill(name) {
  const first = open(name, { ...SECRETS[name], migrations: { 1: (tx) => tx.collection('values').insertOne(VALUES) } });
  await first.createCollection('log', { capped: true, size: 10_000, max: 2, validator: { n: { $type: 'number' } } });
  await first.collection('places').createIndexes(INDEXES);
  await first.collection('places').insertMany(Array.from({ length: 300 }, (_, n) => place(n)));
  await new GridFSBucket(first).upload('bytes.bin', FILE);
  await first.createCollection('rare', { viewOn: 'places', pipeline: [{ $match: { rare: { $gt: 0 } } }] });
  const sorted = await first.createCollection('sorted', { clusteredIndex: { key: { _id: 1 }, unique: true } });
  await sorted.insertMany([{ _id: 2, text: LONG_TEXT, marks: [] }, { _id: 1 }]);
  await first.command({ compact: 'places' });
  await first.close();

  const db = open(name, SECRETS[name]);
  const { resumeToken } = await db.collection('places').watch().ready();
  await db.collection('tokens').insertOne({ resumeToken });
  await db.collection('places').updateOne({ _id: 1 }, { $set: { code: 'moved' } });
  await db.collection('places').deleteOne({ _id: 299 });
  await db.collection('log').insertMany([{ n: 1 }, { n: 2 }, { n: 3 }]);
  // Logged as a patch.
  await db.collection('sorted').updateOne({ _id: 2 }, { $push: { marks: 1 } });
  await db.command({ setSynced: true, collections: ['notes'] });
  const notes = db.collection('notes');
  await notes.createIndex({ p: 1, q: 1 });
  await receive(db, {}, [{ c: 'notes', docs: [note('base'), UNINDEXED] }]);
  for (const text of ['m', 'mine']) await notes.updateOne({ _id: 1 }, { $set: { text } });
  await notes.insertOne({ _id: 'refused' });
  await notes.insertOne({ _id: 'unsent' });
  const { writes } = await db.command({ readOutbox: 1 });
  const outcomes = [{ first: 3, last: 3, reason: { code: 13, message: 'refused' } }];
  await receive(db, { seq: 3, stamp: stampOf(writes.buffer, 3), outcomes }, [
    { theirs: 2, last: 2, docs: [note('theirs')] },
    { c: 'notes', docs: [{ _id: 'unsent', isTheirs: true }] },
  ]);
}

function stampOf(writes, number) {
  const found = [];
  for (let i = 0, at = 0; i < number; i++) at = deserializeStream(writes, at, 1, found, i);
  return found.at(-1).stamp;
}

/** Has the database pull one page, as a server would send it. */
async function receive(db, fields, sections) {
  const parts = sections.map((section) => serialize(section));
  const size = parts.reduce((sum, part) => sum + part.length, 0);
  const header = { user: 'ann', checkpoint: 'c', schemaVersion: 1, now: new Date(0), seq: 0, ...fields, size };
  const pages = [new Blob([serialize(header), ...parts], { type: 'application/bson' })];
  await new Promise((resolve) => {
    const fetch = async (_, { body, signal }) => {
      const isPull = deserialize(body, { allowObjectSmallerThanBufferSize: true }).op === 'pull';
      if (isPull && pages.length > 0) return new Response(pages.pop());
      if (isPull) resolve(link.stop());
      return new Promise((_, reject) => (signal.aborted ? reject() : signal.addEventListener('abort', reject)));
    };
    const link = sync(db, { url: '/sync', collections: ['notes'], fetch });
  });
}

/** What the samples have from format 1.2 on. */
async function checkSync(db) {
  const link = sync(db, { url: '/sync', collections: ['notes'], fetch: () => Promise.reject(new Error('offline')) });
  const pairs = [
    [
      (await link.conflicts()).map(({ base, mine, theirs }) => [base, mine, theirs]),
      [['base', 'mine', 'theirs'].map(note)],
    ],
    [(await link.rejected()).map(({ document }) => document), [{ _id: 'refused' }]],
    [await db.collection('notes').find({ p: 1 }).toArray(), [UNINDEXED]],
  ];
  await link.stop();
  return pairs;
}

/** Pairs of what was found and what was stored. */
export async function check(name, format, options) {
  const migrations = { 1: () => Promise.reject(new Error('the migration ran again')) };
  const db = open(name, { ...SECRETS[name], ...options, migrations });
  const [places, log] = [db.collection('places'), db.collection('log')];
  const ids = (filter, more) =>
    places
      .find(filter, more)
      .map(({ _id }) => _id)
      .toArray();
  const count = (filter, more) => places.countDocuments(filter, more);
  const changes = places.watch([], { resumeAfter: (await db.collection('tokens').findOne()).resumeToken });
  const file = new Uint8Array(await (await new GridFSBucket(db).downloadByName('bytes.bin')).arrayBuffer());
  const all = Array.from({ length: 299 }, (_, n) => ({ ...place(n), ...(n === 1 && { code: 'moved' }) }));
  const pairs = [
    [await places.find().toArray(), all],
    [await db.collection('values').findOne(), VALUES],
    [(await db.command({ validate: 'places' })).valid, true],
    [await ids({ code: 'moved' }, { hint: 'code_1' }), [1]],
    [await ids({ code: 'p2' }, { hint: 'code_hashed' }), [2]],
    [await ids({ rare: { $gt: 100 } }, { hint: 'code_-1' }), [250, 200, 150]],
    [await count({}, { hint: 'rare_1' }), 6],
    [await count({ tags: 't0' }, { hint: 'tags_1_code_-1' }), 100],
    [await count({ name: 'ECLAIR' }, { hint: 'name_1', collation: { locale: 'en', strength: 1 } }), 200],
    [await count({ expires: FAR_OFF }, { hint: 'expires_1' }), 299],
    [await ids({ $text: { $search: 'runs' } }), [7]],
    [(await places.search('灭火')).length, 1],
    [await ids({ at: { $near: { $geometry: place(20).at } } }, { limit: 1 }), [20]],
    [
      [(await changes.next()).operationType, (await changes.next()).operationType],
      ['update', 'delete'],
    ],
    [await db.collection('rare').countDocuments(), 5],
    [await db.collection('sorted').find().toArray(), [{ _id: 1 }, { _id: 2, text: LONG_TEXT, marks: [1] }]],
    [file.join() === FILE.join(), true],
    [(await db.command({ syncState: 1 })).pending, 1],
    [await places.insertOne({ code: 'p2' }).catch(({ code }) => code), 11000],
    [await log.insertOne({ n: 'text' }).catch(({ code }) => code), 121],
    [await log.insertOne({ n: 4 }).then(() => log.distinct('n')), [3, 4]],
    ...(Number(format) >= 1.2 ? await checkSync(db) : []),
  ];
  await db.close();
  return JSON.stringify(pairs);
}
