// Scans read everything with toArray(), which is several times faster than Dexie's cursor-based filter().
import Dexie, { liveQuery } from 'dexie';
import { matching, newest, sumByStatus } from '../model.mjs';
import { watching } from './watching.mjs';

// Its cache serves only live queries, and costs writes something, so the other suites go without.
export async function connect({ cache = 'disabled' }) {
  const db = new Dexie('bench', { chromeTransactionDurability: 'relaxed', cache });
  db.version(1).stores({ orders: '_id, total, status', files: '' });
  const { orders, files } = await db.open();
  const withStatus = (status) => orders.where('status').equals(status);
  const updateOne = ({ id, revision }) => orders.update(id, { revision });
  const range = ({ from, to }) => orders.where('total').between(from, to).toArray();
  return {
    ...watching((band, onRows) => liveQuery(() => range(band)).subscribe(onRows), updateOne),
    insertOne: (order) => orders.add(order),
    insertMany: (batch) => orders.bulkAdd(batch),
    updateOne,
    updateByStatus: ({ status, revision }) => withStatus(status).modify({ revision }),
    deleteByStatus: (status) => withStatus(status).delete(),
    get: (id) => orders.get(id),
    range,
    newest: (status) => withStatus(status).toArray(newest),
    count: (status) => withStatus(status).count(),
    inCity: (city) => orders.toArray((all) => all.filter(({ customer }) => customer.city === city)),
    matching: (pattern) => orders.toArray((all) => matching(all, pattern)),
    sumByStatus: (field) => orders.toArray((all) => sumByStatus(all, field)),
    all: () => orders.toArray(),
    writeFile: ({ seed, blob }) => files.add(blob, seed),
    readFile: async (seed) => (await files.get(seed)).arrayBuffer(),
    close: () => db.close(),
  };
}
