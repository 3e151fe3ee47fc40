// Pipelines that an app might run over real data give the answers of a live mongod, in a browser, on IndexedDB.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { EJSON, serialize } from 'bson';
import { MongoClient } from 'mongodb';
import { root } from '../../scripts/setup.mjs';
import { agree, outcome } from '../differential/compare.mjs';
import { needsMongod, startMongod } from '../support/mongod.mjs';
import { browserFor, bundle } from './harness/index.mjs';

const folder = join(root, '../shared/datasets');
const skip = needsMongod.skip || (!existsSync(folder) && 'no ../shared/datasets');

const INDEXES = {
  countries: [{ cca3: 1 }],
  earthquakes: [{ 'properties.time': 1 }, { 'properties.place': 'text' }],
  zips: [{ state: 1, city: 1 }, { loc: '2dsphere' }],
};

const count = { $sum: 1 };
const [time, mag] = ['$properties.time', '$properties.mag'];

/** Each is a collection and its stages, which leave no order open. */
const PIPELINES = {
  'the city with the most zip codes in each state': [
    'zips',
    { $group: { _id: { state: '$state', city: '$city' }, zips: count } },
    {
      $group: {
        _id: '$_id.state',
        cities: count,
        largest: { $top: { sortBy: { zips: -1, '_id.city': 1 }, output: ['$_id.city', '$zips'] } },
      },
    },
    { $sort: { _id: 1 } },
  ],
  'cities within 25 km, by distance': [
    'zips',
    {
      $geoNear: {
        near: { type: 'Point', coordinates: [-87.63, 41.88] },
        maxDistance: 25000,
        distanceField: 'km',
        distanceMultiplier: 0.001,
      },
    },
    { $group: { _id: '$city', km: { $min: '$km' }, zips: count } },
    { $set: { km: { $round: ['$km', 3] } } },
    { $sort: { km: 1, _id: 1 } },
  ],
  'the nearest town to each Californian earthquake': [
    'earthquakes',
    { $match: { 'properties.place': /, CA$/, 'properties.mag': { $gte: 2 } } },
    {
      $lookup: {
        from: 'zips',
        let: { at: { $slice: ['$geometry.coordinates', 2] } },
        pipeline: [
          { $geoNear: { near: { type: 'Point', coordinates: '$$at' }, distanceField: 'metres' } },
          { $limit: 1 },
        ],
        as: 'town',
      },
    },
    { $project: { mag, metres: { $round: { $first: '$town.metres' } } } },
    { $sort: { _id: 1 } },
  ],
  'earthquakes by local day': [
    'earthquakes',
    { $match: { 'properties.time': { $gte: new Date('2018-02-01') }, 'properties.type': 'earthquake' } },
    {
      $group: {
        _id: { $dateTrunc: { date: time, unit: 'day', timezone: 'America/Los_Angeles' } },
        count,
        mean: { $avg: mag },
        spread: { $stdDevSamp: mag },
        worst: { $maxN: { input: { $toDouble: mag }, n: 3 } },
      },
    },
    {
      $set: { day: { $dateToString: { date: '$_id', format: '%d %b %Y, %H:%M %z', timezone: 'America/Los_Angeles' } } },
    },
    { $sort: { _id: 1 } },
  ],
  'the facets of a dashboard': [
    'earthquakes',
    {
      $facet: {
        magnitudes: [{ $bucket: { groupBy: mag, boundaries: [0, 1, 2.5, 4, 6], default: 'other' } }],
        depths: [{ $bucketAuto: { groupBy: { $toDouble: { $last: '$geometry.coordinates' } }, buckets: 6 } }],
        networks: [{ $sortByCount: '$properties.net' }, { $sort: { count: -1, _id: 1 } }],
        felt: [{ $match: { 'properties.felt': { $ne: null } } }, { $count: 'events' }],
      },
    },
  ],
  'a six-hour moving average, and the gaps between events': [
    'earthquakes',
    {
      $setWindowFields: {
        partitionBy: '$properties.net',
        sortBy: { 'properties.time': 1 },
        output: {
          recent: { $avg: mag, window: { range: [-6, 0], unit: 'hour' } },
          previous: { $shift: { output: time, by: -1 } },
          rank: { $rank: {} },
        },
      },
    },
    { $project: { recent: 1, rank: 1, gap: { $dateDiff: { startDate: '$previous', endDate: time, unit: 'minute' } } } },
    { $sort: { _id: 1 } },
  ],
  'a text search, parsed and ranked': [
    'earthquakes',
    { $match: { $text: { $search: 'islands springs -Alaska' } } },
    {
      $project: {
        score: { $meta: 'textScore' },
        parts: { $regexFind: { input: '$properties.place', regex: /^(\d+)km (\w+) of (.+)$/ } },
        kinds: { $split: [{ $trim: { input: '$properties.types', chars: ',' } }, ','] },
      },
    },
    { $set: { km: { $toInt: { $first: '$parts.captures' } } } },
    { $sort: { score: -1, _id: 1 } },
  ],
  'languages by the area where they are spoken': [
    'countries',
    { $project: { name: '$name.common', area: 1, language: { $objectToArray: '$languages' } } },
    { $unwind: '$language' },
    { $sort: { name: 1 } },
    { $group: { _id: '$language.v', area: { $sum: { $toDecimal: '$area' } }, countries: { $push: '$name' } } },
    { $sort: { area: -1, _id: 1 } },
    { $limit: 25 },
  ],
  'landlocked countries and their neighbours’ currencies': [
    'countries',
    { $match: { landlocked: true } },
    { $lookup: { from: 'countries', localField: 'borders', foreignField: 'cca3', as: 'next' } },
    {
      $project: {
        name: '$translations.fra.common',
        coastal: { $size: { $filter: { input: '$next', cond: { $not: '$$this.landlocked' } } } },
        currencies: {
          $reduce: {
            input: '$next.currencies',
            initialValue: [],
            in: { $setUnion: ['$$value', { $map: { input: { $objectToArray: '$$this' }, in: '$$this.k' } }] },
          },
        },
      },
    },
    { $set: { currencies: { $sortArray: { input: '$currencies', sortBy: 1 } } } },
    { $sort: { name: 1 } },
  ],
  'how many border crossings lead from Portugal': [
    'countries',
    { $match: { cca3: 'PRT' } },
    {
      $graphLookup: {
        from: 'countries',
        startWith: '$borders',
        connectFromField: 'borders',
        connectToField: 'cca3',
        depthField: 'crossings',
        as: 'reached',
      },
    },
    { $unwind: '$reached' },
    { $replaceWith: '$reached' },
    { $sort: { 'name.common': 1 } },
    { $group: { _id: '$crossings', countries: { $push: '$name.common' } } },
    { $sort: { _id: 1 } },
  ],
};

const APP = "export { open } from 'satcheldb'; export { EJSON } from 'bson';";

test('pipelines over real data give the answers of mongod', { skip }, async (t) => {
  const server = await startMongod();
  const client = new MongoClient(server.uri);
  t.after(() => client.close().finally(server.stop));
  const files = await bundle(undefined, { stdin: { contents: APP, resolveDir: root } });
  const site = { '/app.js': files['/stdin.js'] };
  for (const name of Object.keys(INDEXES))
    site[`/${name}`] = readFileSync(join(folder, `${name}.jsonl`), 'utf8').trim();
  const tab = await (await browserFor(t, site)).tab();

  for (const [name, keys] of Object.entries(INDEXES)) {
    const [collection, indexes] = [client.db().collection(name), keys.map((key) => ({ key }))];
    await collection.insertMany(site[`/${name}`].split('\n').map((line) => EJSON.parse(line, { relaxed: false })));
    await collection.createIndexes(indexes);
    await tab.run(
      async ({ open, EJSON }, name, indexes) => {
        const [db, text] = [open('real'), await (await fetch(`/${name}`)).text()];
        await db.collection(name).insertMany(text.split('\n').map((line) => EJSON.parse(line, { relaxed: false })));
        await db.collection(name).createIndexes(indexes);
        await db.close();
      },
      name,
      indexes,
    );
  }

  for (const [title, [name, ...pipeline]] of Object.entries(PIPELINES)) {
    await t.test(title, async () => {
      const options = { promoteValues: false, ...(name === 'countries' && { collation: { locale: 'fr' } }) };
      const values = await client.db().collection(name).aggregate(pipeline, options).toArray();
      const text = await tab.run(
        async ({ open, EJSON }, name, pipeline, options) => {
          globalThis.db ??= open('real');
          const values = await db.collection(name).aggregate(EJSON.parse(pipeline), options).toArray();
          return EJSON.stringify({ values }, { relaxed: false });
        },
        name,
        EJSON.stringify(pipeline),
        options,
      );
      const [expected, actual] = [{ values }, EJSON.parse(text, { relaxed: false })];
      const outcomes = [expected, actual].map((answer) => outcome(Buffer.from(serialize(answer))));
      assert.ok(values.length > 0);
      // Only the comparison of whole values shows where they differ.
      if (!agree(...outcomes, { ordered: true, inexact: true })) assert.deepEqual(actual, expected);
    });
  }
});
