// An index in memory: it stores nothing, and copies no result.
import MiniSearch from 'minisearch';

export function connect() {
  const orders = new Map();
  const index = new MiniSearch({ idField: '_id', fields: ['note'] });
  return {
    insertMany(batch) {
      for (const order of batch) orders.set(order._id, order);
    },
    indexText: () => index.addAll([...orders.values()]),
    search: (text) =>
      index
        .search(text, { prefix: true })
        .slice(0, 10)
        .map(({ id }) => orders.get(id)),
  };
}
