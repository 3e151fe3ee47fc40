// Storage, row by row. Rows run in this order on one database, so the later ones see the earlier writes.
import { fileBytes } from '../model.mjs';
import { batches, city, idOf, MAX_TOTAL, orders, random, STATUSES } from '../orders.mjs';

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const status = (sample) => STATUSES[sample % 10];
const someIds = (howMany, seed, count) => {
  const below = random(-1 - seed);
  return times(howMany, () => idOf(below(count)));
};
const onePercent = (sample) => {
  const from = (((sample * 37) % 99) * MAX_TOTAL) / 100 + 0.005;
  return { from, to: from + MAX_TOTAL / 100 };
};

/** A row whose sample is one call. */
export const single = (title, method, argument, more) => ({
  title,
  method,
  samples: 15,
  calls: (sample) => [argument(sample)],
  ...more,
});

/** @type {Record<string, import('./index.mjs').Row>} */
export const rows = {
  bulk: {
    title: 'Bulk insert, batches of 1,000',
    method: 'insertMany',
    writes: true,
    loads: true,
    calls: (_, count) => [...batches(count)],
  },
  disk: { title: 'On disk after loading (MB)', gauge: (trial) => trial.diskMegabytes() },
  'cold-get': {
    title: 'Cold open to first get',
    method: 'get',
    cold: true,
    samples: 3,
    calls: (sample, count) => someIds(1, sample, count),
  },
  'cold-query': single('Cold open to first indexed query', 'range', onePercent, { cold: true, samples: 3 }),
  memory: {
    title: 'Memory after open and one query (MB)',
    gauge: (trial) => trial.afterColdCall('range', onePercent(1), 'pageMegabytes'),
  },
  get: {
    title: '10,000 gets by id',
    method: 'get',
    samples: 3,
    per: 10_000,
    // Answers are kept to be checked, and a small collection may have very large documents.
    calls: (sample, count) => someIds(Math.min(10_000, count), sample, count),
  },
  range: single('Indexed range, 1%', 'range', onePercent),
  sort: single('Indexed equality, sort, limit 20', 'newest', status, { ordered: true }),
  count: single('Count by index', 'count', status),
  scan: single('Scan returning 1%', 'inCity', (sample) => city(sample % 100)),
  regex: single('Regex scan returning 1%', 'matching', (sample) => `(gate|door) ${sample % 100}\\b`),
  group: single('Group and sum', 'sumByStatus', (sample) => (sample % 2 ? 'placedAt' : 'total')),
  all: single('Read all', 'all', () => undefined, { samples: 3 }),
  inserts: {
    title: '1,000 inserts, one after another',
    method: 'insertOne',
    writes: true,
    calls: (_, count) => orders(count, 1000),
  },
  updates: {
    title: '1,000 updates, one after another',
    method: 'updateOne',
    writes: true,
    calls: (sample, count) => someIds(1000, sample, count).map((id, i) => ({ id, revision: 1 + i })),
  },
  concurrent: {
    title: '1,000 inserts at once',
    method: 'insertOne',
    writes: true,
    together: true,
    samples: 3,
    calls: (sample, count) => orders(count + 1000 * (1 + (sample % 3)), 1000),
  },
  'update-many': single('Update 10%', 'updateByStatus', (sample) => ({ status: status(sample), revision: 2000 }), {
    writes: true,
    samples: 3,
  }),
  'delete-many': single('Delete 10%', 'deleteByStatus', status, { writes: true, samples: 1 }),
  'disk-later': { title: 'On disk after the writes (MB)', gauge: (trial) => trial.diskMegabytes() },
  'file-write': single('64 MB file, write', 'writeFile', file, { writes: true, samples: 3 }),
  'file-read': single('64 MB file, read', 'readFile', (seed) => seed, { samples: 3, after: 'file-write' }),
  download: { title: 'Download (kB, brotli)', gauge: (trial) => trial.downloadKilobytes(), needsNoData: true },
};

function file(seed) {
  return { seed, blob: new Blob([fileBytes(seed)]) };
}
