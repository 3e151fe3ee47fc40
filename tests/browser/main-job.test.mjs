import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/setup.mjs';
import { sharedBrowser, test } from './support.mjs';

const path = join(root, '../shared/datasets/zips.jsonl');
const text = existsSync(path) ? readFileSync(path, 'utf8') : '';
const { browser, tabs, another } = await sharedBrowser({ files: { '/zips.jsonl': text } });

const ask = async ({ c }) => ({
  count: await c.countDocuments(),
  page: await c.find({ state: 'NY' }).sort({ city: 1, _id: 1 }).skip(20).limit(10).toArray(),
  examined: (await c.find({ state: 'VT' }).explain('executionStats')).executionStats.totalDocsExamined,
  visited: await c.countDocuments({ visits: 1 }),
  largest: await c.aggregate([{ $sortByCount: '$state' }, { $limit: 1 }]).next(),
});

function answersFor(zips) {
  const inState = (state) => zips.filter((zip) => zip.state === state);
  const place = ({ city, _id }) => `${city}\0${_id}`;
  const sizes = [...new Set(zips.map((zip) => zip.state))].map((_id) => ({ _id, count: inState(_id).length }));
  return {
    count: zips.length,
    page: inState('NY')
      .sort((a, b) => (place(a) < place(b) ? -1 : 1))
      .slice(20, 30),
    examined: inState('VT').length,
    visited: zips.filter((zip) => zip.visits === 1).length,
    largest: sizes.sort((a, b) => b.count - a.count)[0],
  };
}

const skip = !text && 'no ../shared/datasets/zips.jsonl';

test('documents, an index, updates and a 50 MB file outlive kill -9', { skip }, async () => {
  const zips = text.trim().split('\n').map(JSON.parse);
  const [tab] = await tabs(1);
  await tab.run(async ({ c }) => {
    const lines = (await (await fetch('/zips.jsonl')).text()).trim().split('\n');
    await c.insertMany(lines.map((line) => JSON.parse(line)));
    await c.createIndex({ state: 1, city: 1 });
  });
  assert.deepEqual(await tab.run(ask), answersFor(zips));

  const change = async ({ c, files, noise, digest }) => {
    const content = noise(50e6);
    const sum = await digest(content);
    await c.updateMany({ state: 'NY' }, { $inc: { visits: 1 } });
    await files.upload('big.bin', new Blob([content]));
    await c.deleteMany({ state: 'TX' });
    return sum;
  };
  const uploaded = await browser.kill(() => tab.run(change));

  const changed = zips
    .filter(({ state }) => state !== 'TX')
    .map((zip) => (zip.state === 'NY' ? { ...zip, visits: 1 } : zip));
  const again = await another();
  assert.deepEqual(await again.run(ask), answersFor(changed));
  const everything = await again.run(async ({ c }) => JSON.stringify(await c.find().toArray()));
  assert.ok(everything === JSON.stringify(changed), 'every document is as it was left');
  assert.equal(await again.run(async ({ files, digest }) => digest(await files.downloadByName('big.bin'))), uploaded);
  await again.run(({ db, validate }) => validate(db));
});
