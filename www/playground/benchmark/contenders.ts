// The same jobs for each database, written as its own users would write them.

import Dexie, { type Table } from 'dexie';
import { deleteDatabase, open } from 'satcheldb';
import { BENCHMARK_DATABASE } from '../state/databases';
import type { Order } from '../state/sample';

export type Durability = 'strict' | 'relaxed';

export interface Connection {
  insertMany(orders: Order[]): Promise<unknown>;
  insertOne(order: Order): Promise<unknown>;
  get(id: number): Promise<Order | null | undefined>;
  between(low: number, high: number): Promise<Order[]>;
  count(status: string): Promise<number>;
  inCity(city: string): Promise<Order[]>;
  sums(): Promise<Record<string, number>>;
  changeStatus(from: string, to: string): Promise<unknown>;
  remove(status: string): Promise<unknown>;
  all(): Promise<Order[]>;
  close(): unknown;
}

export interface Contender {
  name: string;
  connect(durability: Durability): Promise<Connection>;
  erase(): Promise<void>;
}

export function sumsOf(orders: Order[]): Record<string, number> {
  const sums: Record<string, number> = {};
  for (const { status, total } of orders) sums[status] = (sums[status] ?? 0) + total;
  return sums;
}

const satcheldb: Contender = {
  name: 'satcheldb',
  erase: () => deleteDatabase(BENCHMARK_DATABASE),
  async connect(durability) {
    const db = await open<{ orders: Order }>(BENCHMARK_DATABASE, {
      writeConcern: { j: durability === 'strict' },
      collections: { orders: { indexes: [{ key: { total: 1 } }, { key: { status: 1 } }] } },
    }).ready();
    const orders = db.collection('orders');
    return {
      insertMany: (batch) => orders.insertMany(batch),
      insertOne: (order) => orders.insertOne(order),
      get: (_id) => orders.findOne({ _id }),
      between: (low, high) => orders.find({ total: { $gte: low, $lt: high } }).toArray(),
      count: (status) => orders.countDocuments({ status }),
      inCity: (city) => orders.find({ 'ship.city': city }).toArray(),
      async sums() {
        const groups = await orders.aggregate([{ $group: { _id: '$status', sum: { $sum: '$total' } } }]).toArray();
        return Object.fromEntries(groups.map(({ _id, sum }) => [_id, sum]));
      },
      changeStatus: (from, to) => orders.updateMany({ status: from }, { $set: { status: to } }),
      remove: (status) => orders.deleteMany({ status }),
      all: () => orders.find().toArray(),
      close: () => db.close(),
    };
  },
};

const DEXIE_DATABASE = `${BENCHMARK_DATABASE}-dexie`;

const dexie: Contender = {
  name: 'Dexie',
  erase: () => Dexie.delete(DEXIE_DATABASE),
  async connect(durability) {
    const db = new Dexie(DEXIE_DATABASE, { chromeTransactionDurability: durability });
    db.version(1).stores({ orders: '_id, total, status' });
    await db.open();
    const orders: Table<Order, number> = db.table('orders');
    const withStatus = (status: string) => orders.where('status').equals(status);
    return {
      insertMany: (batch) => orders.bulkAdd(batch),
      insertOne: (order) => orders.add(order),
      get: (id) => orders.get(id),
      between: (low, high) => orders.where('total').between(low, high).toArray(),
      count: (status) => withStatus(status).count(),
      // Reading everything at once is several times faster than Dexie's filter(), which uses a cursor.
      inCity: (city) => orders.toArray((all) => all.filter(({ ship }) => ship.city === city)),
      sums: () => orders.toArray(sumsOf),
      changeStatus: (from, to) => withStatus(from).modify({ status: to }),
      remove: (status) => withStatus(status).delete(),
      all: () => orders.toArray(),
      close: () => db.close(),
    };
  },
};

export const CONTENDERS = [satcheldb, dexie];
