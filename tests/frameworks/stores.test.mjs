// Live queries in RxJS and Svelte, with no adapter.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { bundle } from '../browser/harness/site.mjs';
import { assertCompiles, collectionOf, freshDb, numbered } from '../node/support.mjs';
import { assertStopped, becomes, countOf, rxjs, stores, withSvelte } from './support.mjs';

const { firstValueFrom, from, lastValueFrom, map, Subject, switchMap, tap, toArray } = rxjs;
const { derived, get } = stores;

test('the types of every framework accept and refuse what types.ts says', () => assertCompiles('tests/frameworks'));

test('RxJS: from() follows a query until it is unsubscribed', async (t) => {
  const [db, runs, seen] = [freshDb(t), [], []];
  const subscription = from(countOf(db, runs))
    .pipe(map((count) => count * 10))
    .subscribe((value) => seen.push(value));
  await becomes(() => seen, [0]);
  await db.collection('c').insertOne({});
  await becomes(() => seen, [0, 10]);
  subscription.unsubscribe();
  await assertStopped(db, runs);
});

test('RxJS: switchMap takes a query as it is, and a cursor alone is still its documents', async (t) => {
  const c = await collectionOf(t, numbered(3));
  const [ids, seen] = [new Subject(), []];
  ids.pipe(switchMap((_id) => c.find({ _id }).live())).subscribe((rows) => seen.push(...rows));
  ids.next(0);
  ids.next(2);
  await becomes(() => seen, [{ _id: 2 }]);
  assert.deepEqual(await lastValueFrom(from(c.find()).pipe(toArray())), numbered(3));
});

test('RxJS: the first value is fresh, an error ends the stream, and so does closing', async (t) => {
  const db = freshDb(t);
  const query = countOf(db);
  query.subscribe(() => {});
  await becomes(() => get(query), 0);
  await db.collection('c').insertOne({});
  assert.equal(await firstValueFrom(from(query)), 1);
  await assert.rejects(firstValueFrom(from(db.collection('c').find({ $nope: 1 }).live())), { code: 2 });
  assert.equal(await lastValueFrom(from(query).pipe(tap(() => db.close()))), 1);
});

test('Symbol.observable is answered where a polyfill has made it', (t) => {
  Symbol.observable = Symbol('observable');
  t.after(() => delete Symbol.observable);
  const query = countOf(freshDb(t));
  assert.equal(query[Symbol.observable](), query);
  assert.equal(query['@@observable'](), query);
});

test('Svelte: derived follows queries, and get gives what their subscribers have', async (t) => {
  const [db, runs, seen] = [freshDb(t), [], []];
  const count = countOf(db, runs);
  assert.equal(get(count), undefined);
  const summary = derived([count, db.collection('c').find()], ([count, rows]) => `${count} ${rows?.[0]?._id}`);
  const stop = summary.subscribe((text) => seen.push(text));
  await db.collection('c').insertOne({ _id: 'a' });
  await becomes(() => seen.at(-1), '1 a');
  assert.deepEqual([seen[0], get(summary), get(count)], ['undefined undefined', '1 a', 1]);
  stop();
  assert.equal(get(count), undefined);
  await assertStopped(db, runs);
});

test('Svelte: rendering on a server runs no query', async (t) => {
  const contents = "export { default as Notes } from './Notes.svelte'; export { render } from 'svelte/server';";
  const stdin = { contents, resolveDir: import.meta.dirname };
  const [code] = Object.values(await bundle(undefined, { stdin, platform: 'node', ...withSvelte('server') }));
  const { Notes, render } = await import(`data:text/javascript;base64,${Buffer.from(code).toString('base64')}`);
  const [db, runs] = [freshDb(t), []];
  assert.match(render(Notes, { props: { notes: db.collection('c'), count: countOf(db, runs) } }).body, />loading:</);
  await assertStopped(db, runs);
  assert.deepEqual(runs, []);
});
