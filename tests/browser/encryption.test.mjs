import assert from 'node:assert/strict';
import { inAll, sharedBrowser, test } from './support.mjs';

const { tabs, another } = await sharedBrowser();

/** Opens with a passphrase, the key of a seed or nothing. Gives the ids in `c`, or the name of the error. */
async function tryWith({ open, name, keyFrom }, secret) {
  const options =
    typeof secret === 'number' ? { key: await keyFrom(secret) } : secret == null ? {} : { passphrase: secret };
  const db = open(name, options);
  return db
    .collection('c')
    .distinct('_id')
    .catch((error) => error.name)
    .finally(() => db.close());
}

async function create({ open, name, keyFrom }, secret) {
  globalThis.vault = open(name, typeof secret === 'number' ? { key: await keyFrom(secret) } : { passphrase: secret });
  await vault.collection('c').insertOne({ _id: 1 });
}

test('a passphrase opens a database in any tab, and nothing else does', async () => {
  const [a, b] = await tabs(2);
  await a.run(create, 'caf\u00e9');
  assert.deepEqual(await b.run(tryWith, 'cafe\u0301'), [1]);
  // Also beside the handle that is open.
  for (const tab of [a, b]) {
    assert.equal(await tab.run(tryWith, 'cafe'), 'MongoWrongKeyError');
    assert.equal(await tab.run(tryWith, 1), 'MongoWrongKeyError');
    assert.equal(await tab.run(tryWith, null), 'MongoKeyRequiredError');
  }
  assert.equal((await b.run(({ c, failure }) => failure(c.insertOne({})))).name, 'MongoKeyRequiredError');
  assert.deepEqual(await a.run(() => vault.collection('c').distinct('_id')), [1]);
});

test('a plain database refuses a secret, rather than pass for an encrypted one', async () => {
  const [a, b] = await tabs(2);
  await a.run(({ c }) => c.insertOne({ _id: 1 }));
  assert.equal(await b.run(tryWith, 1), 'MongoNotEncryptedError');
  assert.equal((await a.run(({ db, failure }) => failure(db.changePassphrase('x')))).name, 'MongoNotEncryptedError');
});

test('of tabs that create a database at once, one secret wins and the others store nothing', async () => {
  const racers = await tabs(3);
  for (let round = 0; round < 6; round++) {
    const insert = async ({ open, name, keyFrom, failure, sleep }, position, round, at) => {
      const seed = (position + round) % 3;
      const db = open(`${name}-${round}`, { ...(seed && { key: await keyFrom(seed) }) });
      await failure(db.ready());
      await sleep(at - Date.now());
      const error = await failure(db.collection('c').insertOne({ _id: position }));
      globalThis.ids = () => db.collection('c').distinct('_id');
      return error?.codeName ?? 'stored';
    };
    const outcomes = await inAll(racers, insert, round, Date.now() + 150);
    assert.equal(
      outcomes.filter((outcome) => /^(WrongKey|KeyRequired|NotEncrypted)$/.test(outcome)).length,
      2,
      `${outcomes}`,
    );
    const winner = outcomes.indexOf('stored');
    assert.deepEqual(await racers[winner].run(() => ids()), [winner]);
  }
});

test('changing the secret rewrites one record, shuts the old secret out, and leaves open tabs working', async () => {
  const [a, b, late] = await tabs(3);
  await a.run(create, 1);
  await b.run(async ({ open, name, keyFrom }) => {
    globalThis.vault = await open(name, { key: await keyFrom(1) }).ready();
  });
  const keyRecords = await a.run(async ({ name, records, AREA }) => {
    await vault.changePassphrase('second');
    return (await records(name)).filter(({ key }) => key[0] === AREA.key).length;
  });
  assert.equal(keyRecords, 1);
  await b.run(() => vault.collection('c').insertOne({ _id: 2 }));
  assert.equal(await late.run(tryWith, 1), 'MongoWrongKeyError');
  assert.deepEqual(await late.run(tryWith, 'second'), [1, 2]);
  const stale = await b.run(({ failure }) => failure(vault.changePassphrase('from a tab that knows only the old one')));
  assert.equal(stale.name, 'MongoWrongKeyError');
  await a.run(async ({ keyFrom }) => vault.changePassphrase(await keyFrom(3)));
  assert.deepEqual(await late.run(tryWith, 3), [1, 2]);
});

test('of two changes at once, one succeeds', async () => {
  const pair = await tabs(2);
  await pair[0].run(create, 1);
  await inAll(pair, async ({ open, name, keyFrom }) => {
    globalThis.vault = await open(name, { key: await keyFrom(1) }).ready();
  });
  const errors = await inAll(pair, async ({ keyFrom, failure }, i) =>
    failure(vault.changePassphrase(await keyFrom(2 + i))),
  );
  const late = await another();
  assert.deepEqual(errors.map((error) => error?.name ?? 'changed').sort(), ['MongoWrongKeyError', 'changed']);
  assert.deepEqual(await late.run(tryWith, 2 + errors.indexOf(null)), [1]);
});

for (const [what, area] of [
  ['the key record', 'key'],
  ['a revision', 'revision'],
]) {
  test(`damage to ${what} is not taken for a wrong key`, async () => {
    const [tab] = await tabs(1);
    await tab.run(create, 1);
    await tab.run(async ({ name, records, damage, AREA }, area) => {
      await vault.close();
      await damage(
        name,
        (await records(name)).findLast(({ key }) => key[0] === AREA[area]),
      );
    }, area);
    assert.equal(await tab.run(tryWith, 1), 'MongoDataCorruptionError');
    assert.equal(await tab.run(tryWith, 2), area === 'key' ? 'MongoDataCorruptionError' : 'MongoWrongKeyError');
  });
}

test('a file that was tampered with is refused, and the others are readable', async () => {
  const [tab] = await tabs(1);
  await tab.run(create, 1);
  const outcomes = await tab.run(async ({ name, GridFSBucket, noise, records, damage, failure }) => {
    const files = new GridFSBucket(vault);
    const ids = [await files.upload('large', noise(2e6)), await files.upload('small', noise(1e6))];
    await damage(
      name,
      (await records(name)).find(({ size }) => size >= 2e6),
    );
    return Promise.all(ids.map((id) => failure(files.download(id))));
  });
  assert.deepEqual([outcomes[0].code, outcomes[1]], [900_003, null]);
});

test('after storage is cleared, a handle goes on encrypting', async () => {
  const [a, b] = await tabs(2);
  await a.run(create, 1);
  await b.run(({ deleteDatabase, name }) => deleteDatabase(name, { force: true }));
  await a.run(() => vault.collection('c').insertOne({ _id: 2 }));
  assert.deepEqual([await b.run(tryWith, null), await b.run(tryWith, 1)], ['MongoKeyRequiredError', [2]]);
});

/** Uses every part of a database, and says which of its words reached IndexedDB, a lock or a message. */
async function wordsThatLeak({ open, name, keyFrom, GridFSBucket, intercept, noise, range, record, until }, seed) {
  const sent = [];
  const spies = [
    [IDBObjectStore, 'put'],
    [IDBObjectStore, 'add'],
    [IDBObjectStore, 'get'],
    [BroadcastChannel, 'postMessage'],
    [LockManager, 'request'],
  ].map(([Class, method]) => intercept(Class.prototype, method, (call, _, ...args) => sent.push(...args) && call()));
  // Each word has letters of its own, so that compression leaves its first use whole.
  const words = { collection: 'qwzxkvjb', field: 'ypfmghdc', value: 'QWZXKVJB', file: 'YPFMGHDC', content: '73920581' };
  const db = open(`${name}-${seed}`, { ...(seed && { key: await keyFrom(seed) }), cacheBytes: 1 << 20 });
  const c = db.collection(words.collection);
  await c.watch().ready();
  await c.createIndex({ [words.field]: 1 });
  const seen = await record(c.find().limit(1));
  await c.insertOne({ [words.field]: words.value });
  await db.transaction((tx) =>
    tx
      .collection(words.collection)
      .insertMany(range(2000, (i) => ({ [words.field]: words.value, padding: noise(1000, i) }))),
  );
  for (const size of [10, 1e5]) await new GridFSBucket(db).upload(words.file, new Blob([words.content, noise(size)]));
  await until(() => seen.length > 1);
  await db.close();
  for (const restore of spies) restore();
  const parts = sent.map((part) =>
    part instanceof Blob || ArrayBuffer.isView(part) ? part : String(JSON.stringify(part)),
  );
  const everything = new TextDecoder('latin1').decode(await new Blob(parts).arrayBuffer());
  return Object.keys(words).filter((kind) => everything.includes(words[kind]));
}

test('no document, key, collection name or file content is readable in storage or between tabs', async () => {
  const [tab] = await tabs(1);
  assert.deepEqual(await tab.run(wordsThatLeak, 0), ['collection', 'field', 'value', 'file', 'content']);
  assert.deepEqual(await tab.run(wordsThatLeak, 1), []);
  const nonces = await tab.run(async ({ name, records, bytesOf, AREA }) => {
    const sealed = (await records(`${name}-1`)).filter(({ key }) => key[0] !== AREA.key);
    const starts = await Promise.all(sealed.map(async (record) => (await bytesOf(record)).slice(0, 15)));
    return starts.map((start) => start[1] === 0x80 && start.join());
  });
  assert.ok(nonces.length > 30 && nonces.every(Boolean) && new Set(nonces).size === nonces.length);
});
