// Databases that earlier releases stored must open whole. A failure here needs a migration, never new samples.
import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { ClassicLevel } from 'classic-level';
import { browserFor, bundle } from '../browser/harness/index.mjs';
import { check, SECRETS } from './contents.mjs';

const samples = join(import.meta.dirname, 'samples');

function recordsOf(format, name) {
  const lines = readFileSync(join(samples, format, `${name}.jsonl`), 'utf8')
    .trim()
    .split('\n');
  return lines.map(JSON.parse).map(({ key, isBlob, value }) => ({
    key: Buffer.from(key, 'hex'),
    isBlob,
    value: Buffer.from(value, 'base64'),
  }));
}

function assertWhole(pairs) {
  for (const [found, stored] of JSON.parse(pairs)) assert.deepEqual(found, stored);
}

for (const format of readdirSync(samples)) {
  test(`format ${format} opens from IndexedDB`, async (t) => {
    const tab = await (await browserFor(t, await bundle({ app: './tests/format/page.mjs' }))).tab();
    for (const name of Object.keys(SECRETS)) {
      const records = recordsOf(format, name).map(({ key, isBlob, value }) => [[...key], isBlob, [...value]]);
      const load = async ({ check, withRecords }, name, format, records) => {
        const opening = indexedDB.open(`satcheldb:${name}`, 1);
        opening.onupgradeneeded = () => opening.result.createObjectStore('records');
        opening.onsuccess = () => opening.result.close();
        await withRecords(name, (store) =>
          records.map(([key, isBlob, value]) =>
            store.add(isBlob ? new Blob([new Uint8Array(value)]) : new Uint8Array(value), new Uint8Array(key)),
          ),
        );
        return check(name, format);
      };
      assertWhole(await tab.run(load, name, format, records));
    }
  });

  test(`format ${format} opens from files`, async (t) => {
    const folder = mkdtempSync(join(tmpdir(), 'satcheldb-format-'));
    t.after(() => rmSync(folder, { recursive: true }));
    for (const name of Object.keys(SECRETS)) {
      const level = new ClassicLevel(join(folder, name, 'records'), { keyEncoding: 'view', valueEncoding: 'view' });
      await level.batch(recordsOf(format, name).map(({ key, value }) => ({ type: 'put', key, value })));
      await level.close();
      assertWhole(await check(name, format, { storage: 'file', path: join(folder, name) }));
    }
  });

  test(`the plain sample of format ${format} has pages, a root, a log after it and a Blob`, () => {
    const records = recordsOf(format, 'plain');
    const kinds = records.filter(({ isBlob }) => !isBlob).map(({ value }) => value[1]);
    for (const kind of [1, 2, 3, 4]) assert.ok(kinds.includes(kind), `no record of kind ${kind}`);
    assert.ok(records.some(({ isBlob }) => isBlob));
  });
}
