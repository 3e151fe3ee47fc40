// `clone` makes it return copies, as the others do. Each write awaits a save; saves that overlap share one.
// Its adapter passes no durability hint, and Chromium's default is relaxed.
import Loki from 'lokijs';
import Adapter from 'lokijs/src/incremental-indexeddb-adapter.js';
import { sumByStatus } from '../model.mjs';

export async function connect() {
  const db = new Loki('bench', { adapter: new Adapter() });
  const finished = (method, ...args) =>
    new Promise((resolve, reject) => db[method](...args, (error) => (error ? reject(error) : resolve())));
  await finished('loadDatabase', {});
  const settings = { unique: ['_id'], indices: ['total', 'status'], clone: true, disableMeta: true };
  const orders = db.getCollection('orders') ?? db.addCollection('orders', settings);
  const saved = (change) => (argument) => {
    change(argument);
    return finished('saveDatabase');
  };
  return {
    insertOne: saved((order) => orders.insert(order)),
    insertMany: saved((batch) => orders.insert(batch)),
    updateOne: saved(({ id, revision }) => orders.update({ ...orders.by('_id', id), revision })),
    updateByStatus: saved(({ status, revision }) => {
      // One rebuild of the indexes is faster than moving each of these entries.
      orders.adaptiveBinaryIndices = false;
      orders.findAndUpdate({ status }, (order) => Object.assign(order, { revision }));
      orders.ensureAllIndexes();
      orders.adaptiveBinaryIndices = true;
    }),
    deleteByStatus: saved((status) => orders.findAndRemove({ status })),
    get: (id) => orders.by('_id', id),
    // $between includes its end, and the bounds fall between two totals.
    range: ({ from, to }) => orders.find({ total: { $between: [from, to] } }),
    newest: (status) =>
      orders
        .chain()
        .find({ status })
        .sort((a, b) => b.placedAt - a.placedAt)
        .limit(20)
        .data(),
    count: (status) => orders.count({ status }),
    inCity: (city) => orders.where(({ customer }) => customer.city === city),
    matching: (pattern) => orders.find({ note: { $regex: new RegExp(pattern) } }),
    sumByStatus: (field) => sumByStatus(orders.data, field),
    all: () => orders.find(),
    close: () => finished('close'),
  };
}
