import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { randomFrom } from '../node/support.mjs';
import { kind } from './harness/browser.mjs';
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

// SATCHEL_IO_FULL=1 imports 200 MB under the default budget.
const [FILE_MB, CACHE_MB] = process.env.SATCHEL_IO_FULL ? [200, 128] : [80, 4];
/** The engine's stack, tables and work in hand, and what the collector has yet to free. */
const [WASM_EXTRA_MB, SCRIPT_MB] = [64, 128];

function* orderLines(bytes) {
  const random = randomFrom(1);
  const word = () => random(36 ** 5).toString(36);
  for (let sent = 0; sent < bytes;) {
    const lines = Array.from({ length: 1000 }, () => {
      const items = Array.from({ length: 1 + random(4) }, () => ({
        sku: word(),
        qty: random(9),
        price: random(1e4) / 100,
      }));
      const placed = { $date: new Date(1.7e12 + random(2e9)).toISOString() };
      return `${JSON.stringify({ customer: word(), placed, items, note: Array.from({ length: 20 }, word).join(' ') })}\n`;
    }).join('');
    sent += lines.length;
    yield lines;
  }
}

const needsDevtools = { skip: kind !== 'chromium' && 'only Chromium tells the size of its heap' };

test('a file far larger than the cache is imported in little more memory', needsDevtools, async (t) => {
  const lines = (_, response) => Readable.from(orderLines(FILE_MB * 1e6)).pipe(response);
  const browser = await browserFor(t, {
    ...(await bundle({ app: 'satcheldb', io: 'satcheldb/io' })),
    '/orders': lines,
  });
  const tab = await browser.tab();
  const devtools = await tab.devtools();
  const importing = tab.run(
    async ({ open }, cacheBytes) => {
      const { importFile } = await import('/io.js');
      const memories = [];
      const { instantiate } = WebAssembly;
      WebAssembly.instantiate = async (...args) => {
        const made = await instantiate(...args);
        memories.push((made.instance ?? made).exports.memory);
        return made;
      };
      const orders = open('large', { cacheBytes }).collection('orders');
      const { documents } = await importFile(orders, await (await fetch('/orders')).blob());
      // A wasm memory never shrinks, so its last size is its peak.
      return { documents, stored: await orders.countDocuments(), wasm: memories.at(-1).buffer.byteLength / 2 ** 20 };
    },
    CACHE_MB * 2 ** 20,
  );

  let script = 0;
  while (!(await Promise.race([importing, sleep(20)]))) {
    const { usedSize, backingStorageSize } = await devtools.send('Runtime.getHeapUsage');
    script = Math.max(script, (usedSize + backingStorageSize) / 2 ** 20);
  }
  const { documents, stored, wasm } = await importing;
  t.diagnostic(`${documents} documents: wasm ${wasm.toFixed()} MiB, heap and buffers ${script.toFixed()} MiB`);
  assert.ok(documents > FILE_MB * 2000 && stored === documents);
  assert.ok(wasm < CACHE_MB + WASM_EXTRA_MB && script < SCRIPT_MB);
});
