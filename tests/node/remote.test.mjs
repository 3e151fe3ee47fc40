import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { describe, test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { GridFSBucket, MongoServerError, open } from 'satcheldb';
import { connect, MongoNetworkError, serve } from 'satcheldb/remote';
import { until } from '../support/until.mjs';
import { freshDb, numbered } from './support.mjs';

/** Two ends like Electron's MessagePortMain: events with `data`, nothing before `start()`, no Blobs, no transfers. */
function electronPorts() {
  const ports = [0, 1].map((side) => {
    const port = new EventEmitter();
    const started = once(port, 'started');
    return Object.assign(port, {
      started,
      start: () => port.emit('started'),
      close: () => ports.forEach((end) => void setImmediate(() => end.emit('close'))),
      postMessage(message, transfer) {
        assert.equal(transfer, undefined);
        assert.ok(message.items.every((item) => !item.attachments?.some((piece) => piece instanceof Blob)));
        const [data, other] = [structuredClone(message), ports[1 - side]];
        other.started.then(() => setImmediate(() => other.emit('message', { data })));
      },
    });
  });
  return { port1: ports[0], port2: ports[1] };
}

function overPorts(t, { port1, port2 }, db = freshDb(t)) {
  const stop = serve(db, port1);
  t.after(() => port1.close());
  return { db, remote: connect(port2), stop };
}

const WAYS = {
  'a MessagePort': (t) => overPorts(t, new MessageChannel()).remote,
  "a port of Electron's shape": (t) => overPorts(t, electronPorts()).remote,
  'worker: true': (t) => freshDb(t, { worker: true }),
  "the app's own worker": (t) =>
    freshDb(t, { worker: () => new Worker(new URL(import.meta.resolve('satcheldb/worker'))) }),
};

for (const [way, reach] of Object.entries(WAYS)) {
  describe(`through ${way}`, () => {
    test('calls keep their order, and errors their class and details', async (t) => {
      const db = reach(t);
      const [, , renamed] = await Promise.all([
        db.collection('a').insertMany(numbered(20_000)),
        db.collection('a').deleteMany({ _id: { $gte: 15_000 } }),
        db.collection('a').rename('b'),
      ]);
      assert.deepEqual(await renamed.find().batchSize(4000).toArray(), numbered(15_000));
      assert.match(db.databaseName, /^test/);
      const error = await renamed.insertOne({ _id: 7 }).catch((thrown) => thrown);
      assert.ok(error instanceof MongoServerError);
      assert.deepEqual([error.code, error.keyValue], [11000, { _id: 7 }]);
    });

    test('transactions, live queries and change streams work', async (t) => {
      const db = reach(t);
      const [counts, changes] = [[], db.collection('c').watch()];
      db.live((db) => db.collection('c').countDocuments()).subscribe((count) => counts.push(count));
      await until(() => counts.length > 0);
      const failing = db.transaction(async (tx) => {
        await tx.collection('c').insertOne({ _id: 'never' });
        throw new Error('no');
      });
      await assert.rejects(failing, /no/);
      await db.transaction((tx) => tx.collection('c').insertMany(numbered(2)));
      assert.deepEqual((await changes.next()).fullDocument, { _id: 0 });
      await until(() => counts.length > 1);
      assert.deepEqual(counts, [0, 2]);
      await db.close();
    });

    test('files go both ways', async (t) => {
      const [files, content] = [new GridFSBucket(reach(t)), randomBytes(9_000_000)];
      const [large, small] = await Promise.all([files.upload('large', content), files.upload('small', 'text')]);
      assert.ok(content.equals(Buffer.from(await (await files.download(large)).arrayBuffer())));
      assert.equal(await new Response(files.openDownloadStream(small)).text(), 'text');
    });
  });
}

/** Opens one of each thing that a client can hold. Gives the check that all of them are gone from the engine. */
async function holdEverything(db, remote) {
  await remote.collection('c').insertMany(numbered(10));
  const cursor = remote.collection('c').find().batchSize(1);
  await cursor.next();
  const session = remote.startSession();
  session.startTransaction();
  await remote.collection('c').insertOne({ _id: 'uncommitted' }, { session });
  const writer = new GridFSBucket(remote).openUploadStream('unfinished').getWriter();
  await writer.write(new Uint8Array(5_000_000));
  await until(() => db.collection('fs.chunks').countDocuments());
  await remote.command({ find: 'c', live: 7 });
  const waiting = db.command({ awaitLive: 7 });
  const id = cursor.id;
  return async () => {
    await waiting;
    await until(async () => (await db.collection('fs.chunks').countDocuments()) === 0);
    await assert.rejects(db.command({ getMore: id, collection: 'c' }), { codeName: 'CursorNotFound' });
    const commit = db.command({ commitTransaction: 1, lsid: session.id, txnNumber: 1, autocommit: false });
    await assert.rejects(commit, { codeName: 'NoSuchTransaction' });
  };
}

test('a closed port releases what it held, and closes the handle at its other end', async (t) => {
  const ports = new MessageChannel();
  const { db, remote } = overPorts(t, ports);
  const expectReleased = await holdEverything(db, remote);
  const closed = new Promise((resolve) => remote.on('close', resolve));
  const pending = remote.command({ awaitLive: 8 });
  ports.port2.close();
  await assert.rejects(pending, MongoNetworkError);
  await Promise.all([closed, expectReleased()]);
  await assert.rejects(remote.ready(), { name: 'MongoNotConnectedError' });
});

test('so does a port that falls silent, as those of browsers do', async (t) => {
  t.mock.timers.enable({ apis: ['setInterval'] });
  const ports = electronPorts();
  const { db, remote } = overPorts(t, ports);
  const expectReleased = await holdEverything(db, remote);
  const pending = assert.rejects(remote.command({ awaitLive: 8 }), {
    name: 'MongoNetworkError',
    message: /30 seconds/,
  });
  const wait = async (seconds) => {
    for (let waited = 0; waited < seconds; waited += 10) {
      t.mock.timers.tick(10_000);
      for (let turn = 0; turn < 5; turn++) await new Promise(setImmediate);
    }
  };
  await wait(120);
  assert.ok(await db.collection('fs.chunks').countDocuments(), 'an end that answers keeps what it holds');
  ports.port1.postMessage = ports.port2.postMessage = () => {};
  await wait(50);
  await Promise.all([pending, expectReleased()]);
});

test('a handle that closes leaves the port to others; a server that stops first answers what was asked', async (t) => {
  const ports = new MessageChannel();
  const { db, remote, stop } = overPorts(t, ports);
  const expectReleased = await holdEverything(db, remote);
  await remote.close();
  await expectReleased();

  const second = connect(ports.port2, { promoteValues: false });
  assert.equal((await second.collection('c').findOne())._id._bsontype, 'Int32');
  const closed = new Promise((resolve) => second.on('close', resolve));
  ports.port1.once('message', stop);
  assert.ok((await second.collection('c').insertOne({})).acknowledged);
  await closed;
});

test('the server may start late, on a worker that has dropped earlier messages', async (t) => {
  const { port1, port2 } = new MessageChannel();
  const ready = connect(port2).ready();
  await once(port1, 'message');
  const db = freshDb(t, { migrations: { 1: () => assert.fail('a bug') } });
  serve(db, port1);
  t.after(() => port1.close());
  await assert.rejects(ready, { name: 'MongoRuntimeError', message: /migration 1 .* a bug/ });
});

test('messages that are not ours are left alone, and bad bytes get an error', async (t) => {
  const ports = new MessageChannel();
  const { remote } = overPorts(t, ports);
  for (const message of [null, 'text', { satcheldb: 'client' }]) ports.port2.postMessage(message);
  await remote.ready();
  for (const value of ['text', new Uint8Array(0), Uint8Array.of(9, 0, 0, 0, 3, 97, 0, 255, 255, 255, 255, 1)]) {
    ports.port2.postMessage({ satcheldb: 'client', conversation: 1, items: [{ id: 1, method: 'execute', value }] });
    const [{ items }] = await once(ports.port2, 'message');
    assert.ok(items[0].failed || Buffer.from(items[0].value).includes('InvalidBSON'));
  }
  assert.throws(() => connect({}), /postMessage/);
  assert.throws(() => serve(ports.port1, remote), /database and then a port/);
});

test('a worker that fails or ends is an error that says so', async (t) => {
  const broken = freshDb(t, { worker: () => new Worker('throw new Error("a typo")', { eval: true }) });
  await assert.rejects(broken.ready(), /could not start its worker \(a typo\).*satcheldb\/worker/);
  const empty = freshDb(t, { worker: () => new Worker('', { eval: true }) });
  await assert.rejects(empty.ready(), /could not start its worker/);

  const worker = new Worker(new URL(import.meta.resolve('satcheldb/worker')));
  const db = await freshDb(t, { worker }).ready();
  assert.throws(() => open(db.databaseName, { storage: 'memory', worker: false }), /another 'worker'/);
  const pending = assert.rejects(db.command({ awaitLive: 1 }), { name: 'MongoEngineCrashError' });
  await worker.terminate();
  await pending;
  await assert.rejects(db.ready(), /was in memory, and a crash took it/);
});
