// The examples of the sync manual, and `npm run demo:sync`, which both need a MongoDB.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { open } from 'satcheldb';
import { sync } from 'satcheldb/sync';
import { root } from '../node/support.mjs';
import { startReplicaSet } from '../support/deployments.mjs';
import { eventually, slow } from './support.mjs';

test('the examples in the sync manual run', slow, async (t) => {
  const mongo = await startReplicaSet();
  t.after(mongo.stop);
  const pages = ['sync.md', 'sync-writes.md'].map((page) => readFileSync(join(root, 'docs', page), 'utf8'));
  const blocks = pages.join('').matchAll(/^```js \w+\n(.*?)^```/gms);
  const [server, ...client] = Array.from(blocks, ([, code]) => code);
  const input = `
    const [user, userOf, getToken, show] = ['ann', (token) => token, () => 'ann', (text) => console.log(text)];
    const migrations = {};
    ${server}
    await new Promise((resolve) => server.once('listening', resolve));
    ${client
      .join('')
      .replaceAll("'/sync'", "'http://127.0.0.1:' + server.address().port")
      .replace('{ migrations }', "{ migrations, storage: 'memory' }")}
    console.log((await client.db('app').collection('notes').findOne()).text);
    await db.close();
    await handler.close();
    await client.close();
    server.close().closeAllConnections();`;
  const env = { ...process.env, MONGODB_URI: mongo.uri, PORT: '0' };
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', input], {
    cwd: root,
    env,
  });
  assert.match(stdout, /syncing, 1 unsent.*products tea: this write is not allowed.*Milk/s);
});

test('the demo serves the mailbox, and syncs its messages', slow, async (t) => {
  const options = { cwd: root, stdio: ['ignore', 'pipe', 'inherit'] };
  const demo = spawn(process.execPath, ['scripts/demo-sync.mjs', '--no-build'], options);
  const exited = once(demo, 'exit');
  const devices = ['a', 'b'].map((name) => open(name, { storage: 'memory' }));
  t.after(async () => {
    await Promise.all(devices.map((db) => db.close()));
    demo.kill();
    await exited;
  });
  const [link] = /http:\S+/.exec(await Promise.race([once(demo.stdout, 'data'), exited]));
  assert.match(await (await fetch(link)).text(), /<script type="module"/);
  for (const db of devices) sync(db, { url: new URL('/sync', link), collections: ['messages'] });
  await devices[0].collection('messages').insertOne({ _id: 1 });
  await eventually(async () => assert.equal(await devices[1].collection('messages').countDocuments({ _id: 1 }), 1));
});
