// What the client does before it reaches a server.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { sync } from 'satcheldb/sync';
import { freshDb } from '../node/support.mjs';

test('stop() does not wait for headers() that are still waiting for a sign-in', async (t) => {
  let link;
  await new Promise((asked) => {
    const headers = () => new Promise(() => asked());
    link = sync(freshDb(t), { url: '/sync', collections: ['notes'], headers, fetch: assert.fail });
  });
  await link.stop();
  assert.equal(link.status.state, 'stopped');
});
