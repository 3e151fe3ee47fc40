// The first release ran patterns on the host's engine. It accepted a few that are now refused, and answered others
// differently. `patterns.json` holds the records of a database that it stored with such patterns. Never record it again.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { ClassicLevel } from 'classic-level';
import { open } from 'satcheldb';
import { scratchFolder } from '../node/support.mjs';
import records from './patterns.json' with { type: 'json' };

/** The stored pattern is `^\P{Script=Kawi}`, and that script is newer than mongod's Unicode. */
const REFUSAL = /Kawi.*no property of Unicode 14/;

async function withStored(t, use) {
  const path = scratchFolder(t);
  const level = new ClassicLevel(join(path, 'records'), { keyEncoding: 'hex', valueEncoding: 'base64' });
  await level.batch(Object.entries(records).map(([key, value]) => ({ type: 'put', key, value })));
  await level.close();
  const db = open('patterns', { storage: 'file', path });
  await use(db).finally(() => db.close());
}

test('a collection opens although the pattern in its validator is refused', (t) =>
  withStored(t, async (db) => {
    // Each is named for the place of the pattern in its validator.
    for (const name of ['filter', 'schema', 'names', 'expression', 'constant']) {
      const collection = db.collection(name);
      assert.deepEqual(await collection.find().toArray(), [{ _id: 1, t: 'a' }]);
      await assert.rejects(collection.insertOne({ t: 'b' }), { code: 121, message: REFUSAL }, name);
      assert.equal((await collection.deleteOne({ _id: 1 })).deletedCount, 1);
      await db.command({ collMod: name, validator: { t: /^b/ } });
      await collection.insertOne({ t: 'b' });
    }
  }));

test('a view with a refused pattern says so, and can be redefined', (t) =>
  withStored(t, async (db) => {
    await assert.rejects(db.collection('view').findOne(), REFUSAL);
    await db.command({ collMod: 'view', viewOn: 'filter', pipeline: [{ $match: { t: /^a/ } }] });
    assert.deepEqual(await db.collection('view').find().toArray(), [{ _id: 1, t: 'a' }]);
  }));

// Both collections below hold `{ _id: n, k: n, t }` for the texts 'a', 'xy' and 'kept'. They have a unique index on `k`
// with the partial filter `{ t: { $in: ['kept', ...patterns] } }`.

test('a partial index with a refused pattern lets documents be read and deleted, and can be dropped', (t) =>
  withStored(t, async (db) => {
    const collection = db.collection('refused');
    await assert.rejects(collection.insertOne({ t: 'b' }), REFUSAL);
    assert.equal((await collection.deleteOne({ t: 'a' })).deletedCount, 1);
    assert.deepEqual(await collection.find({ t: 'kept' }).hint('k_1').toArray(), [{ _id: 3, k: 3, t: 'kept' }]);
    await collection.dropIndex('k_1');
    await collection.insertOne({ t: 'b' });
    assert.equal(await collection.countDocuments(), 3);
  }));

test('a partial index whose patterns now match other documents is mended as those are written', (t) =>
  withStored(t, async (db) => {
    // `/^[\p{Lu}]$/i` let 'a' in and no longer does. `/^(x|y)\g<1>$/` left 'xy' out and no longer does.
    const collection = db.collection('changed');
    await collection.deleteOne({ t: 'a' });
    await collection.insertOne({ _id: 4, k: 1, t: 'kept' });
    await collection.updateOne({ t: 'xy' }, { $set: { t: 'kept' } });
    assert.deepEqual(
      await collection
        .find({ t: 'kept' })
        .hint('k_1')
        .map(({ _id }) => _id)
        .toArray(),
      [4, 2, 3],
    );
    assert.equal((await db.command({ validate: 'changed' })).valid, true);
  }));
