// Runs the mailbox with sync, all on loopback: a MongoDB in a temporary folder, the handler and the site.
//   --sharded  a cluster of two shards, in place of a replica set
//   --port N   0 takes a free one, which is the default: a browser keeps data by origin, and this server starts empty
//   --no-build uses pkg/dist as it is
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { mongod, npmPackages, run } from './setup.mjs';
import { buildSite, siteHandler } from './site.mjs';

const { values: options } = parseArgs({
  options: { sharded: { type: 'boolean' }, port: { type: 'string', default: '0' }, 'no-build': { type: 'boolean' } },
});
if (!mongod()) {
  console.error('The demo needs mongod on PATH, or micromamba to install it from conda-forge.');
  process.exit(1);
}
npmPackages();
if (!options['no-build']) run(process.execPath, 'scripts/build.mjs');
const { MongoClient } = await import('mongodb');
const { createSyncHandler, toNodeHandler } = await import('satcheldb/server');
const { addSamples, emptyBin } = await import('../www/mailbox/server.mjs');
const { startCluster, startReplicaSet } = await import('../tests/support/deployments.mjs');

const server = createServer();
await once(server.listen(Number(options.port), '127.0.0.1'), 'listening');
const host = `127.0.0.1:${server.address().port}`;
const folder = await buildSite({ folder: mkdtempSync(join(tmpdir(), 'satchel-site-')) });
const mongo = await (options.sharded ? startCluster() : startReplicaSet());
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, async () => {
    await mongo.stop();
    rmSync(folder, { recursive: true, force: true });
    process.exit();
  });
}

const client = new MongoClient(mongo.uri);
const db = client.db('mailbox');
if (options.sharded) await client.db('admin').command({ shardCollection: 'mailbox.messages', key: { _id: 'hashed' } });
await addSamples(db);
void (async () => {
  while (true) await Promise.all([emptyBin(db).catch(console.error), sleep(1000)]);
})();

// Everyone on this machine is one user. A real app checks a token or a cookie here, and filters by owner.
const everything = { read: {}, write: {} };
const authorize = (request) =>
  new URL(request.url).host === host
    ? { user: 'demo', collections: { messages: everything, 'attachments.files': everything } }
    : null;
const [sync, site] = [toNodeHandler(createSyncHandler({ db, authorize })), siteHandler(folder)];
server.on('request', (request, response) => (request.url === '/sync' ? sync : site)(request, response));

console.log(`Two devices, to open side by side:
  http://${host}/mailbox/?sync=a
  http://${host}/mailbox/?sync=b
Their data is in the database 'mailbox' at ${mongo.uri}
Ctrl-C stops the servers and deletes it.`);
