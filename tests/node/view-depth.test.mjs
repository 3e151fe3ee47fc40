// Views that read views. As on mongod, a chain may have 20. mongod cannot always read the last of them, but we can.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshDb } from './support.mjs';

const TOO_DEEP = { code: 165, codeName: 'ViewDepthLimitExceeded' };

/** Ways for a view to read the one below it. */
const LINKS = {
  source: (below) => ({ viewOn: below, pipeline: [] }),
  union: (below) => ({ viewOn: 'none', pipeline: [{ $unionWith: below }] }),
  join: (below) => ({ viewOn: 'v0', pipeline: [{ $lookup: { from: below, pipeline: [{ $count: 'n' }], as: 'j' } }] }),
  branches: (below) => ({ viewOn: below, pipeline: [{ $unionWith: below }] }),
};

/** The collection `v0`, and on it the views `v1` to `v20`. */
async function chain(t, link) {
  const db = freshDb(t);
  await db.collection('v0').insertOne({ _id: 1 });
  for (let level = 1; level <= 20; level++) await db.createCollection(`v${level}`, link(`v${level - 1}`));
  return db;
}

for (const [name, link] of Object.entries(LINKS)) {
  test(`a chain of views by ${name} can be read at 20, and cannot grow at either end`, async (t) => {
    const db = await chain(t, link);
    assert.equal((await db.collection('v20').findOne())._id, 1);
    await assert.rejects(db.createCollection('v21', link('v20')), TOO_DEEP);
    await db.createCollection('spare', LINKS.source('v0'));
    await assert.rejects(db.command({ collMod: 'spare', ...link('v20') }), TOO_DEEP);
    await assert.rejects(db.command({ collMod: 'v1', ...link('spare') }), TOO_DEEP);
    await assert.rejects(db.command({ collMod: 'v1', ...link('v20') }), { code: 5 });
    await db.collection('v0').drop();
    await assert.rejects(db.createCollection('v0', LINKS.source('other')), TOO_DEEP);
  });
}

test('views that branch give every row, and maxTimeMS stops them', async (t) => {
  const db = await chain(t, LINKS.branches);
  assert.equal(await db.collection('v10').countDocuments(), 1024);
  await assert.rejects(db.collection('v20').countDocuments({}, { maxTimeMS: 20 }), { code: 50 });
});

test('a view needs the collation of the views that read it', async (t) => {
  const db = freshDb(t);
  await db.createCollection('above', { viewOn: 'below', pipeline: [], collation: { locale: 'en' } });
  await assert.rejects(db.createCollection('below', { viewOn: 'c', pipeline: [] }), { code: 167 });
});
