import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GridFSBucket, ObjectId } from 'satcheldb';
import { useFileUrl, useLiveQuery } from 'satcheldb/vue';
import { createSSRApp, effectScope, h, isReactive, nextTick, reactive, ref } from 'vue';
import { renderToString } from 'vue/server-renderer';
import { collectionOf, freshDb, numbered } from '../node/support.mjs';
import { assertStopped, becomes, countOf } from './support.mjs';

const stateOf = ({ data, error, loading }) => [data.value, error.value?.name, loading.value];

test('follows writes, and refs and reactive filters without showing an old result', async (t) => {
  const c = await collectionOf(t, numbered(4));
  const [filter, limit] = [reactive({ _id: { $gte: 2 } }), ref(1)];
  const query = useLiveQuery(() => c.find(filter).limit(limit.value));
  assert.deepEqual(stateOf(query), [undefined, undefined, true]);
  await becomes(() => stateOf(query), [[{ _id: 2 }], undefined, false]);
  assert.equal(isReactive(query.data.value), false);

  filter._id.$gte = 1;
  await nextTick();
  assert.notDeepEqual(query.data.value, [{ _id: 2 }]);
  limit.value = 2;
  await c.deleteOne({ _id: 2 });
  await becomes(() => query.data.value, [{ _id: 1 }, { _id: 3 }]);
});

test("follows what db.live's function reads, and keeps the previous result if asked", async (t) => {
  const db = freshDb(t);
  const [n, gate] = [ref(1), []];
  const slowly = async (value) => new Promise((resolve) => gate.push(() => resolve(value)));
  const query = useLiveQuery(() => db.live(() => slowly(n.value)), { keepPrevious: true });
  gate[0]();
  await becomes(() => stateOf(query), [1, undefined, false]);
  for (n.value of [2, 3]) await nextTick();
  gate[1]();
  await db.ready();
  assert.deepEqual(stateOf(query), [1, undefined, true]);
  gate[2]();
  await becomes(() => stateOf(query), [3, undefined, false]);
});

test('reports errors of each kind, asks nothing for null, and recovers', async (t) => {
  const c = await collectionOf(t, numbered(1));
  const filter = ref({ $nope: 1 });
  const query = useLiveQuery(() => filter.value && c.find(filter.value));
  await becomes(() => stateOf(query), [undefined, 'MongoServerError', false]);
  filter.value = { _id: undefined };
  await becomes(() => stateOf(query), [undefined, 'BSONError', false]);
  filter.value._id = 0;
  await becomes(() => stateOf(query), [[{ _id: 0 }], undefined, false]);
  filter.value = null;
  await becomes(() => stateOf(query), [undefined, undefined, false]);
});

test('ends with its scope, or when stopped', async (t) => {
  const [db, runs, scope] = [freshDb(t), [], effectScope()];
  const scoped = scope.run(() => useLiveQuery(countOf(db, runs)));
  const loose = useLiveQuery(ref(countOf(db, runs)));
  await becomes(() => [scoped.data.value, loose.data.value], [0, 0]);
  scope.stop();
  loose.stop();
  await assertStopped(db, runs);
});

test('a server reports loading and runs no query', async (t) => {
  const [db, runs] = [freshDb(t), []];
  const setup = () => {
    const states = [
      useLiveQuery(() => countOf(db, runs)),
      useFileUrl(new GridFSBucket(db), new ObjectId()),
      useLiveQuery(null),
    ];
    return () => h('p', states.map(({ loading }) => loading.value).join());
  };
  assert.equal(await renderToString(createSSRApp({ setup })), '<p>true,true,false</p>');
  await assertStopped(db, runs);
  assert.deepEqual(runs, []);
});

test("a file's URL follows its id by value, and is revoked", async (t) => {
  const [files, scope] = [new GridFSBucket(freshDb(t)), effectScope()];
  const [first, second] = [await files.upload('a', 'one'), await files.upload('b', 'two')];
  const id = ref(first);
  const { url } = scope.run(() => useFileUrl(files, id));
  const read = async () => {
    await becomes(() => typeof url.value, 'string');
    return [url.value, await (await fetch(url.value)).text()];
  };
  const [firstUrl, text] = await read();
  assert.equal(text, 'one');
  id.value = new ObjectId(first.toHexString());
  await nextTick();
  assert.equal(url.value, firstUrl);

  id.value = second;
  await nextTick();
  const [secondUrl, secondText] = await read();
  assert.equal(secondText, 'two');
  await assert.rejects(fetch(firstUrl));
  scope.stop();
  await assert.rejects(fetch(secondUrl));
});
