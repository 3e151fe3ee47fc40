import { GridFSBucket, open } from 'satcheldb';
import { queries } from './queries.mjs';
import { watching } from './watching.mjs';

export async function connect({ create, strict }) {
  const db = await open('bench', strict ? {} : { writeConcern: { j: false } }).ready();
  const orders = db.collection('orders');
  const files = new GridFSBucket(db);
  if (create) await orders.createIndexes([{ key: { total: 1 } }, { key: { status: 1 } }]);
  const find = (filter) => orders.find(filter).toArray();
  const updateOne = ({ id, revision }) => orders.updateOne({ _id: id }, { $set: { revision } });
  const range = ({ from, to }) => orders.find({ total: { $gte: from, $lt: to } });
  return {
    ...watching((band, onRows) => range(band).subscribe(onRows), updateOne),
    ...queries((pipeline) => orders.aggregate(pipeline).toArray()),
    insertOne: (order) => orders.insertOne(order),
    insertMany: (batch) => orders.insertMany(batch),
    updateOne,
    updateByStatus: ({ status, revision }) => orders.updateMany({ status }, { $set: { revision } }),
    deleteByStatus: (status) => orders.deleteMany({ status }),
    get: (id) => orders.findOne({ _id: id }),
    range: (band) => range(band).toArray(),
    newest: (status) => orders.find({ status }).sort({ placedAt: -1 }).limit(20).toArray(),
    count: (status) => orders.countDocuments({ status }),
    inCity: (city) => find({ 'customer.city': city }),
    matching: (pattern) => find({ note: new RegExp(pattern) }),
    all: () => find({}),
    indexText: () => orders.createIndex({ note: 'text' }),
    search: (text) => orders.search(text, { prefix: true, limit: 10 }),
    writeFile: ({ seed, blob }) => files.upload(String(seed), blob),
    readFile: async (seed) => (await files.downloadByName(String(seed))).arrayBuffer(),
    close: () => db.close(),
  };
}
