import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { runInNewContext } from 'node:vm';
import { reactive } from '@vue/reactivity';
import * as bson from 'bson';
import { collectionOf, randomFrom } from './support.mjs';

const NUMBERS = [0, -0, 1, -1, 0.5, 2 ** 31 - 1, 2 ** 31, -(2 ** 31), -(2 ** 31) - 1, 2 ** 53, 1e308, Number.NaN];
const LONGS = [0n, -1n, 2n ** 32n, 2n ** 53n, 2n ** 53n + 1n, -(2n ** 53n), -(2n ** 53n) - 1n, 2n ** 63n - 1n];
const LETTERS = ['a', 'b', 'Z', ' ', '7', 'é', '灭', '😀', '\ufeff', '\0'];

function randomDocument(random, depth = 0) {
  const pick = (list) => list[random(list.length)];
  const some = (count, make) => Array.from({ length: count }, make);
  const text = () => {
    const letters = LETTERS.slice(0, pick([2, 5, 10]));
    return some(random(pick([4, 14, 70, 300])), () => pick(letters)).join('');
  };
  const bytes = (count) => Uint8Array.from(some(count, () => random(256)));
  const scalars = [
    text,
    text,
    () => pick(NUMBERS),
    () => random(1e9) / pick([1, -1, 7]),
    () => pick([true, false, null, undefined]),
    () => pick(LONGS),
    () => bson.Long.fromBigInt(pick(LONGS)),
    () => new Date(pick([1, -1]) * random(2e9) * random(1e6)),
    () => new bson.ObjectId(bytes(12)),
    () => bytes(random(40)),
    () => new bson.Binary(bytes(random(40)), pick([0, 2, 128])),
    () => new bson.UUID(bytes(16)),
    () => new bson.Double(random(9)),
    () => new bson.Int32(random(9)),
    () => new bson.Decimal128(`${random(1e9)}E${random(40) - 20}`),
    () => new bson.Timestamp({ t: random(2 ** 32), i: random(2 ** 32) }),
    () => pick([/^a.c$/im, /灭/, new bson.BSONRegExp('x+', 'mi')]),
    () => pick([new bson.MinKey(), new bson.MaxKey(), new bson.BSONSymbol('s')]),
    () => new bson.Code(text(), pick([null, { x: 1 }])),
    () => new bson.DBRef('people', new bson.ObjectId(bytes(12)), pick([undefined, 'db']), { note: 1 }),
  ];
  const value = (level) => {
    const shape = level < 4 ? random(10) : 9;
    if (shape === 0) return some(random(14), () => value(level + 1));
    return shape === 1 ? randomDocument(random, level + 1) : pick(scalars)();
  };
  return Object.fromEntries(some(random(8), () => [`k${text().replaceAll('\0', '')}`, value(depth)]));
}

test('random documents are encoded and decoded as npm bson does', async (t) => {
  const random = randomFrom(1);
  const documents = Array.from({ length: 1500 }, (_, _id) => ({ _id, ...randomDocument(random) }));
  for (const ignoreUndefined of [false, true]) {
    const collection = await collectionOf(t, documents, { ignoreUndefined });
    const expected = documents.map((document) => new Uint8Array(bson.serialize(document, { ignoreUndefined })));
    assert.deepEqual(await collection.find({}, { raw: true }).toArray(), expected);
    for (const options of [
      {},
      { promoteValues: false, bsonRegExp: true },
      { promoteLongs: false, promoteBuffers: true },
      { useBigInt64: true },
    ]) {
      const found = await collection.find({}, options).toArray();
      for (const [i, bytes] of expected.entries()) {
        assert.deepEqual(comparable(found[i]), comparable(bson.deserialize(bytes, options)));
      }
    }
  }
});

/** The same value with Node's Buffers as plain arrays of bytes, and with each class named. */
function comparable(value) {
  if (value instanceof Uint8Array) return new Uint8Array(value);
  if (typeof value !== 'object' || value === null || value instanceof Date || value instanceof RegExp) return value;
  return [value.constructor.name, Object.entries(value).map(([name, inner]) => [name, comparable(inner)])];
}

test('more field names than the decoder caches come back right', async (t) => {
  const wide = (_id) => ({ _id, ...Object.fromEntries(Array.from({ length: 9000 }, (_, i) => [`f${i * _id}`, i])) });
  const documents = [wide(1), wide(3), { _id: 4, '': 1, ['n'.repeat(500)]: { '': 2 } }];
  assert.deepEqual(await (await collectionOf(t, documents)).find().toArray(), documents);
});

test('a value that cannot be kept is refused with its path, and nothing is stored', async (t) => {
  const collection = await collectionOf(t);
  const refused = [
    [new Blob(['a']), /Blob.*GridFS/],
    [new Set(), /Set/],
    [Promise.resolve(), /Promise.*await/],
    [new Date(Number.NaN), /invalid Date/],
    [() => 1, /function/],
    [Symbol('s'), /symbol/],
    [2n ** 63n, /64 bits/],
    [new Float32Array(1), /Float32Array/],
    [new ArrayBuffer(1), /ArrayBuffer/],
    [new Error('e'), /Error/],
    [new Map([[1, 2]]), /key that is not a string/],
    [/a/y, /flag/],
  ];
  for (const [value, reason] of refused) {
    const write = collection.insertMany([{ fine: 1 }, { a: [0, { b: value }] }]);
    await assert.rejects(write, { name: 'BSONError', message: /^'documents\.1\.a\.1\.b' / });
    await assert.rejects(write, reason);
  }
  await assert.rejects(collection.insertOne({ 'a\0b': 1 }), /null character/);
  for (const notDocument of [null, 1, [], new Date(), new bson.ObjectId()]) {
    await assert.rejects(collection.insertOne(notDocument), /must be an object/);
  }
  assert.equal(await collection.countDocuments(), 0);
});

test('cycles, great depth and great size are refused', async (t) => {
  const collection = await collectionOf(t);
  const cycle = { list: [] };
  cycle.list.push({ back: cycle });
  await assert.rejects(collection.insertOne({ cycle }), /'documents.0.cycle.list.0.back' is circular/);

  const nested = (levels, wrap) => Array.from({ length: levels }).reduce(wrap, 1);
  await collection.insertOne(nested(100, (a) => ({ a })));
  await assert.rejects(collection.insertOne(nested(102, (a) => ({ a }))), { code: 15 });
  await assert.rejects(collection.insertOne(nested(1e5, (a) => ({ a }))), { code: 15 });

  await assert.rejects(collection.insertOne({ text: 'x'.repeat(17e6) }), { code: 10334 });
  await assert.rejects(collection.insertOne({ text: 'x'.repeat(2e8) }), { code: 10334 });
  await assert.rejects(collection.insertOne({ holes: new Array(2 ** 32 - 1) }), { code: 10334 });
  await assert.rejects(collection.insertOne(nested(60, (a) => ({ a, b: a }))), { code: 10334 });
  assert.equal(await collection.countDocuments(), 1);
});

test('undefined in a filter is an error, even under ignoreUndefined', async (t) => {
  const c = await collectionOf(t, [{ _id: 1, a: [1] }], { ignoreUndefined: true });
  const filter = { $or: [{ owner: undefined }] };
  const set = { $set: { b: 1 } };
  const calls = [
    () => c.findOne(filter),
    () => c.find(filter).explain(),
    () => c.countDocuments(filter),
    () => c.distinct('a', filter),
    () => c.deleteMany(filter),
    () => c.updateMany(filter, set),
    () => c.updateMany({}, { $set: { 'a.$[owner]': 1 } }, { arrayFilters: [filter] }),
    () => c.findOneAndDelete(filter),
    () => c.bulkWrite([{ updateMany: { filter, update: set } }]),
    () => c.bulkWrite([{ deleteMany: { filter } }]),
    () => c.aggregate([{ $facet: { f: [{ $match: filter }] } }]).toArray(),
  ];
  for (const call of calls) await assert.rejects(call, /\$or\.0\.owner' is undefined in a filter/);
  await assert.rejects(c.updateOne({}, { $set: undefined }), /atomic operators/);
  await c.updateOne({}, { $set: { filter: { q: undefined } } }, { upsert: undefined });
  assert.deepEqual(await c.findOne(), { _id: 1, a: [1], filter: {} });
});

test('proxies, class instances, Maps, other frames and other copies of bson are plain data', async (t) => {
  const other = createRequire(import.meta.url)('bson');
  assert.notEqual(other.ObjectId, bson.ObjectId);
  const hex = '0123456789abcdef01234567';
  class Point {
    x = 1;
    get hidden() {
      return 2;
    }
  }
  const document = {
    _id: new other.ObjectId(hex),
    vue: reactive({ list: [{ id: new bson.ObjectId(hex) }], map: new Map([['k', 1]]) }),
    point: new Point(),
    bare: Object.assign(Object.create(null), { _bsontype: 'MinKey' }),
    money: { toBSON: () => 5 },
    framed: runInNewContext('({ at: new Date(5), list: [/a/gs] })'),
  };
  assert.deepEqual(await (await collectionOf(t, [reactive(document)])).findOne(), {
    _id: new bson.ObjectId(hex),
    vue: { list: [{ id: new bson.ObjectId(hex) }], map: { k: 1 } },
    point: { x: 1 },
    bare: { _bsontype: 'MinKey' },
    money: 5,
    framed: { at: new Date(5), list: [/a/s] },
  });
});

test('names such as __proto__ and _bsontype are only names', async (t) => {
  const json = '{"_id":1,"__proto__":{"admin":true},"a":{"_bsontype":"ObjectId","constructor":1,"toBSON":2}}';
  const found = await (await collectionOf(t, [JSON.parse(json)])).findOne();
  assert.equal(JSON.stringify(found), json);
  assert.equal(found.admin, undefined);
});

test('a pattern that JavaScript cannot express stays a BSONRegExp', async (t) => {
  const document = { _id: 1, flag: new bson.BSONRegExp('a b', 'x'), syntax: new bson.BSONRegExp('a++') };
  assert.deepEqual(await (await collectionOf(t, [document])).findOne(), document);
});

test('a getter may call the database while its document is being encoded', async (t) => {
  const collection = await collectionOf(t, [{ _id: 0 }]);
  let inner;
  await collection.insertOne({
    _id: 1,
    before: 'a',
    get during() {
      inner = collection.insertOne({ _id: 2, text: 'z'.repeat(99) });
      return 'b';
    },
  });
  await inner;
  assert.deepEqual(await collection.find({ _id: { $gt: 0 } }, { sort: '_id' }).toArray(), [
    { _id: 1, before: 'a', during: 'b' },
    { _id: 2, text: 'z'.repeat(99) },
  ]);
});

test('changing an argument or a result later changes nothing, even while the engine loads', async (t) => {
  const collection = await collectionOf(t);
  const document = { _id: 1, list: [1], bytes: Uint8Array.of(1) };
  const write = collection.insertOne(document);
  document.list.push(2);
  document.bytes[0] = 2;
  await write;
  const first = await collection.findOne({}, { promoteBuffers: true });
  first.bytes[0] = 3;
  const second = await collection.findOne({}, { promoteBuffers: true });
  assert.deepEqual(second, { _id: 1, list: [1], bytes: Uint8Array.of(1) });
  assert.equal(first.bytes[0], 3);
});
