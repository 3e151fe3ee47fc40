// Records the samples, once, with a built checkout of release 0.1.0:
//
//   node tests/sync/model/record.mjs FOLDER
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { startReplicaSet } from '../../support/deployments.mjs';
import { Device } from './device.mjs';
import { CHUNKS, COLLECTIONS, FILES, ITEMS, NOTES, newDocument } from './documents.mjs';
import { releaseIn } from './release.mjs';
import { writeSample } from './samples.mjs';
import { CLIENTS, Server } from './server.mjs';
import { World } from './world.mjs';

let written = 0;

function choice(kind, collection, id) {
  const n = written++;
  return { candidates: [kind], collection, id, token: `#old${n}`, amount: 4, code: 100 + n, slot: 100 + n };
}

const existing = (collection, id) => newDocument(choice('insert', collection, id), 0);

/** None has a guard, since that release did not store filters. */
const SCRIPTS = {
  async 'never-synced'({ write }) {
    await write(['insert', ITEMS, 0]);
    await write(['push', ITEMS, 0]);
    await write(['insert', ITEMS, 1], ['insert', NOTES, 1]);
    await write(['setPrice', ITEMS, 1]);
    await write(['replace', NOTES, 1]);
    await write(['upload', FILES, 'file0']);
  },
  async unsent({ world, device, write }) {
    await world.pullAll(device);
    await write(['insert', ITEMS, 1]);
    await write(['setText', ITEMS, 1]);
    await write(['raisePrice', ITEMS, 0]);
    await write(['setText', NOTES, 0]);
    await write(['push', ITEMS, 0], ['upsert', NOTES, 1]);
    await write(['replace', NOTES, 0]);
    await write(['pushByPipeline', ITEMS, 1]);
    await write(['upload', FILES, 'file1']);
    await write(['delete', NOTES, 1]);
  },
  // The server has applied some writes and rejected an insert. The device has not heard, and builds on that insert.
  async unanswered({ world, device, write }) {
    await world.pullAll(device);
    await write(['upload', FILES, 'file0']);
    await world.pushAll(device);
    await world.pullAll(device);
    await world.writeDirectly(choice('insert', ITEMS, 1));
    await write(['restock', ITEMS, 0]);
    await write(['insert', ITEMS, 1]);
    await write(['push', ITEMS, 0], ['push', NOTES, 0]);
    await world.push(device, 'lost');
    await world.push(device, 'unanswered');
    await write(['setText', ITEMS, 1]);
    await write(['setName', ITEMS, 0]);
    await write(['renameFile', FILES, 'file0']);
  },
};

const folder = resolve(process.argv[2]);
const { createSyncHandler } = await import(pathToFileURL(join(folder, 'pkg/dist/server.js')));
// The handler must have the driver that shares its version of `bson`.
const { BSON, MongoClient } = createRequire(join(folder, 'package.json'))('mongodb');
const release = await (await releaseIn(folder))();
const mongo = await startReplicaSet();
const client = new MongoClient(mongo.uri);
for (const [name, script] of Object.entries(SCRIPTS)) {
  const server = await new Server(client.db(name), createSyncHandler).create();
  const world = new World(server, () => {});
  const device = new Device('old', release, { storage: 'indexeddb' });
  await world.start({ [ITEMS]: [existing(ITEMS, 0)], [NOTES]: [existing(NOTES, 0)] });
  await world.add(device);
  const write = (...writes) =>
    world.write(
      device,
      writes.map((words) => choice(...words)),
    );
  await script({ world, device, write });
  await device.db.close();
  await writeSample(name, device, await server.read([...COLLECTIONS, CHUNKS, CLIENTS, 'satchel.uploads']), BSON.EJSON);
  await server.stop();
  console.log(world.lines.join('\n'));
}
await client.close();
await mongo.stop();
