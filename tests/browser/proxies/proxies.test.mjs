// Reactive state, which IndexedDB and postMessage refuse, is plain data here.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { npmPackages } from '../../../scripts/setup.mjs';
import { bundle } from '../harness/index.mjs';
import { sharedBrowser, test } from '../support.mjs';

npmPackages('tests/browser/proxies');
const { compileModule } = await import('svelte/compiler');

const svelte = {
  name: 'svelte',
  setup: (build) =>
    build.onLoad({ filter: /\.svelte\.js$/ }, ({ path }) => ({
      contents: compileModule(readFileSync(path, 'utf8'), {}).js.code,
    })),
};
const options = { plugins: [svelte], minify: true, conditions: ['production'] };
const { tabs } = await sharedBrowser({
  files: await bundle({ state: './tests/browser/proxies/state.svelte.js' }, options),
});

for (const library of ['Vue', 'MobX', 'Svelte']) {
  test(`${library} state works as a document, a filter and an update, and another tab sees it`, async () => {
    const [tab, watcher] = await tabs(2);
    await watcher.run(async ({ c, record }) => {
      globalThis.seen = await record(c.find({}, { projection: { _id: 0 } }));
    });
    const outcome = await tab.run(async ({ db, ObjectId, failure }, library) => {
      const state = (await import('/state.js')).makers[library];
      const c = state({ db }).db.collection('c');
      const order = state({ lines: [{ sku: 'tea', tags: ['green'] }], at: new Date(5) });
      const cloning = await failure(Promise.resolve(order).then(structuredClone));
      const { insertedId } = await c.insertOne(order);
      order.lines[0].tags.push('changed later');
      const filter = state({ _id: insertedId, lines: { $elemMatch: { tags: { $in: ['green'] } } } });
      const update = state({ $push: { lines: { $each: [{ sku: 'pot' }] } }, $unset: { at: 1 } });
      const before = await c.findOneAndUpdate(filter, update);
      const found = await c.aggregate(state([{ $match: { _id: order._id } }])).toArray();
      return [cloning?.name, before.at.getTime(), before._id instanceof ObjectId, found.length];
    }, library);
    assert.deepEqual(outcome, ['DataCloneError', 5, true, 1]);
    const rows = await watcher.run(({ until }) => until(() => seen.at(-1)[0]?.lines.length === 2 && seen.at(-1)));
    assert.deepEqual(rows, [{ lines: [{ sku: 'tea', tags: ['green'] }, { sku: 'pot' }] }]);
  });
}
