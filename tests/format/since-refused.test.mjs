// What the first release stored, but a later one would refuse to create, must not lock a database.
//
// since-refused.jsonl holds the records of a file database that 2d4bd71 made: the collection `v0`, views `v1` to `v30`
// that each read the one below twice, and the collection `guarded`, whose validator names the time zone `PST`.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ClassicLevel } from 'classic-level';
import { open } from 'satcheldb';
import { scratchFolder } from '../node/support.mjs';

async function withSample(t, use) {
  const path = scratchFolder(t);
  const level = new ClassicLevel(join(path, 'records'), { keyEncoding: 'hex', valueEncoding: 'base64' });
  const lines = readFileSync(new URL('since-refused.jsonl', import.meta.url), 'utf8').trim();
  await level.batch(lines.split('\n').map((line) => ({ type: 'put', ...JSON.parse(line) })));
  await level.close();
  const db = open('old', { storage: 'file', path });
  await use(db).finally(() => db.close());
}

test('a view that is too deep is refused when read, and can be listed, mended and dropped', (t) =>
  withSample(t, async (db) => {
    const views = () => db.listCollections({ type: 'view' }).toArray();
    assert.equal((await views()).length, 30);
    assert.equal(await db.collection('v3').countDocuments(), 8);
    await assert.rejects(db.collection('v30').countDocuments(), { code: 165 });
    await assert.rejects(
      db
        .collection('v0')
        .aggregate([{ $unionWith: 'v21' }])
        .toArray(),
      { code: 165 },
    );
    await db.createCollection('beside', { viewOn: 'v3', pipeline: [] });
    await db.command({ collMod: 'v28', viewOn: 'v0', pipeline: [] });
    assert.equal(await db.collection('v30').countDocuments(), 4);
    for (const { name } of await views()) await db.collection(name).drop();
    assert.deepEqual(await views(), []);
  }));

test('a validator with a zone that is now refused stops only writes, until it is replaced', (t) =>
  withSample(t, async (db) => {
    const guarded = db.collection('guarded');
    assert.deepEqual(await guarded.find().toArray(), [{ _id: 1, at: new Date('2021-01-01') }]);
    await assert.rejects(guarded.insertOne({ at: new Date() }), /PST/);
    await db.command({ collMod: 'guarded', validator: { at: { $type: 'date' } } });
    await guarded.insertOne({ at: new Date() });
    assert.equal(await guarded.countDocuments(), 2);
  }));
