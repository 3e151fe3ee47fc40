// What the jobs of browser.test.mjs have in the page.
import { createElement, StrictMode } from 'react';
import { flushSync } from 'react-dom';
import { createRoot } from 'react-dom/client';
import { open } from 'satcheldb';
import { until } from '../support/until.mjs';

export { Activity, createElement as h } from 'react';
export { hydrateRoot } from 'react-dom/client';
export { renderToString } from 'react-dom/server';
export { GridFSBucket, ObjectId } from 'satcheldb';
export { useFileUrl, useLiveQuery } from 'satcheldb/react';
export * as composables from 'satcheldb/vue';
export * as svelte from 'svelte';
export * as vue from 'vue';
export * as vueServer from 'vue/server-renderer';
export { default as Notes } from './Notes.svelte';
export { until };

export const freshDb = () => open(crypto.randomUUID());
export const container = () => document.body.appendChild(document.createElement('div'));

/** Calls a hook in a component under StrictMode, and keeps what each render had. */
export function mountHook(useHook, props, wrap = (element) => element) {
  const root = createRoot(container());
  const hook = { renders: [], unmount: () => root.unmount() };
  // biome-ignore lint/correctness/noComponentHookFactories: one for each root
  function Probe(props) {
    hook.now = useHook(props);
    hook.renders.push({ props, ...hook.now });
    return null;
  }
  hook.render = (props) =>
    flushSync(() => root.render(createElement(StrictMode, null, wrap(createElement(Probe, props), props))));
  hook.settled = () => until(() => !hook.now.loading).then(() => hook.now);
  hook.render(props);
  return hook;
}

/** The object URLs that have been made and not revoked. */
export const liveUrls = new Set();
const { createObjectURL, revokeObjectURL } = URL;
URL.createObjectURL = (blob) => {
  const url = createObjectURL(blob);
  liveUrls.add(url);
  return url;
};
URL.revokeObjectURL = (url) => {
  liveUrls.delete(url);
  revokeObjectURL(url);
};
