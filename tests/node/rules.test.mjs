// What a collection enforces: validators, uniqueness, expiry and caps.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { collectionOf, freshDb, numbered } from './support.mjs';

const ids = (collection) =>
  collection
    .find()
    .map(({ _id }) => _id)
    .toArray();

test('a validation error names each field and the rule that it breaks', async (t) => {
  const qty = { bsonType: 'int', minimum: 1, description: 'at least one' };
  const $jsonSchema = { required: ['email'], properties: { items: { items: { properties: { qty } } } } };
  const orders = await freshDb(t).createCollection('orders', { validator: { $jsonSchema, total: { $gte: 0 } } });
  const error = await orders.insertOne({ _id: 1, total: -2, items: [{ qty: 1 }, { qty: 0 }] }).catch((error) => error);
  assert.equal(error.code, 121);
  assert.match(
    error.message,
    /'email' is missing.*'items.1.qty' is the int 0.*minimum: 1.*at least one.*'total'.*\$gte/,
  );
  assert.deepEqual(error.errInfo, {
    failingDocumentId: 1,
    details: {
      rulesNotSatisfied: [
        { path: 'email', specifiedAs: { required: ['email'] } },
        { path: 'items.1.qty', specifiedAs: { minimum: 1 }, description: 'at least one', consideredValue: 0 },
        { path: 'total', specifiedAs: { total: { $gte: 0 } }, consideredValue: -2 },
      ],
    },
  });
  assert.deepEqual(await ids(orders), []);
});

test('validation covers updates and $merge, and can be moderate or bypassed', async (t) => {
  const db = freshDb(t);
  const stock = await db.createCollection('stock', { validator: { n: { $gte: 0 } } });
  await stock.insertMany(
    [
      { _id: 0, n: 0 },
      { _id: 1, n: -5 },
    ],
    { bypassDocumentValidation: true },
  );
  const take = (_id) => stock.updateOne({ _id }, { $inc: { n: -1 } });
  await assert.rejects(take(1), { code: 121 });
  await assert.rejects(db.aggregate([{ $documents: [{ n: -1 }] }, { $merge: 'stock' }]).toArray(), { code: 121 });
  await db.command({ collMod: 'stock', validationLevel: 'moderate' });
  await take(1);
  await assert.rejects(take(0), { code: 121 });
});

test('an index cannot become unique until the documents that it lists are gone', async (t) => {
  const db = freshDb(t);
  const users = db.collection('users');
  await users.insertMany([...'abacba'].map((name, _id) => ({ _id, name })));
  await users.createIndex({ name: 1 });
  const change = (index) => db.command({ collMod: 'users', index: { name: 'name_1', ...index } });
  await change({ prepareUnique: true });
  await assert.rejects(change({ unique: true }), { code: 359, violations: [{ ids: [0, 2, 5] }, { ids: [1, 4] }] });
  await users.deleteMany({ _id: { $in: [2, 4, 5] } });
  await change({ unique: true });
  await assert.rejects(users.insertOne({ name: 'c' }), { code: 11000 });
});

test('an expired document is gone from every kind of read, and blocks no key', async (t) => {
  const [past, future] = [new Date(Date.now() - 1e6), new Date(Date.now() + 1e9)];
  const tokens = await collectionOf(t);
  await tokens.createIndex({ at: 1 }, { expireAfterSeconds: 60, partialFilterExpression: { kind: 'short' } });
  await tokens.createIndex({ kind: 'text' });
  const times = [past, [future, past], future, past.getTime(), null];
  await tokens.insertMany([
    ...times.map((at, _id) => ({ _id, at, kind: 'short' })),
    { _id: 5, at: past, kind: 'long' },
  ]);
  assert.deepEqual(await ids(tokens), [2, 3, 4, 5]);
  assert.deepEqual(await tokens.distinct('_id'), [2, 3, 4, 5]);
  assert.equal(await tokens.countDocuments(), 4);
  assert.equal((await tokens.search('short')).length, 3);
  const joined = await tokens.aggregate([{ $lookup: { from: 'c', pipeline: [], as: 'all' } }]).next();
  assert.equal(joined.all.length, 4);
  await tokens.insertOne({ _id: 0 });
});

test('a document expires when its time comes, and collMod moves that time', async (t) => {
  const db = freshDb(t);
  const tokens = db.collection('tokens');
  await tokens.createIndex({ at: 1 }, { expireAfterSeconds: 3600 });
  await tokens.insertMany([
    { _id: 0, at: new Date(Date.now() - 3600_000 + 100) },
    { _id: 1, at: new Date(Date.now() - 5000) },
  ]);
  while (await tokens.findOne({ _id: 0 })) await sleep(20);
  assert.deepEqual(await ids(tokens), [1]);
  await db.command({ collMod: 'tokens', index: { name: 'at_1', expireAfterSeconds: 1 } });
  assert.deepEqual(await ids(tokens), []);
});

test('a capped collection keeps its newest documents, by count and by size, in its indexes too', async (t) => {
  const db = freshDb(t);
  const log = await db.createCollection('log', { capped: true, size: 4096, max: 5 });
  await log.createIndex({ text: 1 });
  await log.insertMany(numbered(20).reverse());
  assert.deepEqual(await ids(log), [4, 3, 2, 1, 0]);
  assert.equal((await log.findOne({}, { sort: { $natural: -1 } }))._id, 0);
  await log.insertMany([20, 21, 22].map((_id) => ({ _id, text: 'x'.repeat(1500) })));
  assert.deepEqual(await ids(log), [21, 22]);
  assert.equal(await log.countDocuments({ text: null }), 0);
  assert.ok((await db.command({ validate: 'log' })).valid);
});
