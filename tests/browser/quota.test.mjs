// A real quota, used up.
import assert from 'node:assert/strict';
import { launchSelected } from './harness/browser.mjs';
import { documentsIn, kind, sharedBrowser, test } from './support.mjs';

const QUOTA = Number(process.env.SATCHEL_QUOTA_MB ?? 2) << 20;

const { tabs, another, browser } = await sharedBrowser({
  firefox: (profile) => launchSelected(profile, { 'dom.quotaManager.temporaryStorage.fixedLimit': QUOTA >> 10 }),
});

/** A tab on an origin that stores nothing else. Chromium's limit lasts as long as the tab that set it. */
async function limitedTab() {
  const [keeper, tab] = await tabs(2);
  if (kind === 'chromium') {
    const devtools = await keeper.devtools();
    await devtools.send('Storage.overrideQuotaForOrigin', { origin: browser.origin, quotaSize: QUOTA });
  }
  await keeper.run(() => fetch('/clear-site-data').then(() => {}));
  // Firefox calls itself Chromium on some sites, and must be no less safe there.
  await tab.run(() => {
    Object.defineProperty(navigator, 'userAgentData', { value: { brands: [{ brand: 'Chromium', version: '143' }] } });
  });
  await tab.run(({ db }) => db.collection('kept').insertOne({ _id: 'early' }));
  return tab;
}

/** Inserts until the quota is used up. Gives how many inserts succeeded, and the error of the next. */
async function fill({ c, noise, failure }, size) {
  for (let count = 0; count * size < 1e9; count++) {
    const error = await failure(c.insertOne({ _id: count, data: noise(size, count) }));
    if (error) return { count, error: error.name };
  }
}

const countIn = (tab) => tab.run(({ c }) => c.countDocuments());
const insertOne = ({ c, noise }) => c.insertOne({ _id: 'after', data: noise(100_000) });

test('a write that does not fit is a quota error, and leaves no trace', async () => {
  const tab = await limitedTab();
  const { errors, seen } = await tab.run(async ({ c, files, range, noise, failure, record }, quota) => {
    const seen = await record(c.find());
    const errors = [
      await failure(c.insertMany(range(Math.ceil(quota / 4000), (_id) => ({ _id, data: noise(10_000, _id) })))),
      await failure(files.upload('large', noise(quota + 7e6))),
    ];
    return { errors: errors.map((error) => error?.name), seen };
  }, QUOTA);
  assert.deepEqual([errors, seen], [['MongoQuotaExceededError', 'MongoQuotaExceededError'], [[]]]);
  assert.deepEqual([await countIn(tab), await documentsIn(tab, 'fs.chunks')], [0, []]);
  assert.deepEqual(await documentsIn(tab, 'kept'), [{ _id: 'early' }]);
  await tab.run(insertOne);
});

test('every upload that resolved can be read', async () => {
  const tab = await limitedTab();
  const outcomes = await tab.run(
    async ({ files, noise, digest, failure }, size) => {
      const outcomes = [];
      for (let id = 0; id < 8; id++) {
        const refusal = await failure(files.upload('file', noise(size, id), { id }));
        const stored = await files.download(id).then(digest, (error) => error.code);
        outcomes.push(`${refusal?.name ?? 'resolved'}, ${stored === (await digest(noise(size, id))) || stored}`);
      }
      return outcomes;
    },
    (QUOTA / 8) * 3,
  );
  assert.deepEqual([...new Set(outcomes)], ['resolved, true', 'MongoQuotaExceededError, ENOENT'], outcomes.join('; '));
});

test('a full database opens and reads after a reload, and can be deleted', async () => {
  const tab = await limitedTab();
  const { count, error } = await tab.run(fill, 20_000);
  assert.deepEqual([error, count > 20, await countIn(tab)], ['MongoQuotaExceededError', true, count]);
  await tab.close();
  const again = await another();
  assert.equal((await documentsIn(again, 'kept')).length + (await countIn(again)), 1 + count);
  await again.run(({ db, validate }) => validate(db));
  await again.run(({ deleteDatabase, name }) => deleteDatabase(name));
  await again.run(insertOne);
});

const WAYS_OUT = {
  'dropping a collection': ({ c }) => c.drop(),
  'deleting documents': ({ c }) => c.deleteMany({ _id: { $gte: 10 } }),
};

for (const [way, free] of Object.entries(WAYS_OUT)) {
  test(`after a quota error, ${way} makes room on the same handle`, async () => {
    const tab = await limitedTab();
    assert.equal((await tab.run(fill, 20_000)).error, 'MongoQuotaExceededError');
    await tab.run(free);
    await tab.run(insertOne);
    await tab.run(({ db, validate }) => validate(db));
  });
}
