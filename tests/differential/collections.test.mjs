// Views and clustered collections, command by command against a live mongod.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { serialize } from 'bson';
import { needsMongod } from '../support/mongod.mjs';
import { describe as show } from './record.mjs';
import { allAgree } from './script.mjs';
import { Tester } from './tester.mjs';

const aggregate = (name, ...pipeline) => ({ aggregate: name, pipeline, cursor: {} });
const view = (name, viewOn, ...pipeline) => ({ create: name, viewOn, pipeline });
const join = (from) => ({ $lookup: { from, localField: 'a', foreignField: 'double', as: 'j' } });
const CASELESS = { locale: 'en', strength: 2 };
const DOCUMENTS = [4, 1, 3, 2, 0].map((a) => ({ _id: a, a, s: 'aAbBa'[a], l: [a, 9] }));

describe('as on a live mongod', needsMongod, () => {
  let tester;
  before(async () => {
    tester = await Tester.start();
  });
  after(() => tester?.stop());

  async function assertAgree(commands) {
    for (const command of [{ dropDatabase: 1 }, { insert: 'c', documents: DOCUMENTS }, ...commands]) {
      const [expected, actual] = await tester.both([serialize(command)]);
      const example = { command, ordered: !command.distinct };
      assert.ok(allAgree(expected, actual, example), show({ world: {}, example, expected, actual }));
    }
  }

  test('a view is read in every way', () =>
    assertAgree([
      view('v', 'c', { $match: { a: { $gt: 0 } } }, { $set: { double: { $multiply: ['$a', 2] } } }),
      view('w', 'v', { $sort: { a: -1 } }, { $limit: 3 }),
      view('none', 'missing'),
      ...['v', 'w', 'none'].flatMap((name) => [
        { find: name, filter: { double: { $lt: 8 } }, sort: { s: 1 }, skip: 1, limit: 2, projection: { s: 1 } },
        { find: name, filter: { _id: 0 }, limit: 1, singleBatch: true },
        { find: name, filter: { _id: 3 }, limit: 1, singleBatch: true },
        { find: name, filter: { $expr: { $eq: ['$a', '$$x'] } }, let: { x: 2 } },
        { count: name },
        { count: name, query: { a: { $lt: 4 } }, skip: 1 },
        { distinct: name, key: 'l' },
        aggregate(name, { $count: 'n' }),
        aggregate(name, { $match: { a: { $lt: 4 } } }, { $group: { _id: null, sum: { $sum: '$double' } } }),
        aggregate('c', join(name)),
        aggregate('c', { $limit: 1 }, { $unionWith: name }),
        aggregate('c', {
          $graphLookup: { from: name, startWith: '$a', connectFromField: 's', connectToField: 'double', as: 'j' },
        }),
      ]),
      { find: 'v', sort: { $natural: -1 } },
      { find: 'v', hint: { _id: 1 } },
      { find: 'v', tailable: true },
      { find: 'v', filter: { $text: { $search: 'a' } } },
      { find: 'v', filter: { l: { $near: { $geometry: { type: 'Point', coordinates: [0, 0] } } } } },
      { find: 'v', filter: { l: 9 }, projection: { 'l.$': 1 } },
      aggregate('v', { $indexStats: {} }),
      aggregate('v', { $geoNear: { near: [0, 0], distanceField: 'd' } }),
    ]));

  test('a view keeps to its own collation', () =>
    assertAgree([
      { ...view('v', 'c'), collation: CASELESS },
      view('plain', 'c'),
      view('on', 'v'),
      { find: 'v', filter: { s: 'a' } },
      { find: 'v', collation: { locale: 'simple' } },
      { find: 'plain', collation: CASELESS },
      aggregate('c', join('v')),
      { ...aggregate('c', { $unionWith: 'v' }), collation: CASELESS },
    ]));

  test('a view is defined, changed and dropped, but not written', () =>
    assertAgree([
      ...[view('v', 'c'), view('v', 'c'), view('v', 'other'), { create: 'v' }, view('c', 'v'), view('w', 'v')],
      ...[{ create: 'x', pipeline: [] }, view('x', ''), view('x', 'x'), view('x', 'c', { $unknown: 1 })],
      view('x', 'c', { $out: 'y' }),
      view('x', 'c', { $facet: { f: [{ $unionWith: { coll: 'c', pipeline: [join('x')] } }] } }),
      { listCollections: 1, filter: { name: 'v' } },
      { insert: 'v', documents: [{}] },
      { update: 'v', updates: [{ q: {}, u: {} }] },
      { delete: 'v', deletes: [{ q: {}, limit: 0 }] },
      { findAndModify: 'v', remove: true },
      { createIndexes: 'v', indexes: [{ key: { a: 1 }, name: 'a' }] },
      ...['listIndexes', 'collStats', 'validate', 'compact'].map((name) => ({ [name]: 'v' })),
      ...[aggregate('c', { $out: 'v' }), aggregate('c', { $merge: 'v' }), aggregate('v', { $out: 'copy' })],
      { find: 'copy' },
      ...[{ pipeline: [{ $limit: 1 }] }, { viewOn: 'w' }, { validator: {} }].map((to) => ({ collMod: 'v', ...to })),
      { collMod: 'c', viewOn: 'v', pipeline: [] },
      ...[{ find: 'w' }, { drop: 'v' }, { find: 'w' }, { count: 'c' }],
    ]));

  test('a clustered collection is in the order of _id', () => {
    const clustered = (more) => ({ create: 'k', clusteredIndex: { key: { _id: 1 }, unique: true, ...more } });
    return assertAgree([
      ...[{ key: { a: 1 } }, { unique: false }, { v: 1 }].map(clustered),
      { ...clustered(), capped: true, size: 100 },
      clustered({ name: 'mine' }),
      {
        createIndexes: 'c',
        indexes: [{ key: { _id: 1 }, name: 'k', clustered: true, unique: true, collation: CASELESS }],
      },
      { listIndexes: 'k' },
      { insert: 'k', documents: [...DOCUMENTS, DOCUMENTS[0]] },
      ...[{}, { sort: { $natural: -1 } }, { hint: 'mine' }, { hint: '_id_' }, { skip: 2 }].map((how) => ({
        find: 'k',
        ...how,
      })),
      { find: 'k', filter: { s: 'a' } },
      { delete: 'k', deletes: [{ q: {}, limit: 1 }] },
      aggregate('k', { $limit: 2 }),
      { createIndexes: 'k', indexes: [{ key: { _id: 1 }, name: '_id_' }] },
      { dropIndexes: 'k', index: 'mine' },
      ...[aggregate('c', { $out: 'k' }), { listIndexes: 'k' }, { find: 'k' }],
    ]);
  });
});
