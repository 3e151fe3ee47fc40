import assert from 'node:assert/strict';
import { test } from 'node:test';
import { browserFor, bundle } from './harness/index.mjs';

test('a page imports, exports, dumps and restores in IndexedDB, and keeps running meanwhile', async (t) => {
  const browser = await browserFor(t, await bundle({ app: 'satcheldb', io: 'satcheldb/io' }));
  const outcome = await (await browser.tab()).run(async ({ GridFSBucket, open }) => {
    const { dump, exportCollection, importFile, restore } = await import('/io.js');
    const rows = Array.from({ length: 20_000 }, (_, i) => `${String(i).padStart(5, '0')},Zoë ${i},${i}.5\n`);
    const csv = `_id,town,at.lat\n${rows.join('')}`;
    const saved = new File([`\ufeff${csv.replaceAll(',', ';').replaceAll('\n', '\r\n')}`], 'towns.csv');

    let turns = 0;
    const timer = setInterval(() => turns++);
    const turnsSeen = new Set();
    const db = open('first');
    const towns = db.collection('towns');
    const { documents } = await importFile(towns, saved, { onProgress: () => turnsSeen.add(turns) });
    clearInterval(timer);

    const zipped = await exportCollection(towns, { format: 'json', gzip: true });
    await importFile(db.collection('again'), zipped.stream());
    await new GridFSBucket(db).upload('towns.csv', new Blob([csv]));
    const copy = open('second');
    await restore(copy, await dump(db, { gzip: true }));
    const bad = await importFile(copy.collection('bad'), new Blob(['{"a":1}\n{"a":}'])).catch((error) => error);
    const cut = await importFile(copy.collection('cut'), zipped.slice(0, 50)).catch((error) => error);
    return {
      documents,
      hasYielded: turnsSeen.size > 1,
      second: await towns.findOne({ _id: '00001' }),
      isSameTable: (await (await exportCollection(copy.collection('again'), { format: 'csv' })).text()) === csv,
      isSameFile: (await (await new GridFSBucket(copy).downloadByName('towns.csv')).text()) === csv,
      bad: [bad.name, bad.line, bad.stored],
      isCutNamed: cut.message.includes('gzip data is damaged or cut short'),
    };
  });
  assert.deepEqual(outcome, {
    documents: 20_000,
    hasYielded: true,
    second: { _id: '00001', town: 'Zoë 1', at: { lat: 1.5 } },
    isSameTable: true,
    isSameFile: true,
    bad: ['ImportError', 2, 1],
    isCutNamed: true,
  });
});
