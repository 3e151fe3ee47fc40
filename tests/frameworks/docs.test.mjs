// Runs the examples of docs/frameworks.md, each of which names its file in its first line.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { extname } from 'node:path';
import { test } from 'node:test';
import { compileScript, parse } from 'vue/compiler-sfc';
import { browserFor, bundle } from '../browser/harness/index.mjs';
import { compile, development, withSvelte } from './support.mjs';

const page = readFileSync(new URL('../../docs/frameworks.md', import.meta.url), 'utf8');
const blocks = [...page.matchAll(/^```.+\n((?:\/\/|<!--) (\S+)[\s\S]*?)^```/gm)];
const sources = Object.fromEntries(blocks.map(([, code, name]) => [`./${name.replace(/\.ts$/, '')}`, code]));

const COMPILERS = {
  '.vue': (code) => compileScript(parse(code).descriptor, { id: 'example', inlineTemplate: true }).content,
  '.svelte': (code) => compile(code, { generate: 'client' }).js.code,
};

const examples = {
  name: 'examples',
  setup(build) {
    build.onResolve({ filter: /^\.\/(db|search|Notes\.\w+)$/ }, ({ path }) => ({ path, namespace: 'docs' }));
    build.onLoad({ filter: /./, namespace: 'docs' }, ({ path }) => ({
      contents: COMPILERS[extname(path)]?.(sources[path]) ?? sources[path],
      loader: 'tsx',
      resolveDir: import.meta.dirname,
    }));
  },
};

const APP = `
  import { createRoot } from 'react-dom/client';
  import { of } from 'rxjs';
  import { mount } from 'svelte';
  import { createApp } from 'vue';
  import { files, notes } from './db';
  import InReact from './Notes.tsx';
  import InSvelte from './Notes.svelte';
  import InVue from './Notes.vue';
  import { notesOn, total } from './search';

  const place = () => document.body.appendChild(document.createElement('div'));
  createRoot(place()).render(<InReact topic="tea" />);
  createApp(InVue, { topic: 'tea' }).mount(place());
  mount(InSvelte, { target: place(), props: { topic: 'tea' } });
  notesOn(of('tea')).subscribe((rows) => rows.length && (place().innerHTML = '<p>' + rows[0].text + '</p>'));
  total.subscribe((count) => (document.title = count));

  const photo = await files.upload('cup.png', await new OffscreenCanvas(3, 3).getContext('2d').canvas.convertToBlob());
  await notes.insertMany([{ topic: 'coffee', text: 'Grind' }, { topic: 'tea', text: 'Steep', photo }]);
`;

test('the examples show a new note in React, Vue, Svelte and RxJS', async (t) => {
  const stdin = { contents: APP, loader: 'jsx', resolveDir: import.meta.dirname };
  const options = { ...withSvelte('client'), stdin, plugins: [examples], jsx: 'automatic', define: development };
  const [app] = Object.values(await bundle(undefined, options));
  const tab = await (await browserFor(t, { '/app.js': app })).tab();
  await tab.run(() => {});
  await tab.page.waitForFunction(
    () => document.title === '2' && document.querySelectorAll('p').length === 4 && document.images[0]?.width === 3,
  );
  const texts = await tab.page.evaluate(() => [...document.querySelectorAll('p')].map((p) => p.textContent.trim()));
  assert.deepEqual(texts, Array(4).fill('Steep'));
});
