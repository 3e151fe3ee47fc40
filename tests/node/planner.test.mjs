// What the planner reads, as explain and the profiler report it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshDb } from './support.mjs';

async function shop(t) {
  const db = freshDb(t);
  const orders = db.collection('orders');
  const order = (_, i) => ({ _id: i, user: i % 100, day: i, state: i % 2, tags: [`t${i % 50}`, 'all'], note: `n${i}` });
  await orders.insertMany(Array.from({ length: 1000 }, order));
  await orders.createIndexes([{ user: 1, day: -1 }, { state: 1 }, { tags: 1 }, { note: 1 }].map((key) => ({ key })));
  return { db, orders };
}

const stagesOf = (plan) => (plan ? [plan.indexName ?? plan.stage, ...stagesOf(plan.inputStage)] : []);

/** The stages, the keys examined and the documents examined. */
const cost = ({ queryPlanner, executionStats: { totalKeysExamined, totalDocsExamined } }) =>
  `${stagesOf(queryPlanner.winningPlan).join(' ')}: ${totalKeysExamined} ${totalDocsExamined}`;

test('a query reads the narrowest index, and no more of it than it needs', async (t) => {
  const { orders } = await shop(t);
  for (const [filter, options, expected] of [
    [{ _id: 7 }, {}, 'FETCH _id_: 1 1'],
    [{ state: 1, user: 7 }, {}, 'FETCH user_1_day_-1: 10 10'],
    [{ state: 1, user: 7 }, { hint: 'state_1' }, 'FETCH state_1: 500 500'],
    [{ user: { $in: [1, 2] }, day: { $lt: 300 } }, {}, 'FETCH user_1_day_-1: 6 6'],
    [{ user: 7 }, { sort: { day: 1 }, limit: 3 }, 'LIMIT FETCH user_1_day_-1: 3 3'],
    [{}, { sort: { note: -1 }, skip: 20, limit: 5 }, 'LIMIT SKIP FETCH note_1: 25 5'],
    [{ user: 7 }, { sort: { note: 1 } }, 'SORT FETCH user_1_day_-1: 10 10'],
    [{ tags: { $all: ['t3', 'all'] } }, {}, 'FETCH tags_1: 20 20'],
    [{ tags: { $all: ['all', 't3'] } }, {}, 'FETCH tags_1: 20 20'],
    [{ note: /^n99/ }, {}, 'FETCH note_1: 11 11'],
    [{ $or: [{ user: 7 }, { note: 'n8' }] }, {}, 'FETCH OR: 11 11'],
    [{ $expr: { $eq: ['$note', 'n5'] } }, {}, 'FETCH note_1: 1 1'],
    [{ note: 'n5' }, { collation: { locale: 'en' } }, 'COLLSCAN: 0 1000'],
    [{ day: 5 }, {}, 'COLLSCAN: 0 1000'],
  ]) {
    assert.equal(cost(await orders.find(filter, options).explain('executionStats')), expected, JSON.stringify(filter));
  }
});

test('a partial, sparse or hidden index is used only where it holds every match', async (t) => {
  const { db, orders } = await shop(t);
  const plan = async (filter) => cost(await orders.find(filter).explain('executionStats'));
  await orders.createIndex({ day: 1 }, { partialFilterExpression: { day: { $gte: 900 } } });
  await orders.createIndex({ gift: 1 }, { sparse: true });
  await db.command({ collMod: 'orders', index: { name: 'note_1', hidden: true } });
  assert.equal(await plan({ day: { $gt: 994 } }), 'FETCH day_1: 5 5');
  assert.equal(await plan({ gift: true }), 'FETCH gift_1: 0 0');
  for (const filter of [{ day: { $gt: 5 } }, { gift: null }, { note: 'n1' }])
    assert.match(await plan(filter), /^COLLSCAN/);
});

test('filters, sorts and limits of a pipeline reach the planner, and a join uses an index', async (t) => {
  const { orders } = await shop(t);
  const plan = async (pipeline) => cost(await orders.aggregate(pipeline).explain('executionStats'));
  const newest = [{ $set: { seen: true } }, { $match: { user: 7 } }];
  assert.equal(await plan(newest), 'FETCH user_1_day_-1: 10 10');
  assert.equal(
    await plan([{ $sort: { day: -1 } }, { $match: { user: 7 } }, { $limit: 2 }]),
    'LIMIT FETCH user_1_day_-1: 2 2',
  );
  assert.equal(await plan([{ $match: { state: 1 } }, { $count: 'n' }]), 'FETCH state_1: 0 0');
  const $lookup = { from: 'orders', localField: 'user', foreignField: 'user', as: 'same' };
  assert.equal(await plan([{ $match: { _id: 7 } }, { $lookup }]), 'FETCH _id_: 11 11');
  const stats = await orders.aggregate([{ $indexStats: {} }, { $match: { name: 'tags_1' } }]).next();
  assert.equal(stats.accesses.ops, 0);
});

test('explain plans a write and changes nothing', async (t) => {
  const { db, orders } = await shop(t);
  const plan = async (explain) => cost(await db.command({ explain, verbosity: 'executionStats' }));
  const q = { user: 7 };
  const u = { $set: { user: 8 } };
  assert.equal(await plan({ update: 'orders', updates: [{ q, u, multi: true }] }), 'UPDATE FETCH user_1_day_-1: 10 10');
  assert.equal(await plan({ delete: 'orders', deletes: [{ q, limit: 1 }] }), 'DELETE LIMIT FETCH user_1_day_-1: 1 1');
  assert.match(await plan({ findAndModify: 'orders', query: q, update: u }), /^UPDATE/);
  await orders.aggregate([{ $match: q }, { $out: 'copy' }]).explain('executionStats');
  assert.equal(await orders.countDocuments(q), 10);
  assert.equal(await db.collection('copy').countDocuments(), 0);
});

test('the profiler records all commands or the slow ones, in a capped collection', async (t) => {
  const { db, orders } = await shop(t);
  const profile = db.collection('system.profile');
  await db.command({ profile: 1, slowms: 1e6 });
  await orders.findOne({ day: 1 });
  assert.equal(await profile.countDocuments(), 0);
  await db.setProfilingLevel('all');
  await orders.find({ user: 7 }, { comment: 'mine' }).toArray();
  await orders.updateMany({ day: 1 }, { $set: { seen: true } });
  await db.setProfilingLevel('off');
  await orders.findOne();
  const entries = await profile.find().toArray();
  assert.deepEqual(
    entries.map(({ op, planSummary, docsExamined, nreturned }) => [op, planSummary, docsExamined, nreturned]),
    [
      ['query', 'IXSCAN { user: 1, day: -1 }', 10, 10],
      ['update', 'COLLSCAN', 1000, 0],
    ],
  );
  assert.equal(entries[0].command.comment, 'mine');
  assert.ok(await profile.isCapped());
});
