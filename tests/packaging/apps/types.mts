import * as threads from 'node:worker_threads';
import { type Db, deleteDatabase, open } from 'satcheldb';
import { connect, serve } from 'satcheldb/remote';
import { open as openSlim, setWasm } from 'satcheldb/slim';

type Shop = { orders: { total: number } };

const db = open<Shop>('shop', {
  worker: () => new Worker('worker.js'),
  migrations: { 1: (tx) => tx.collection('orders').updateMany({}, { $rename: { sum: 'total' } }) },
});
db.on('versionchange', ({ newVersion }) => newVersion.toFixed());

for (const port of [new MessageChannel().port1, new threads.MessageChannel().port1, new threads.Worker('worker.js')]) {
  serve(db, port);
  const remote: Db<Shop> = connect<Shop>(port);
  // @ts-expect-error: a total is a number
  remote.collection('orders').insertOne({ total: 'twelve' });
}

setWasm(fetch('satcheldb.wasm'));
openSlim('shop', { path: 'data', worker: new threads.Worker('worker.js') }) satisfies Db;
deleteDatabase('shop', { path: 'data', force: true });
// @ts-expect-error: there is no such storage
open('shop', { storage: 'opfs' });
