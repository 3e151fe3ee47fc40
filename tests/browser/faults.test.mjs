// Storage that refuses, disconnects or vanishes, and a wasm that traps.
import assert from 'node:assert/strict';
import { documentsIn, kind, sharedBrowser, test } from './support.mjs';

const { tabs, another } = await sharedBrowser();

/** A tab whose engine has not started yet, on a database that holds one counter. */
async function withCounter() {
  const [first] = await tabs(1);
  await first.run(({ db, c }) => c.insertOne({ _id: 0, n: 0 }).then(() => db.close()));
  await first.close();
  return another();
}

const counter = (n) => [{ _id: 0, n }];

test('one failure to open is overcome; a lasting one is a clear error, and deletes nothing', async () => {
  const tab = await withCounter();
  const error = await tab.run(async ({ db, failOpens, failure }) => {
    const restore = await failOpens(Number.POSITIVE_INFINITY, 'UnknownError');
    return failure(db.ready()).finally(restore);
  });
  assert.equal(error.name, 'MongoStorageError');
  assert.match(error.message, /could not open \(UnknownError.*another process/);
  await tab.run(async ({ failOpens }) => void (await failOpens(1, 'UnknownError')));
  assert.deepEqual(await documentsIn(tab), counter(0));
});

test('where IndexedDB refuses, calls reject, and memory is used only when asked for', async () => {
  const [tab] = await tabs(1);
  const [error, inMemory] = await tab.run(async ({ c, open, name, intercept, failure }) => {
    intercept(IDBFactory.prototype, 'open', () => {
      throw new DOMException('denied', 'SecurityError');
    });
    return [
      await failure(c.insertOne({})),
      await failure(open(name, { storage: 'memory' }).collection('c').insertOne({})),
    ];
  });
  assert.deepEqual([error.name, inMemory], ['MongoStorageError', null]);
  assert.match(error.message, /not allowed to store data/);
});

test('an open that fires no event times out, and the next call tries again', async () => {
  const tab = await withCounter();
  const error = await tab.run(async ({ db, intercept, hurryTimeouts, failure }) => {
    const silent = () => Object.assign(new EventTarget(), { readyState: 'pending' });
    const restores = [intercept(IDBFactory.prototype, 'open', silent), hurryTimeouts()];
    return failure(db.ready()).finally(() => restores.map((restore) => restore()));
  });
  assert.match(error.message, /did not answer within 10 seconds/);
  assert.deepEqual(await documentsIn(tab), counter(0));
});

test('while something else blocks the store, calls time out, and no write lands twice', async () => {
  const tab = await withCounter();
  const errors = await tab.run(async ({ c, name, withRecords, hurryTimeouts, failure }) => {
    await c.findOne();
    let [isBlocking, blocking] = [true];
    await new Promise((resolve) => {
      const keepBusy = (store) =>
        Object.assign(store.count(), { onsuccess: () => resolve(isBlocking && keepBusy(store)) });
      blocking = withRecords(name, keepBusy);
    });
    const restore = hurryTimeouts();
    const errors = [await failure(c.updateOne({}, { $inc: { n: 1 } })), await failure(c.findOne())];
    isBlocking = false;
    restore();
    await blocking;
    return errors;
  });
  for (const error of errors) assert.match(error.message, /did not answer/);
  const [{ n }] = await documentsIn(tab);
  assert.ok(n === 0 || (n === 1 && errors[0].name === 'MongoUnknownCommitResultError'));
});

test('Web Locks that never answer are done without', async () => {
  const tab = await withCounter();
  await tab.run(({ c, intercept, hurryTimeouts }) => {
    intercept(LockManager.prototype, 'request', () => new Promise(() => {}));
    const restore = hurryTimeouts();
    return c.updateOne({}, { $inc: { n: 1 } }).finally(restore);
  });
  assert.deepEqual(await documentsIn(await another()), counter(1));
});

const LOSSES = {
  'the connection is closed under the store': ({ used }) => {
    for (const connection of used) connection.close();
  },
  'every call on the connection fails': ({ used, intercept, connectionLost }) => {
    const dead = new Set(used);
    intercept(IDBDatabase.prototype, 'transaction', (begin, connection) => {
      if (dead.has(connection)) throw connectionLost();
      return begin();
    });
  },
  'the connection is lost before a commit lands': ({ onNextCommit, failWith, connectionLost }) =>
    onNextCommit((_, transaction) => failWith(transaction, connectionLost()).abort()),
  'the connection is lost after a commit has landed': ({ loseNextAnswer }) => loseNextAnswer(),
};

for (const [loss, cause] of Object.entries(LOSSES)) {
  test(`when ${loss}, each write lands once`, async () => {
    const tab = await withCounter();
    const faults = await tab.run(async (app, cause) => {
      const { c, connections, range, faults } = app;
      const used = connections();
      await c.updateOne({}, { $inc: { n: 1 } });
      new Function(`return ${cause}`)()({ ...app, used });
      await Promise.all(range(3, () => c.updateOne({}, { $inc: { n: 1 } })));
      return faults;
    }, String(cause));
    assert.deepEqual([...new Set(faults)], ['StorageDisconnected']);
    assert.deepEqual([await documentsIn(tab), await documentsIn(await another())], [counter(4), counter(4)]);
  });
}

test('a request that fails in the middle of a commit takes the whole commit with it', async () => {
  const tab = await withCounter();
  const error = await tab.run(async ({ c, name, records, intercept, range, noise, failure }) => {
    const [{ key: taken }] = await records(name);
    let puts = 0;
    const restore = intercept(IDBObjectStore.prototype, 'put', (put, store, value) =>
      ++puts === 2 ? store.add(value, taken) : put(),
    );
    return failure(c.insertMany(range(1000, (n) => ({ data: noise(1000, n) })))).finally(restore);
  });
  assert.equal(error.name, 'MongoStorageError');
  assert.deepEqual(await documentsIn(await another()), counter(0));
});

test('a file is stored as bytes where Blobs are refused', async () => {
  const [tab] = await tabs(1);
  const [sent, received, faults] = await tab.run(async ({ files, intercept, noise, digest, faults }) => {
    intercept(IDBObjectStore.prototype, 'put', (put, _, value) => {
      if (value instanceof Blob) throw new DOMException('Error preparing Blob/File data', 'UnknownError');
      return put();
    });
    const id = await files.upload('a', new Blob([noise(1e6)]));
    return [await digest(noise(1e6)), await digest(await files.download(id)), faults];
  });
  assert.deepEqual([received, faults], [sent, []]);
});

test('a file whose commit landed before the connection was lost is stored once', async () => {
  const [tab] = await tabs(1);
  const sizes = await tab.run(async ({ c, files, loseNextAnswer, noise }) => {
    await c.insertOne({});
    loseNextAnswer();
    await files.upload('a', noise(1e6));
    return Promise.all((await files.find().toArray()).map(async ({ _id }) => (await files.download(_id)).size));
  });
  assert.deepEqual(sizes, [1e6]);
});

const WIPES = {
  'site data is cleared': () => fetch('/clear-site-data').then(() => {}),
  'another tab deletes the database': ({ deleteDatabase, name }) => deleteDatabase(name),
};

for (const [wipe, cause] of Object.entries(WIPES)) {
  test(`when ${wipe}, the app is told, screens empty, and nothing old comes back`, async () => {
    const [tab, other] = await tabs(2);
    await tab.run(async ({ c, range, record, failure }) => {
      await c.insertMany(range(1000, (n) => ({ n })));
      globalThis.seen = await record(c.aggregate([{ $count: 'n' }]));
      globalThis.ended = failure((await c.watch().ready()).next());
    });
    await other.run(cause);
    await tab.run(({ until, faults }) => until(() => seen.length > 1 && faults.includes('StorageCleared')));
    assert.deepEqual(await tab.run(() => seen), [[{ n: 1000 }], []]);
    assert.equal((await tab.run(() => ended)).codeName, 'ChangeStreamHistoryLost');
    await tab.run(({ c }) => c.insertOne({ _id: 'new' }));
    assert.deepEqual(await documentsIn(other), [{ _id: 'new' }]);
  });

  test(`when ${wipe}, declared indexes are in force again before the next write`, async () => {
    const [tab, other] = await tabs(2);
    await tab.run(async ({ open, name }) => {
      const db = open(name, { collections: { c: { indexes: [{ key: { email: 1 }, unique: true }] } } });
      globalThis.told = new Promise((resolve) => db.on('error', resolve));
      globalThis.users = db.collection('c');
      await users.insertOne({ email: 'a' });
    });
    await other.run(cause);
    const codes = await tab.run(async ({ failure }) => {
      await told;
      const outcomes = await Promise.all([0, 1].map(() => failure(users.insertOne({ email: 'a' }))));
      return outcomes.map((error) => error?.code ?? 0);
    });
    assert.deepEqual(codes, [0, 11000]);
  });
}

test('listDatabases and deleteDatabase are not blocked by open tabs, and leave other databases alone', async () => {
  const [tab, other] = await tabs(2);
  const names = async ({ listDatabases, name }) =>
    (await listDatabases()).databases
      .map((it) => it.name.replace(name, '*'))
      .filter((it) => it.includes('*'))
      .sort();
  await other.run(async ({ c, open, name }) => {
    await new Promise((resolve) => Object.assign(indexedDB.open(`${name} of another library`), { onsuccess: resolve }));
    await open(`${name}-二`).collection('c').insertOne({});
    await c.insertOne({});
  });
  await tab.run(({ deleteDatabase }) => deleteDatabase('never-made'));
  assert.deepEqual(await tab.run(names), ['*', '*-二']);
  await tab.run(({ deleteDatabase, name }) => deleteDatabase(name));
  // Neither idle upkeep nor closing may bring it back.
  const faults = await other.run(({ db, sleep, faults }) =>
    sleep(700)
      .then(() => db.close())
      .then(() => faults),
  );
  assert.deepEqual([await tab.run(names), faults], [['*-二'], ['StorageDisconnected']]);
});

test("db.storage gives the origin's figures, and close is an event", async () => {
  const [tab] = await tabs(1);
  const { usage, quota, granted, persisted, after } = await tab.run(async ({ db, c, noise, failure }) => {
    await c.insertOne({ data: noise(1e6) });
    const state = { ...(await db.storage.estimate()), granted: await db.storage.persist() };
    await new Promise((resolve) => db.once('close', resolve).close());
    return { ...state, persisted: await db.storage.persisted(), after: await failure(c.findOne()) };
  });
  assert.ok(usage > 0 && quota > usage, `${usage} of ${quota} in ${kind}`);
  assert.deepEqual([typeof granted, persisted, after.name], ['boolean', granted, 'MongoNotConnectedError']);
});

for (const isEncrypted of [false, true]) {
  test(`a trap at any point of ${isEncrypted ? 'an encrypted' : 'a'} write stores it whole or not at all`, async (t) => {
    const [tab] = await tabs(1);
    const outcomes = await tab.run(
      async ({ open, name, keyFrom, watchWasm, failure, validate, noise, range, until }, isEncrypted) => {
        const wasm = watchWasm();
        const db = open(`${name}-trapped`, { ...(isEncrypted && { key: await keyFrom(1) }) });
        const c = db.collection('c');
        await c.createIndex({ n: 1 });
        await c.insertMany(range(100, (_id) => ({ _id, n: 0, padding: noise(1500, _id) })));
        const outcomes = { lost: 0, stored: 0, events: 0 };
        db.on('error', (error) => (outcomes.events += error.name === 'MongoEngineCrashError'));
        for (let calls = 0, n = 0; ; calls += 1 + (calls >> 5)) {
          wasm.trapAfter = calls;
          const error = await failure(c.updateMany({}, { $inc: { n: 1 } }));
          wasm.trapAfter = Number.POSITIVE_INFINITY;
          if (error && error.name !== 'MongoEngineCrashError') throw new Error(error.message);
          if (error) await until(async () => (await navigator.locks.query()).held.length === 0);
          await validate(db);
          const values = await c.distinct('n');
          if (values.length !== 1 || ![n + 1, error && n].includes(values[0])) throw new Error(`${n} became ${values}`);
          if (!error) return outcomes;
          outcomes[values[0] === n ? 'lost' : 'stored']++;
          [n] = values;
        }
      },
      isEncrypted,
    );
    t.diagnostic(JSON.stringify(outcomes));
    assert.ok(outcomes.lost > 10 && outcomes.stored > 0 && outcomes.events >= outcomes.lost + outcomes.stored);
  });
}

test('a trap at any point of opening leaves a handle that works', async () => {
  const tab = await withCounter();
  const traps = await tab.run(async ({ db: unused, open, name, watchWasm, failure }) => {
    // Or it would keep the engine open from one round to the next.
    await unused.close();
    const wasm = watchWasm();
    for (let traps = 0; ; traps++) {
      const db = open(name);
      wasm.trapAfter = traps * 5;
      const error = await failure(db.ready());
      wasm.trapAfter = Number.POSITIVE_INFINITY;
      if (!error) return traps;
      await db.collection('c').updateOne({}, { $inc: { n: 1 } });
      await db.close();
    }
  });
  assert.ok(traps > 10);
  assert.deepEqual(await documentsIn(await another()), counter(traps));
});

test('a database that was created without its object store is given one', async () => {
  const pair = await tabs(2);
  await pair[0].run(
    ({ name }) =>
      new Promise((resolve) => {
        indexedDB.open(`satcheldb:${name}`).onsuccess = ({ target }) => resolve(target.result.close());
      }),
  );
  await Promise.all(
    pair.map((tab) => tab.run(({ c }) => c.updateOne({ _id: 0 }, { $inc: { n: 1 } }, { upsert: true }))),
  );
  assert.deepEqual(await documentsIn(pair[0]), counter(2));
});

test('after a trap, live queries and change streams go on, and an open transaction fails', async () => {
  const [tab, other] = await tabs(2);
  const commit = await tab.run(async ({ db, c, watchWasm, record, failure, until }) => {
    const wasm = watchWasm();
    globalThis.seen = await record(c.find());
    globalThis.changes = [];
    await c
      .watch()
      .on('change', (event) => changes.push(event.documentKey._id))
      .ready();
    const session = db.startSession();
    session.startTransaction();
    await c.insertOne({ _id: 'in the transaction' }, { session });
    // This query is between two of its reads when the trap comes.
    const [resume, midway] = [Promise.withResolvers(), Promise.withResolvers()];
    globalThis.counts = [];
    const slow = db.live(async (live) => {
      const count = await live.collection('c').countDocuments();
      midway.resolve();
      await resume.promise;
      return count + (await live.collection('d').countDocuments());
    });
    slow.subscribe((count) => counts.push(count));
    await midway.promise;
    wasm.trapAfter = 0;
    await failure(c.findOne());
    resume.resolve();
    await until(() => counts.length > 0);
    return failure(session.commitTransaction());
  });
  assert.equal(commit.codeName, 'NoSuchTransaction');
  await other.run(({ c }) => c.insertOne({ _id: 1 }));
  await tab.run(({ until }) => until(() => seen.at(-1).length === 1 && counts.at(-1) === 1 && changes.length > 0));
  assert.deepEqual(await tab.run(() => [seen.at(-1), changes]), [[{ _id: 1 }], [1]]);
});
