// Times each job on each database, and checks every answer against one worked out in plain JavaScript.

import { type Order, orderMaker } from '../state/sample';
import { CONTENDERS, type Connection, type Durability, sumsOf } from './contenders';

const SINGLE_WRITES = 100;
const SINGLE_READS = 500;
const READ_REPEATS = 3;

interface Trial {
  /** The part that is timed. */
  run(db: Connection, reopen: () => Promise<Connection>): Promise<unknown>;
  /** The right answer or, for a write, what the database must then hold. */
  expected: unknown;
  kind: 'write' | 'read' | 'cold';
}

export interface Job {
  name: string;
  detail: string;
  /** `orders` is what the databases hold now, and `next` makes another. */
  plan(orders: Order[], next: (count: number) => Order[], size: number): Trial;
}

async function inTurn<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (const item of items) results.push(await work(item));
  return results;
}

export const JOBS: Job[] = [
  {
    name: 'Insert in bulk',
    detail: 'Every order, with two indexes',
    plan(_, next, size) {
      const added = next(size);
      return { kind: 'write', run: (db) => db.insertMany(added), expected: added };
    },
  },
  {
    name: 'Insert one by one',
    detail: `${SINGLE_WRITES} orders, each awaited`,
    plan(orders, next) {
      const added = next(SINGLE_WRITES);
      return { kind: 'write', run: (db) => inTurn(added, db.insertOne), expected: [...orders, ...added] };
    },
  },
  {
    name: 'Reopen and read all',
    detail: 'With nothing in satcheldb’s cache',
    plan: (orders) => ({ kind: 'cold', run: async (_, reopen) => (await reopen()).all(), expected: orders }),
  },
  {
    name: 'Get by id',
    detail: `${SINGLE_READS} orders, each awaited`,
    plan(orders) {
      const expected = Array.from({ length: SINGLE_READS }, (_, i) => orders[(i * 7919) % orders.length]);
      return { kind: 'read', run: (db) => inTurn(expected, ({ _id }) => db.get(_id)), expected };
    },
  },
  {
    name: 'Range on an index',
    detail: 'Totals from 100 to 150',
    plan: (orders) => ({
      kind: 'read',
      run: (db) => db.between(100, 150),
      expected: orders.filter(({ total }) => total >= 100 && total < 150),
    }),
  },
  {
    name: 'Count on an index',
    detail: 'Orders of one status',
    plan: (orders) => ({
      kind: 'read',
      run: (db) => db.count('delivered'),
      expected: orders.filter(({ status }) => status === 'delivered').length,
    }),
  },
  {
    name: 'Filter without an index',
    detail: 'On a nested field',
    plan: (orders) => ({
      kind: 'read',
      run: (db) => db.inCity('Oslo'),
      expected: orders.filter(({ ship }) => ship.city === 'Oslo'),
    }),
  },
  {
    name: 'Group and sum',
    detail: 'Totals by status',
    plan: (orders) => ({ kind: 'read', run: (db) => db.sums(), expected: sumsOf(orders) }),
  },
  {
    name: 'Update many',
    detail: 'An indexed field of about a tenth',
    plan: (orders) => ({
      kind: 'write',
      run: (db) => db.changeStatus('new', 'paid'),
      expected: orders.map((order) => (order.status === 'new' ? { ...order, status: 'paid' } : order)),
    }),
  },
  {
    name: 'Delete many',
    detail: 'About a tenth, by an index',
    plan: (orders) => ({
      kind: 'write',
      run: (db) => db.remove('returned'),
      expected: orders.filter(({ status }) => status !== 'returned'),
    }),
  },
];

/** Text in which the order of rows and of groups does not count. Prices are in quarters, so sums are exact. */
const canonical = (answer: unknown): string =>
  Array.isArray(answer)
    ? JSON.stringify(answer.toSorted((a, b) => a?._id - b?._id))
    : JSON.stringify(typeof answer === 'object' ? Object.entries(answer ?? {}).sort() : answer);

const breathe = () => new Promise((resolve) => setTimeout(resolve, 30));

/** Gives the milliseconds of each contender as each job ends, and throws at a wrong answer. */
export async function* race(size: number, durability: Durability, signal: AbortSignal): AsyncGenerator<number[]> {
  const connections: Connection[] = [];
  const order = orderMaker(size + SINGLE_WRITES);
  let made = 0;
  const next = (count: number) => Array.from({ length: count }, () => order(++made));
  let orders: Order[] = [];
  try {
    for (const contender of CONTENDERS) {
      await contender.erase();
      connections.push(await contender.connect(durability));
    }
    for (const job of JOBS) {
      const { kind, run, expected } = job.plan(orders, next, size);
      const right = canonical(expected);
      yield await inTurn([...CONTENDERS.entries()], async ([place, { name, connect }]) => {
        const reopen = async () => {
          connections[place] = await connect(durability);
          return connections[place];
        };
        const times: number[] = [];
        while (times.length < (kind === 'write' ? 1 : READ_REPEATS)) {
          if (kind === 'cold') await connections[place].close();
          await breathe();
          signal.throwIfAborted();
          const started = performance.now();
          const answer = await run(connections[place], reopen);
          times.push(performance.now() - started);
          if (canonical(kind === 'write' ? await connections[place].all() : answer) !== right) {
            throw new Error(`${name} gave a wrong answer in “${job.name}”.`);
          }
        }
        return times.sort((a, b) => a - b)[times.length >> 1];
      });
      if (kind === 'write') orders = expected as Order[];
    }
  } finally {
    for (const connection of connections) await connection.close();
    for (const contender of CONTENDERS) await contender.erase();
  }
}
