// search(), places and collation, as an app uses them. `$text` is compared with mongod in tests/differential.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { collectionOf } from './support.mjs';

const ids = (documents) => documents.map(({ _id }) => _id);

async function searchable(t, titles) {
  const notes = await collectionOf(
    t,
    titles.map((title, _id) => ({ _id, title })),
  );
  await notes.createIndex({ title: 'text', body: 'text' }, { weights: { title: 5 } });
  return Object.assign(async (text, options) => ids(await notes.search(text, options)), { notes });
}

test('search needs every word, and with prefix the last may be unfinished', async (t) => {
  const search = await searchable(t, ['fire extinguisher', 'fire door', 'the firefly', 'extinct']);
  assert.deepEqual((await search('fire')).sort(), [0, 1]);
  assert.deepEqual(await search('fire exting'), []);
  assert.deepEqual(await search('fire exting', { prefix: true }), [0]);
  assert.deepEqual(await search('fir door', { prefix: true }), []);
  assert.deepEqual(await search('the'), [2]);
  assert.equal((await search('fire', { prefix: true })).at(-1), 2, 'a whole word ranks above a longer one');
  for (const nothing of ['', '  ', '"-(*', '😀']) assert.deepEqual(await search(nothing, { prefix: true }), []);
});

test('every keystroke of a title finds it', async (t) => {
  const titles = [
    'Running shoes, size 42',
    'L’été à Montréal',
    '三号楼灭火器过期',
    'iPhone15の充電器',
    '서울 지하철 노선도',
    "don't panic",
  ];
  const search = await searchable(t, titles);
  for (const [id, title] of titles.entries()) {
    for (let length = 1; length <= title.length; length++) {
      assert.ok((await search(title.slice(0, length), { prefix: true })).includes(id), title.slice(0, length));
    }
  }
});

test('search folds case, accents and width', async (t) => {
  const search = await searchable(t, ['Crème Brûlée', 'STRASSE', 'Łódź', 'Ελλάδα', 'ЁЛКА', 'ＡＢＣ１２', 'Søren']);
  const typed = ['creme bru\u0302le\u0301e', 'straße', 'lodz', 'ΕΛΛΑΔΑ', 'елка', 'abc12', 'soren'];
  for (const [id, text] of typed.entries()) assert.deepEqual(await search(text), [id], text);
});

test('search finds words inside text without spaces', async (t) => {
  const search = await searchable(t, [
    '三号楼灭火器过期',
    '火车站',
    '東京タワーの夜景',
    '소화기를 점검하세요',
    'ถังดับเพลิง',
  ]);
  const expected = {
    灭火器: [0],
    '灭火 过期': [0],
    火: [0, 1],
    期: [0],
    灭器: [],
    タワー: [2],
    소화기: [3],
    เพลิง: [4],
  };
  for (const [text, found] of Object.entries(expected)) assert.deepEqual((await search(text)).sort(), found, text);
});

test('search ranks by weight, takes a filter, a projection and a limit, and follows writes', async (t) => {
  const search = await searchable(t, ['plain', 'tea']);
  await search.notes.updateOne({ _id: 0 }, { $set: { body: 'tea', open: true } });
  assert.deepEqual(await search('tea'), [1, 0]);
  assert.deepEqual(await search('tea', { limit: 1 }), [1]);
  assert.deepEqual(await search('tea', { limit: 1, filter: { open: true } }), [0]);
  const [best, second] = await search.notes.search('tea', { projection: { _id: 0, score: { $meta: 'textScore' } } });
  assert.ok(best.score > second.score);
  await search.notes.deleteOne({ _id: 1 });
  assert.deepEqual(await search('tea'), [0]);
});

test('search says when there is no text index, and an unknown language is refused', async (t) => {
  const notes = await collectionOf(t, [{ title: 'a' }]);
  await assert.rejects(notes.search('a'), { code: 27, message: /createIndex/ });
  await assert.rejects(
    notes.createIndex({ title: 'text' }, { default_language: 'french' }),
    /'french' is not supported/,
  );
});

const point = (...coordinates) => ({ type: 'Point', coordinates });

test('$near and $geoNear give the nearest first, across the date line, and stop at a limit', async (t) => {
  const far = Array.from({ length: 500 }, (_, i) => ({ _id: 10 + i, at: point(i / 10, 40) }));
  const places = await collectionOf(t, [
    { _id: 0, at: point(179, 0) },
    { _id: 1, at: point(-179.9, 0) },
    { _id: 2 },
    ...far,
  ]);
  const $geoNear = { near: point(179.9, 0), distanceField: 'km', distanceMultiplier: 0.001 };
  await assert.rejects(places.aggregate([{ $geoNear }]).toArray(), /2dsphere/);
  await places.createIndex({ at: '2dsphere' });
  assert.deepEqual(
    ids(await places.find({ at: { $near: { $geometry: $geoNear.near, $maxDistance: 2e5 } } }).toArray()),
    [1, 0],
  );
  const nearest = places.aggregate([{ $geoNear }, { $limit: 2 }]);
  const { executionStats } = await nearest.clone().explain('executionStats');
  assert.deepEqual(
    (await nearest.toArray()).map(({ km }) => Math.round(km)),
    [22, 100],
  );
  assert.equal(executionStats.totalDocsExamined, 2);
  await assert.rejects(places.insertOne({ at: point(40, 120) }), /longitude comes first/);
  await assert.rejects(places.createIndex({ at: '2d' }), /use 2dsphere/);
});

test('a $lookup on a field without an index can search its matches with $text', async (t) => {
  const { notes } = await searchable(t, ['fire door', 'water', 'fire escape']);
  await notes.updateMany({}, [{ $set: { floor: '$_id' } }]);
  const pipeline = [{ $match: { $text: { $search: 'fire' } } }];
  const joined = notes.aggregate([
    { $lookup: { from: 'c', localField: '_id', foreignField: 'floor', pipeline, as: 'fires' } },
  ]);
  assert.deepEqual(await joined.map(({ fires }) => ids(fires)).toArray(), [[0], [], [2]]);
});

test('$geoNear takes its point from a $lookup, and needs a key among several indexes', async (t) => {
  const places = await collectionOf(
    t,
    [0, 1, 5].map((_id) => ({ _id, at: point(_id, 0) })),
  );
  await places.createIndex({ at: '2dsphere' });
  const neighbour = (options) => {
    const pipeline = [{ $geoNear: { near: '$$here', ...options } }, { $skip: 1 }, { $limit: 1 }];
    const joined = places.aggregate([{ $lookup: { from: 'c', let: { here: '$at' }, pipeline, as: 'next' } }]);
    return joined.map(({ next }) => next[0]._id).toArray();
  };
  assert.deepEqual(await neighbour(), [1, 0, 1]);
  await places.createIndex({ entrance: '2dsphere' });
  await assert.rejects(neighbour(), /needs a 'key'/);
  assert.deepEqual(await neighbour({ key: 'at' }), [1, 0, 1]);
});

test('a collation orders, matches and keeps unique, and one that cannot be honoured is refused', async (t) => {
  const files = await collectionOf(
    t,
    ['f10', 'É', 'F2', 'e1'].map((_id) => ({ _id, name: _id })),
  );
  const collation = { locale: 'en', strength: 1, numericOrdering: true };
  await files.createIndex({ name: 1 }, { collation, unique: true });
  assert.deepEqual(ids(await files.find({}, { collation }).sort('name').toArray()), ['É', 'e1', 'F2', 'f10']);
  await assert.rejects(files.insertOne({ name: 'e' }), { code: 11000 });
  for (const [refused, message] of [
    [{ locale: 'sv' }, /'sv' is not supported; these are: .*en/],
    [{ locale: 'de@collation=phonebook' }, /not supported/],
    [{ locale: 'en', strength: 4 }, /use 1, 2 or 3/],
    [{ locale: 'fr', backwards: true }, /'backwards' is not supported/],
  ]) {
    await assert.rejects(files.findOne({}, { collation: refused }), message);
    await assert.rejects(files.createIndex({ other: 1 }, { collation: refused }), message);
  }
});
