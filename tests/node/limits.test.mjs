// Work that is too long, too large or not supported ends in an error that says so.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { collectionOf, freshDb, numbered } from './support.mjs';

const times = (count) => [{ $set: { i: { $range: [0, count] } } }, { $unwind: '$i' }];
/** A thousand million documents for each that goes in. */
const ENDLESS = [...times(1000), ...times(1000), ...times(1000)];

/** Runs `work`, which must time out, and requires that the event loop turned meanwhile. */
async function yieldsAndTimesOut(work, name) {
  let turns = 0;
  const timer = setInterval(() => turns++, 1);
  await assert.rejects(
    work().finally(() => clearInterval(timer)),
    { code: 50 },
    name,
  );
  assert.ok(turns > 0, `${name} never yielded`);
}

test('a pipeline yields, and ends at maxTimeMS, wherever its work lies', async (t) => {
  const rows = await collectionOf(t, numbered(3000));
  const never = { $match: { $expr: { $lt: ['$i', 0] } } };
  const pipelines = {
    $match: [...ENDLESS, never],
    $group: [...ENDLESS, { $group: { _id: '$i', n: { $sum: 1 } } }],
    $sort: [...ENDLESS, { $sort: { i: 1 } }, { $limit: 1 }],
    $facet: [{ $facet: { all: [...ENDLESS, never] } }],
    $unionWith: [{ $unionWith: { coll: 'c', pipeline: [...ENDLESS, never] } }],
    $lookup: [{ $lookup: { from: 'c', pipeline: [...ENDLESS, never], as: 'j' } }],
    $graphLookup: [
      {
        $graphLookup: {
          from: 'c',
          startWith: { $range: [0, 3000] },
          connectFromField: '_id',
          connectToField: '_id',
          as: 'j',
        },
      },
      { $count: 'n' },
    ],
    $setWindowFields: [
      {
        $setWindowFields: {
          sortBy: { _id: 1 },
          output: { w: { $addToSet: '$_id', window: { documents: [0, 3000] } } },
        },
      },
      { $count: 'n' },
    ],
    $out: [...ENDLESS, never, { $out: 'copy' }],
  };
  for (const [name, pipeline] of Object.entries(pipelines)) {
    await yieldsAndTimesOut(() => rows.aggregate(pipeline, { maxTimeMS: 60 }).toArray(), name);
  }
});

test('a search yields, and ends at maxTimeMS', async (t) => {
  const notes = await collectionOf(
    t,
    numbered(3000).map((note) => ({ ...note, text: 'word' })),
  );
  await notes.createIndex({ text: 'text' });
  const filter = { $expr: { $lt: [{ $sum: { $range: ['$_id', 10000] } }, 0] } };
  await yieldsAndTimesOut(() => notes.search('wo', { prefix: true, filter, maxTimeMS: 60 }), 'search');
});

test('a stage that would hold over 100 MB fails with code 292, unless a limit or a projection spares it', async (t) => {
  const rows = await collectionOf(t, [{ _id: 0, text: 'x'.repeat(1 << 20) }]);
  const run = (...stages) => rows.aggregate([...times(120), ...stages]).toArray();
  for (const stage of [
    { $sort: { i: -1 } },
    { $group: { _id: '$i', text: { $first: '$text' } } },
    { $bucketAuto: { groupBy: '$i', buckets: 2, output: { text: { $first: '$text' } } } },
    { $setWindowFields: { output: { n: { $count: {} } } } },
  ]) {
    await assert.rejects(run(stage), { code: 292, message: /100 M/ }, Object.keys(stage)[0]);
  }
  assert.equal((await run({ $sort: { i: -1 } }, { $limit: 2 }))[0].i, 119);
  assert.equal((await run({ $sort: { i: -1 } }, { $project: { i: 1 } })).length, 120);
});

test('a $merge or $out that fails stores nothing', async (t) => {
  const rows = await collectionOf(t, [
    { _id: 0, n: 1 },
    { _id: 1, n: 0 },
  ]);
  for (const last of [{ $merge: 'c' }, { $out: 'c' }]) {
    await assert.rejects(rows.aggregate([{ $set: { n: { $divide: [6, '$n'] } } }, last]).toArray(), /\$divide/);
    assert.deepEqual(await rows.distinct('n'), [0, 1]);
  }
});

test('what MongoDB has and satcheldb lacks is refused by name', async (t) => {
  const db = freshDb(t);
  await db.collection('c').insertOne({});
  const stage = (one) => ({ aggregate: 'c', pipeline: [one], cursor: {} });
  const expression = (e) => stage({ $set: { e } });
  const index = (key) => ({ createIndexes: 'c', indexes: [{ name: 'i', key }] });
  for (const [command, message] of [
    [{ find: 'c', filter: { $where: 'true' } }, /\$where.*use \$expr/],
    [expression({ $function: {} }), /\$function.*\$map/],
    [stage({ $group: { _id: 1, a: { $accumulator: {} } } }), /\$accumulator/],
    [expression('$$CLUSTER_TIME'), /CLUSTER_TIME/],
    [expression({ $toHashedIndexKey: 1 }), /\$toHashedIndexKey/],
    [stage({ $search: {} }), /\$search.*search\(\)/],
    [stage({ $densify: {} }), /\$densify/],
    [{ find: 'c', filter: { a: { $regex: 'a(*SKIP)b' } } }, /verb/],
    ...['min', 'max', 'returnKey', 'showRecordId'].map((name) => [{ find: 'c', [name]: {} }, RegExp(`'${name}'`)]),
    ...['autoIndexId', 'timeseries', 'expireAfterSeconds'].map((name) => [
      { create: 'd', [name]: false },
      RegExp(`'${name}' is not supported: .`),
    ]),
    [index({ '$**': 1 }), /wildcard/],
    [{ mapReduce: 'c' }, /'mapReduce'.*use aggregate/],
    [{ createUser: 'u' }, /'createUser'.*no users/],
    [{ shardCollection: 'c' }, /'shardCollection'.*not a cluster/],
    [{ insert: 'c', documents: [{}], writeConcern: { w: 2 } }, /w: 2/],
  ]) {
    await assert.rejects(db.command(command), message);
  }
});

test('a validator too deep to be listed is refused, and leaves nothing', async (t) => {
  const db = freshDb(t);
  const validator = (levels) => ({ a: numbered(levels).reduce((inner) => ({ inner }), 1) });
  await assert.rejects(db.createCollection('deep', { validator: validator(196) }), { code: 15, message: /'deep'/ });
  await db.createCollection('fine', { validator: validator(90) });
  await assert.rejects(db.command({ collMod: 'fine', validator: validator(196) }), { code: 15 });
  const listed = await db.listCollections().toArray();
  assert.deepEqual(
    listed.map(({ options }) => options.validator),
    [validator(90)],
  );
});

test('views and nested pipelines that would exhaust the stack are refused', async (t) => {
  const db = freshDb(t);
  await db.collection('0').insertOne({ _id: 1 });
  const long = Array(650).fill({ $unwind: '$_id' });
  for (let i = 1; i <= 20; i++) await db.createCollection(`${i}`, { viewOn: `${i - 1}`, pipeline: i > 16 ? long : [] });
  assert.deepEqual(await db.collection('16').find().toArray(), [{ _id: 1 }]);
  const nested = (depth) =>
    depth === 0 ? long : [{ $unionWith: { coll: '0', pipeline: nested(depth - 1) } }, ...long];
  assert.equal((await db.collection('0').aggregate(nested(1)).toArray()).length, 2);
  for (const cursor of [db.collection('20').find(), db.collection('0').aggregate(nested(19))])
    await assert.rejects(cursor.toArray(), /nested too deeply/);
});

test('an index far larger than the cache is built whole, and still sees a duplicate', async (t) => {
  const db = freshDb(t, { cacheBytes: 1 << 20 });
  const c = db.collection('c');
  const keyOf = (n) => `${(n * 7919) % 40_000}`.padStart(5, '0').padEnd(1000, 'x');
  await c.insertMany(Array.from({ length: 40_001 }, (_, _id) => ({ _id, key: keyOf(_id) })));
  await assert.rejects(c.createIndex({ key: 1 }, { unique: true }), { code: 11000, keyValue: { key: keyOf(0) } });
  await c.deleteOne({ _id: 0 });
  await c.createIndex({ key: 1 }, { unique: true });
  const { valid, keysPerIndex } = await db.command({ validate: 'c' });
  assert.deepEqual([valid, keysPerIndex.key_1], [true, 40_000]);
  assert.equal((await c.findOne({}, { sort: { key: 1 } }))._id, 40_000);
});
