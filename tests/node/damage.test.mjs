// Harm to the files of a folder. SATCHEL_HARMS sets how many rounds of it each file gets, and SATCHEL_SEED where.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { deleteDatabase, GridFSBucket, open } from 'satcheldb';
import { FILES, noise, ORDERS, SECRETS, VERSIONS } from './damaged-folder.mjs';
import { numbered, randomFrom, scratchFolder } from './support.mjs';

const ROUNDS = Number(process.env.SATCHEL_HARMS ?? 1);
const SEED = Number(process.env.SATCHEL_SEED ?? 0);
const DAMAGE = { name: 'MongoDataCorruptionError', code: 900_003 };

// Each damaged folder would print a warning.
process.removeAllListeners('warning');

const edit = (file, change) => fs.writeFileSync(file, change(fs.readFileSync(file)));
const flip = (file, at, bit = 0) => edit(file, (bytes) => bytes.with(at, bytes[at] ^ (1 << bit)));

const HARMS = {
  flip: (file, at) => flip(file, at, at % 8),
  truncate: (file, at) => fs.truncateSync(file, at),
  'zero a sector': (file, at) =>
    edit(file, (bytes) => bytes.fill(0, at & ~511, Math.min(bytes.length, (at | 511) + 1))),
};

function filesIn(path, pattern = /./) {
  const names = fs.readdirSync(path, { recursive: true }).sort();
  return names.filter((name) => pattern.test(name) && fs.statSync(join(path, name)).isFile());
}

const logIn = (path) => join(path, filesIn(path, /^records.*\.log$/).at(-1));

/** Runs `job` on a handle of its own. Its second argument fills with the handle's `error` events. */
async function using(options, job) {
  const events = [];
  const db = open('shop', options).on('error', (error) => events.push(error));
  try {
    return await job(db, events);
  } finally {
    await db.close();
  }
}

/** Gives undefined if the call reports damage. Any other failure is thrown. */
const unlessDamaged = (call) => call.catch((error) => (error.code === DAMAGE.code ? undefined : Promise.reject(error)));

const download = async (db, id) => Buffer.from(await (await new GridFSBucket(db).download(id)).arrayBuffer());

async function isValid(db) {
  for (const name of ['orders', 'fs.files', 'fs.chunks']) {
    if (!(await unlessDamaged(db.command({ validate: name })))?.valid) return false;
  }
  return true;
}

/** Says whether everything could be read. Whatever is read must be what was last written. */
async function isWhole(db) {
  const byCode = db.collection('orders').find().hint('code_1').sort({ _id: 1 });
  const reads = [
    [() => db.collection('orders').find().hint('_id_').toArray(), ORDERS],
    [() => byCode.toArray(), ORDERS],
    ...FILES.map((file, id) => [() => download(db, id), file]),
  ];
  let failures = 0;
  for (const [read, written] of reads) {
    const found = await unlessDamaged(read());
    if (found) assert.ok(isDeepStrictEqual(found, written), `wrong data, of length ${found.length}`);
    else failures++;
  }
  if (failures > 0) assert.equal(await isValid(db), false, 'validate says valid');
  return failures === 0;
}

/** Gives how many orders are left: all of them at once, or those that a repair keeps after a lasting error. */
async function ordersLeft(options) {
  if (await using(options, isWhole)) return ORDERS.length;
  const readable = await using(options, async (db) => {
    assert.equal(await isWhole(db), false, 'the error did not last');
    const partial = await unlessDamaged(db.collection('orders').find({}, { allowPartialResults: true }).toArray());
    await db.command({ repairDatabase: 1 });
    return partial ?? [];
  });
  return using(options, async (db, events) => {
    for (const { name } of await db.listCollections().toArray()) {
      assert.deepEqual((await db.command({ validate: name })).errors, []);
    }
    const kept = await db.collection('orders').find().toArray();
    const isKnown = (order) => [VERSIONS[order._id], VERSIONS.at(-1)].some((it) => isDeepStrictEqual(it, order));
    assert.ok([...readable, ...kept].every(isKnown), 'a document was never written');
    assert.ok(kept.length >= readable.length, `the repair kept ${kept.length} of ${readable.length}`);
    await db.collection('orders').insertOne({ code: 'after' });
    assert.deepEqual(events, []);
    return kept.length;
  });
}

for (const secrecy of Object.keys(SECRETS)) {
  for (const ending of ['close', 'kill']) {
    test(`harm to any file gives all the data or a lasting error (${secrecy}, after a ${ending})`, async (t) => {
      const [sound, path] = ['sound', 'harmed'].map((name) => join(scratchFolder(t), name));
      const writer = spawnSync(process.execPath, [
        join(import.meta.dirname, 'damaged-folder.mjs'),
        sound,
        secrecy,
        ending,
      ]);
      assert.equal(writer.signal ?? writer.status, ending === 'kill' ? 'SIGKILL' : 0, String(writer.stderr));
      assert.equal(filesIn(sound, /^records.*\.ldb$/).length, 2);
      const [random, outcomes] = [randomFrom(SEED + secrecy.length * 10 + ending.length), {}];
      const attempt = async (name, harm, at) => {
        fs.rmSync(path, { recursive: true, force: true });
        fs.cpSync(sound, path, { recursive: true });
        (HARMS[harm] ?? fs.unlinkSync)(join(path, name), at);
        const left = await ordersLeft({ path, ...SECRETS[secrecy] }).catch((cause) => {
          throw new Error(`${harm} ${name} at ${at}: ${cause.message}`, { cause });
        });
        // Only logs and tables hold data.
        if (!/^records.*\.(log|ldb)$/.test(name)) assert.equal(left, ORDERS.length, `${harm} ${name} at ${at}`);
        const outcome = `${harm}: ${left >= ORDERS.length ? 'all' : left > ORDERS.length / 2 ? 'most' : 'less'}`;
        outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
      };
      // LevelDB never reads its diary, which is called LOG.
      for (const name of filesIn(sound, /(?<!LOG|LOG\.old)$/)) {
        await attempt(name, 'delete');
        const { size } = fs.statSync(join(sound, name));
        // Headers, indexes and the newest commits are a small share of a file, and lie at its ends.
        const places = [
          () => random(size),
          () => size - 1 - random(Math.min(size, 600)),
          () => random(Math.min(size, 200)),
        ];
        const count = size > 1000 && name.startsWith('records') ? 2 * ROUNDS : size > 0 ? Math.ceil(ROUNDS / 8) : 0;
        for (let i = 0; i < count; i++) {
          for (const harm of Object.keys(HARMS)) await attempt(name, harm, places[(i % 4) % 3]());
        }
      }
      t.diagnostic(JSON.stringify(outcomes));
    });
  }
}

/** A folder whose log holds `count` awaited inserts. Gives its path. */
async function afterInserts(t, count) {
  const path = join(scratchFolder(t), 'shop.satchel');
  await using({ path }, async (db) => {
    for (const { _id } of numbered(count)) await db.collection('c').insertOne({ _id, mark: `<${_id}>` });
  });
  return path;
}

const idsIn = (db, options) =>
  db
    .collection('c')
    .find({}, options)
    .map(({ _id }) => _id)
    .toArray();
const upTo = (count) => [...Array(count).keys()];

test('a flipped bit in the log costs one commit, and is reported until it is repaired', async (t) => {
  const path = await afterInserts(t, 20);
  flip(logIn(path), fs.readFileSync(logIn(path)).indexOf('<12>'));
  for (const reports of [1, 0]) {
    await using({ path }, async (db, events) => {
      await assert.rejects(idsIn(db), { ...DAMAGE, message: /repairDatabase/ });
      await assert.rejects(db.command({ validate: 'c' }), DAMAGE);
      assert.deepEqual(await idsIn(db, { allowPartialResults: true }), upTo(20).toSpliced(12, 1));
      assert.equal(events.filter(({ message }) => /\.log is damaged.*damaged-1/.test(message)).length, reports);
    });
  }
  assert.equal((await using({ path }, (db) => db.command({ repairDatabase: 1 }))).lostCommits, 1);
  assert.deepEqual(await using({ path }, idsIn), upTo(20).toSpliced(12, 1));
  await deleteDatabase('shop', { path });
  assert.equal(fs.existsSync(path), false);
});

test('a flipped bit in a log that a checkpoint has replaced costs nothing', async (t) => {
  const path = await afterInserts(t, 200);
  flip(logIn(path), fs.readFileSync(logIn(path)).indexOf('<62>'));
  await using({ path, worker: true }, async (db, events) => {
    assert.deepEqual(await idsIn(db), upTo(200));
    assert.deepEqual(
      events.map(({ name }) => name),
      [DAMAGE.name],
    );
  });
});

test('a flipped bit is reported in a folder that has no high-water mark, as those of release 0.1.0', async (t) => {
  const path = await afterInserts(t, 20);
  for (const name of ['high-water', 'spares']) fs.rmSync(join(path, 'lock', name));
  const newest = fs.readFileSync(logIn(path)).indexOf('<19>');
  flip(logIn(path), newest);
  await using({ path }, (db) => assert.rejects(idsIn(db), DAMAGE));
});

test('a write that a crash cut short at any point is not damage', async (t) => {
  const path = join(scratchFolder(t), 'shop.satchel');
  const [before, after, torn] = ['before', 'after', 'torn'].map((name) => `${path}.${name}`);
  await using({ path }, async (db) => {
    await db.collection('c').insertOne({ _id: 0 });
    fs.cpSync(path, before, { recursive: true });
    await db.collection('c').insertOne({ _id: 1, data: noise(50_000, 1) });
    fs.cpSync(path, after, { recursive: true });
  });
  const [start, log] = [fs.statSync(logIn(before)).size, fs.readFileSync(logIn(after))];
  for (const end of [start + 1, start + 7, start + 30, 32_768, 32_770, 32_775, log.length - 1]) {
    // After a power cut, a file may have its new length without the bytes.
    for (const length of end < log.length - 512 ? [end, log.length] : [end]) {
      fs.rmSync(torn, { recursive: true, force: true });
      fs.cpSync(before, torn, { recursive: true });
      fs.writeFileSync(logIn(torn), Buffer.concat([log.subarray(0, end)], length));
      assert.deepEqual(await using({ path: torn }, async (db, events) => [await idsIn(db), events]), [[0], []]);
    }
  }
});

test('damage in a table that opening does not check is found before it is read', async (t) => {
  const path = join(scratchFolder(t), 'shop.satchel');
  const contentOf = (id) => Buffer.alloc(4e6, `file ${id};`);
  await using({ path }, async (db) => {
    for (const id of upTo(12)) await new GridFSBucket(db).upload('file', contentOf(id), { id });
  });
  await using({ path }, (db) => db.ready());
  for (const table of filesIn(path, /\.ldb$/)) {
    const at = fs.readFileSync(join(path, table)).indexOf('file 5;');
    if (at >= 0) flip(join(path, table), at + 1e6);
  }
  await using({ path }, async (db, events) => {
    await assert.rejects(download(db, 5), { code: DAMAGE.code, message: /the file 5/ });
    assert.ok(events.some(({ message }) => message.includes('.ldb is damaged')));
    for (const id of [0, 4, 6, 11]) assert.ok(contentOf(id).equals(await download(db, id)));
  });
});

test('an app with migrations and declared indexes can repair', async (t) => {
  const path = await afterInserts(t, 5);
  const declared = {
    path,
    migrations: { 1: (tx) => tx.collection('c').deleteOne({ _id: 0 }) },
    collections: { c: { indexes: [{ key: { mark: 1 }, unique: true }] } },
  };
  await using(declared, (db) => db.collection('c').insertOne({ _id: 5, mark: '<5>' }));
  flip(logIn(path), fs.readFileSync(logIn(path)).indexOf('<5>'));
  assert.deepEqual(await using({ path }, (db) => idsIn(db, { allowPartialResults: true })), [1, 2, 3, 4]);
  await using(declared, async (db) => {
    await assert.rejects(idsIn(db), DAMAGE);
    assert.equal((await db.command({ repairDatabase: 1 })).lostCommits, 1);
    assert.deepEqual(await idsIn(db), [1, 2, 3, 4]);
  });
});

test('a handle with migrations and declared collections can read what is left, and repair it', async (t) => {
  const options = {
    path: scratchFolder(t),
    migrations: { 1() {} },
    collections: { c: { indexes: [{ key: { a: 1 } }] } },
  };
  await using(options, async (db) => {
    for (const document of numbered(10)) await db.collection('c').insertOne(document);
  });
  const log = logIn(options.path);
  flip(log, fs.statSync(log).size - 600);
  await using(options, async (db) => {
    await assert.rejects(db.collection('c').find().toArray(), DAMAGE);
    const rest = await db.collection('c').find({}, { allowPartialResults: true, batchSize: 2 }).toArray();
    assert.equal(rest.length, 9);
    await db.command({ repairDatabase: 1 });
    assert.deepEqual(await db.collection('c').find().toArray(), rest);
  });
});

test("on macOS, a strict write also empties the drive's cache", async (t) => {
  await using({ path: scratchFolder(t) }, async (db) => {
    await db.collection('c').insertOne({});
    const handle = await fs.promises.open(import.meta.filename);
    const { mock } = t.mock.method(Object.getPrototypeOf(handle), 'sync');
    await handle.close();
    t.mock.property(process, 'platform', 'darwin');
    await db.collection('c').insertOne({}, { writeConcern: { j: false } });
    assert.equal(mock.callCount(), 0);
    await db.collection('c').insertOne({});
    assert.equal(mock.callCount(), 1);
  });
});
