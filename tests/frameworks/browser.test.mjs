// Components in a real browser, with the frameworks' development builds, whose errors in the console fail the test.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Browser, bundle, serve } from '../browser/harness/index.mjs';
import { development, withSvelte } from './support.mjs';

const site = await serve(
  await bundle({ app: './tests/frameworks/page.mjs' }, { define: development, ...withSvelte('client') }),
);
const browser = new Browser(site.origin);
after(() => browser.dispose().finally(site.close));
const tab = await browser.tab();

test('the entries bring neither the engine nor another framework', async () => {
  for (const name of ['react', 'vue']) {
    const options = { external: [name, 'bson'], minify: true };
    const code = Buffer.from((await bundle({ entry: `satcheldb/${name}` }, options))['/entry.js']).toString();
    assert.doesNotMatch(code, /WebAssembly/);
    assert.ok(code.length < 60_000, `${name}: ${code.length} bytes`);
  }
});

test('React: loads, follows writes, keeps unchanged rows, and leaves nothing running', async () => {
  const seen = await tab.run(async ({ freshDb, mountHook, until, useLiveQuery }) => {
    const db = freshDb();
    const notes = db.collection('notes');
    await notes.insertOne({ _id: 1 });
    let runs = 0;
    const counted = db.live((db) => ++runs && db.collection('notes').find().toArray());
    const [hook, witness] = [counted, notes.find()].map((query) => mountHook(() => useLiveQuery(() => query, [])));
    const wasLoading = hook.now.loading;
    const [first] = (await hook.settled()).data;
    const before = runs;
    await notes.insertOne({ _id: 2 });
    await until(() => hook.now.data.length === 2);
    const state = hook.now;
    hook.render({});
    const isStable = hook.now === state && state.data[0] === first;
    hook.unmount();
    await notes.insertOne({ _id: 3 });
    await until(() => witness.now.data?.length === 3);
    return { wasLoading, isStable, reruns: runs - before };
  });
  assert.deepEqual(seen, { wasLoading: true, isStable: true, reruns: 1 });
});

test('React: no render pairs new dependencies with an old result, however late that comes', async () => {
  const { plain, kept } = await tab.run(async ({ freshDb, mountHook, useLiveQuery }) => {
    const db = await freshDb().ready();
    const walk = async (options) => {
      const gates = [];
      const query = (n) => db.live(() => new Promise((resolve) => (gates[n] = () => resolve(n))));
      const hook = mountHook(({ n }) => useLiveQuery(() => query(n), [n], options), { n: 1 });
      gates[1]();
      await hook.settled();
      for (const n of [2, 3]) hook.render({ n });
      gates[2]();
      await db.ready();
      gates[3]();
      await hook.settled();
      return [...new Set(hook.renders.map(({ props, data, loading }) => `${props.n}:${data}${loading ? '…' : ''}`))];
    };
    return { plain: await walk(), kept: await walk({ keepPrevious: true }) };
  });
  assert.deepEqual(plain, ['1:undefined…', '1:1', '2:undefined…', '3:undefined…', '3:3']);
  assert.deepEqual(kept, ['1:undefined…', '1:1', '2:1…', '3:1…', '3:3']);
});

test('React: dependencies that are made anew but equal start nothing again', async () => {
  const seen = await tab.run(async ({ freshDb, mountHook, ObjectId, useLiveQuery }) => {
    const notes = freshDb().collection('notes');
    const hook = mountHook(() => {
      const filter = { _id: ObjectId.createFromTime(1), at: { $gt: new Date(0) }, text: /a/i, tags: ['a'] };
      return useLiveQuery(() => notes.find(filter), [filter]);
    });
    const state = await hook.settled();
    hook.render({});
    return [state.data, hook.now === state];
  });
  assert.deepEqual(seen, [[], true]);
});

test('React: errors of each kind are returned, null asks nothing, and a failed query recovers', async () => {
  const seen = await tab.run(async ({ freshDb, mountHook, until, useLiveQuery }) => {
    const db = freshDb();
    const notes = db.collection('notes');
    await notes.insertOne({ n: 0 });
    const queries = [
      () => notes.find({ $nope: 1 }),
      () => notes.find({ n: undefined }),
      () => db.collection(''),
      async () => [],
      () => null,
      () => notes.aggregate([{ $project: { _id: 0, half: { $divide: [1, '$n'] } } }]),
    ];
    const hook = mountHook(({ i }) => useLiveQuery(queries[i], [i]), { i: 0 });
    const errors = [];
    for (let i = 0; i < queries.length; i++) {
      hook.render({ i });
      const { error } = await hook.settled();
      errors.push(error instanceof TypeError ? error.message : (error?.name ?? null));
    }
    await notes.updateOne({}, { $set: { n: 2 } });
    await until(() => !hook.now.error);
    return [errors, hook.now.data];
  });
  const [promised] = seen[0].splice(3, 1);
  assert.match(promised, /db\.live/);
  const errors = ['MongoServerError', 'BSONError', 'MongoInvalidArgumentError', null, 'MongoServerError'];
  assert.deepEqual(seen, [errors, [{ half: 0.5 }]]);
});

test('React and Vue: server rendering says loading, and hydrates without a mismatch', async () => {
  const seen = await tab.run(async (app) => {
    const { container, composables, h, until, vue } = app;
    const notes = app.freshDb().collection('notes');
    await notes.insertOne({});
    const [ofReact, ofVue] = [container(), container()];
    let calls = 0;
    // biome-ignore lint/correctness/noComponentHookFactories: a job can use nothing outside itself
    function Count() {
      const { data, loading } = app.useLiveQuery(() => ++calls && notes.find(), []);
      const idle = app.useLiveQuery(() => null, []);
      return h('p', null, loading ? `loading ${idle.loading}` : data.length);
    }
    const setup = () => {
      const { data, loading } = composables.useLiveQuery(() => notes.find());
      const idle = composables.useLiveQuery(null);
      return () => vue.h('p', loading.value ? `loading ${idle.loading.value}` : data.value.length);
    };
    ofReact.innerHTML = app.renderToString(h(Count));
    ofVue.innerHTML = await app.vueServer.renderToString(vue.createSSRApp({ setup }));
    const onServer = [calls, ofReact.textContent, ofVue.textContent];
    app.hydrateRoot(ofReact, h(Count));
    vue.createSSRApp({ setup }).mount(ofVue);
    await until(() => ofReact.textContent === '1' && ofVue.textContent === '1');
    return onServer;
  });
  assert.deepEqual(seen, [0, 'loading true', 'loading false']);
});

test("React: a file's URL follows the file, and every URL is revoked", async () => {
  const seen = await tab.run(async ({ Activity, freshDb, GridFSBucket, h, liveUrls, ObjectId, until, ...app }) => {
    const db = freshDb();
    const files = new GridFSBucket(db);
    const [id, other] = [new ObjectId(), await files.upload('other', 'two')];
    const use = ({ id }) => app.useFileUrl(new GridFSBucket(db), id && new ObjectId(String(id)));
    const hook = app.mountHook(use, { id }, (probe, { mode }) => h(Activity, { mode }, probe));
    const seen = [];
    const note = async () => {
      const { url, error } = await hook.settled();
      seen.push([url ? await (await fetch(url)).text() : (error?.code ?? null), liveUrls.size]);
    };
    await note();
    await files.upload('late', 'one', { id });
    await until(() => hook.now.url);
    await note();
    await files.delete(id);
    await until(() => hook.now.error);
    await note();
    hook.render({ id: other });
    await note();
    hook.render({ id: other, mode: 'hidden' });
    await until(() => liveUrls.size === 0);
    hook.render({ id: other });
    await until(() => liveUrls.has(hook.now.url));
    await note();
    hook.render({ id: null });
    await note();
    // Gone before its download has ended.
    hook.render({ id: other });
    hook.unmount();
    await files.download(other);
    return [...seen, liveUrls.size];
  });
  assert.deepEqual(seen, [['ENOENT', 0], ['one', 1], ['ENOENT', 0], ['two', 1], ['two', 1], [null, 0], 0]);
});

test('a stored page or drawing never gets this origin, and pictures still show', async () => {
  const seen = await tab.run(async ({ container, freshDb, GridFSBucket, mountHook, useFileUrl }) => {
    const files = new GridFSBucket(freshDb());
    const script = `<script>try { parent.reached = true } catch {} parent.postMessage(origin, '*')</script>`;
    const drawing = `<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7">${script}</svg>`;
    const urlOf = async (contentType) => {
      const id = await files.upload('file', drawing, { contentType });
      return (await mountHook(() => useFileUrl(files, id)).settled()).url;
    };
    const types = [];
    const pages = ['text/html', 'TEXT/HTML; charset=utf-8', 'application/xhtml+xml', 'text/xml', 'image/x+xml'];
    for (const type of [
      ...pages,
      undefined,
      'text/plain,text/html',
      'image/png;x=,text/html',
      'text/plain; charset=gbk',
    ]) {
      types.push((await fetch(await urlOf(type))).headers.get('content-type'));
    }
    const src = await urlOf('image/svg+xml');
    const image = Object.assign(new Image(), { src });
    await image.decode();
    container().append(Object.assign(document.createElement('iframe'), { src }));
    const { data: origin } = await new Promise((resolve) => addEventListener('message', resolve));
    return { types, width: image.naturalWidth, origin, reached: 'reached' in globalThis };
  });
  const types = [...Array(7).fill('application/octet-stream'), 'image/png', 'text/plain;charset=gbk'];
  assert.deepEqual(
    { ...seen, types: seen.types.map((type) => type.replace(' ', '')) },
    { types, width: 7, origin: 'null', reached: false },
  );
});

test('Svelte: $query in a compiled component follows writes and state, until it is unmounted', async () => {
  const seen = await tab.run(async ({ container, freshDb, Notes, svelte, until }) => {
    const db = freshDb();
    const [notes, target] = [db.collection('notes'), container()];
    let runs = 0;
    const count = db.live((db) => ++runs && db.collection('notes').countDocuments());
    const component = svelte.mount(Notes, { target, props: { notes, count } });
    const first = target.textContent;
    await notes.insertMany(['a', 'b', 'a'].map((topic, _id) => ({ _id, topic })));
    await until(() => target.textContent === '3:0,2');
    target.querySelector('button').click();
    await until(() => target.textContent === '3:1');
    await svelte.unmount(component);
    const before = runs;
    let rows;
    notes.find().subscribe((value) => (rows = value));
    await notes.insertOne({});
    await until(() => rows?.length === 4);
    return [first, runs - before];
  });
  assert.deepEqual(seen, ['loading:', 0]);
});
