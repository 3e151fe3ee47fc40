// Pipelines. Between stages `_id` is unique and sorts without ties, and whatever depends on order is given one.
import { expression } from './expressions.mjs';
import { filter, operators, ordinaryPath, projection, sort, sortByNames } from './queries.mjs';
import { between, chance, maybe, merged, oneOf, pick, some, words } from './random.mjs';
import { reshaping } from './updates.mjs';
import * as values from './values.mjs';

const BY_ID = { $sort: { _id: 1 } };
const reference = () => `$${values.namedPath()}`;
const input = () => (chance(0.8) ? reference() : { $let: { vars: {}, in: expression() } });
const each = (names, make) => () => ({ [pick(words(names))]: make() });
const inOrder = (path, sortBy) => ({ $set: { [path]: { $sortArray: { input: `$${path}`, sortBy } } } });

const ACCUMULATORS = [
  each('$min $max $first $last $push', input),
  each('$min $max $first $last $push', input),
  each('$count', () => ({})),
  each('$firstN $lastN', () => ({ input: input(), n: between(1, 3) })),
  each('$minN $maxN', () => ({ input: pick(['$i', '$t', [reference(), '$_id']]), n: between(1, 3) })),
  each('$top $bottom', () => ({ output: input(), sortBy: { [pick(words('i n s t'))]: values.direction(), _id: 1 } })),
  each('$topN $bottomN', () => ({
    output: input(),
    n: between(1, 3),
    sortBy: { [pick(words('i n s t'))]: values.direction(), _id: 1 },
  })),
  each('$concatArrays', () => ({ $ifNull: [pick(['$l', '$v']), []] })),
  each('$median', () => ({ input: pick(['$x', '$p', '$i']), method: 'approximate' })),
  each('$percentile', () => ({ input: pick(['$x', '$p', '$i']), p: [0, 0.25, 0.9], method: 'approximate' })),
];
const sum = each('$sum $avg', () => pick([1, '$n', '$n', '$x', '$i', '$a']));
const set = () =>
  oneOf(
    each('$addToSet', input),
    each('$setUnion', () => ({ $ifNull: ['$l', []] })),
  );
const outputs = () =>
  merged(1, 3, (i) => ({
    [`f${i}`]: oneOf(
      ...ACCUMULATORS,
      sum,
      sum,
      each('$mergeObjects', () => '$o'),
    ),
  }));

function group() {
  const _id = oneOf(
    reference,
    reference,
    input,
    () => null,
    () => merged(1, 2, (i) => ({ [`k${i}`]: reference() })),
  );
  if (chance(0.2)) return [BY_ID, { $group: { _id, set: set() } }, inOrder('set', 1)];
  return [BY_ID, { $group: { _id, ...outputs() } }];
}

function lookup({ documents }) {
  const from = pick(['other', 'other', 'c']);
  const joined = () => {
    const localField = chance(0.5) ? pick(words('i l s r.k')) : values.path();
    return { localField, foreignField: chance(0.6) ? localField : values.namedPath() };
  };
  const correlated = () => {
    const path = values.namedPath();
    const test = { [pick(words('$eq $eq $lt $gte'))]: [`$${path}`, '$$w'] };
    return {
      let: { w: chance(0.7) ? `$${path}` : reference() },
      pipeline: [{ $match: { $expr: test } }, { $project: { i: 1, w: '$$w' } }],
    };
  };
  const plain = () => ({ pipeline: [{ $match: filter(documents) }, { $sort: sortByNames([]) }, { $limit: 2 }] });
  const how = oneOf(joined, joined, correlated, plain, () => ({ ...joined(), ...plain() }));
  return [{ $lookup: { from, ...how, as: 'j' } }, { $set: { j: '$j._id' } }, inOrder('j', 1)];
}

function graphLookup({ documents }) {
  const link = () => pick(words('i i x o.k r.k l _id s'));
  const $graphLookup = {
    from: pick(['other', 'c']),
    startWith: `$${link()}`,
    connectFromField: link(),
    connectToField: link(),
    as: 'j',
    depthField: 'd',
    ...maybe(0.4, () => ({ maxDepth: between(0, 2) })),
    ...maybe(0.2, () => ({ restrictSearchWithMatch: filter(documents) })),
  };
  return [
    { $graphLookup },
    { $set: { j: { $map: { input: '$j', in: ['$$this._id', '$$this.d'] } } } },
    inOrder('j', 1),
  ];
}

function unwind() {
  const path = `$${pick(words('l v r a a.a o.a z'))}`;
  const $unwind = {
    path,
    includeArrayIndex: 'at',
    ...maybe(0.5, () => ({ preserveNullAndEmptyArrays: values.boolean() })),
  };
  return [
    { $unwind },
    { $set: { _id: { $concat: [{ $toString: '$_id' }, 'u', { $toString: { $ifNull: ['$at', 9] } }] } } },
  ];
}

function windowFields({ documents }) {
  const bounds = (step) => {
    const lower = between(-3, 1);
    const end = (offset) => (chance(0.25) ? 'unbounded' : offset === 0 ? 'current' : offset * step);
    return [end(lower), end(lower + between(0, 3))];
  };
  const window = () => ({ window: chance(0.7) ? { documents: bounds(1) } : { range: bounds(4) } });
  const ifFew = (make) => (documents.length <= 16 ? make() : {});
  const plain = () => pick(['$x', '$p']);
  const output = oneOf(
    () => ({ ...oneOf(...ACCUMULATORS), ...maybe(0.8, window) }),
    () => ({ ...oneOf(...ACCUMULATORS), ...maybe(0.8, window) }),
    () => ({ ...each('$sum $avg', plain)(), ...window() }),
    () => ({ ...each('$stdDevPop $stdDevSamp', () => '$p')(), ...ifFew(window) }),
    () => ({ ...each('$covariancePop $covarianceSamp', () => ['$x', '$p'])(), ...ifFew(window) }),
    () => ({ ...each('$derivative $integral', () => ({ input: plain() }))(), ...window() }),
    each('$shift', () => ({ output: input(), by: between(-2, 2), ...maybe(0.5, () => ({ default: 'none' })) })),
    each('$expMovingAvg', () => ({ input: plain(), ...pick([{ N: 3 }, { alpha: 0.25 }]) })),
    each('$documentNumber', () => ({})),
    each('$locf', reference),
    each('$linearFill', () => '$i'),
  );
  const partition = maybe(0.6, () => ({ partitionBy: pick(['$i', '$s', { $mod: ['$p', 2] }]) }));
  if (chance(0.12)) {
    const sortBy = { [pick(words('i n s t'))]: values.direction() };
    return [{ $setWindowFields: { ...partition, sortBy, output: { w: each('$rank $denseRank', () => ({}))() } } }];
  }
  if (chance(0.1)) {
    const i = pick([{ method: 'locf' }, { method: 'linear' }, { value: '$x' }]);
    return [{ $fill: { sortBy: { p: 1 }, output: { i } } }];
  }
  return [{ $setWindowFields: { ...partition, sortBy: { p: 1 }, output: { w: output } } }];
}

const MIDDLE = [
  ({ documents, paths }) => [{ $match: filter(documents, paths) }],
  ({ documents, paths }) => [{ $match: filter(documents, paths) }],
  ({ documents }) => [{ $project: projection(documents, false) }],
  () => [reshaping()],
  ({ paths }) => [
    { $sort: sortByNames(paths) },
    ...some(1, 2, () => pick([{ $skip: between(0, 3) }, { $limit: between(1, 8) }])),
  ],
  () => [
    {
      $redact: {
        $cond: [{ $gt: [pick(['$k', '$a', '$i']), values.small()] }, pick(['$$PRUNE', '$$KEEP']), '$$DESCEND'],
      },
    },
  ],
  () => [{ $sample: { size: 1000 } }],
  unwind,
  lookup,
  graphLookup,
];

/** Each gives its stages, and whether the results are then in order. */
const LAST = [
  () => [[]],
  () => [[]],
  ({ paths }) => [[{ $sort: sort(paths) }], true],
  () => [group()],
  () => [group()],
  () => {
    const grouped = { $group: { _id: pick(words('$i $s $t $o.k')), n: { $sum: 1 }, most: { $max: '$x' } } };
    const having = { $match: { [pick(words('_id n most'))]: operators(values.small, 0) } };
    return [[BY_ID, grouped, having, { $sort: { n: -1, _id: 1 } }, { $limit: between(1, 5) }], true];
  },
  (world) => {
    const $unwind = { path: '$j', preserveNullAndEmptyArrays: values.boolean() };
    return [
      [lookup(world)[0], { $unwind }, { $match: { 'j.i': operators(values.small, 0) } }, { $project: { 'j._id': 1 } }],
    ];
  },
  () => [[{ $project: { _id: 0, o: { k: 1, z: reference() }, r: { s: 1 } } }]],
  () => [[{ $count: 'count' }]],
  () => [[BY_ID, { $sortByCount: reference() }]],
  () => [[{ $unwind: `$${ordinaryPath()}` }]],
  ({ documents }) => [
    [{ $unionWith: chance(0.3) ? 'other' : { coll: 'other', pipeline: [{ $match: filter(documents) }] } }],
  ],
  () => [[{ $unionWith: { pipeline: [{ $documents: { $literal: some(0, 2, () => values.object()) } }] } }]],
  () => {
    const boundaries = pick([
      [0, 2, 4],
      [-1, 0.5, 1, 100],
      ['a', 'b', 'x'],
    ]);
    return [
      [
        BY_ID,
        { $bucket: { groupBy: reference(), boundaries, default: null, ...maybe(0.5, () => ({ output: outputs() })) } },
      ],
      true,
    ];
  },
  () => {
    const rounded = () => ({
      groupBy: { $add: [{ $ifNull: ['$p', 0] }, 1] },
      granularity: pick(words('R5 R20 E6 E24 1-2-5 POWERSOF2')),
    });
    const by = chance(0.3) ? rounded() : { groupBy: pick(words('$i $s $t $p $o.k')) };
    return [
      [{ $bucketAuto: { ...by, buckets: between(1, 5), ...maybe(0.5, () => ({ output: { most: { $max: '$p' } } })) } }],
      true,
    ];
  },
  (world) => [
    [{ $facet: merged(1, 2, (i) => ({ [`f${i}`]: [...pick(MIDDLE)(world), chance(0.7) ? BY_ID : { $count: 'n' }] })) }],
  ],
];

export function pipeline(world) {
  if (chance(0.15)) return { pipeline: windowFields(world), inexact: true };
  const [last, ordered] = pick(LAST)(world);
  const stages = [...some(0, 2, () => pick(MIDDLE)(world)).flat(), ...last];
  const names = stages.map((stage) => Object.keys(stage)[0]).join();
  return {
    pipeline: stages,
    ordered,
    anyFieldOrder: /(\$set|\$addFields),.*\$project|\$unset,.*(\$set|\$addFields)/.test(names),
  };
}

/** A last stage that writes to `c`. */
export function output() {
  if (chance(0.2)) return { $out: 'c' };
  const whenMatched = pick(['merge', 'replace', 'keepExisting', [{ $set: { y: '$$new.a', was: '$b' } }]]);
  return {
    $merge: {
      into: 'c',
      whenMatched,
      ...maybe(whenMatched === 'keepExisting' ? 0 : 0.3, () => ({ whenNotMatched: 'discard' })),
    },
  };
}
