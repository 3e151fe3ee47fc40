// A generated shop. The same seed gives the same shop on every visit.

import type { Db } from 'satcheldb';

export const SAMPLE = 'sample';
const SAMPLE_ORDERS = 20_000;
const BATCH = 5000;

export interface Order {
  _id: number;
  status: string;
  total: number;
  placedAt: Date;
  ship: { city: string; express: boolean };
  items: { sku: string; qty: number; price: number }[];
}

const MATERIALS = ['Canvas', 'Leather', 'Wool', 'Cork'];
const GOODS = [
  ['satchel', 'bags', 96],
  ['backpack', 'bags', 120],
  ['tote', 'bags', 48],
  ['duffel', 'travel', 150],
  ['wash bag', 'travel', 32],
  ['laptop sleeve', 'work', 44],
  ['pencil case', 'work', 14],
  ['wallet', 'pocket', 28],
  ['key ring', 'pocket', 8],
] as const;
const CITIES = 'Lisbon Osaka Toronto Nairobi Melbourne Kraków Bogotá Seoul Oslo Chennai Lyon Austin'.split(' ');
const STATUSES = ['delivered', 'shipped', 'paid', 'new', 'returned'];
const YEAR_START = Date.UTC(2025, 0, 1);
const YEAR_SECONDS = 365 * 86_400;

const PRODUCTS = GOODS.flatMap(([good, category, price], row) =>
  MATERIALS.map((material, column) => ({
    _id: `${material.slice(0, 3)}-${good.slice(0, 3)}`.toUpperCase(),
    name: `${material} ${good}`,
    category,
    price: (price * [4, 7, 5, 6][column]) / 4 - 0.5,
    stock: 20 + ((row * 37 + column * 53) % 180),
  })),
);

/** A maker of orders, to be called with 1, 2, 3 and so on up to `count`. */
export function orderMaker(count: number): (id: number) => Order {
  let state = 1;
  const random = () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
  // Earlier items are more likely, as in real sales.
  const pick = <T>(items: readonly T[], skew: number) => items[Math.floor(random() ** skew * items.length)];
  return (_id) => {
    const items = Array.from({ length: pick([1, 2, 3], 1.6) }, () => {
      const { _id: sku, price } = pick(PRODUCTS, 1.3);
      return { sku, qty: pick([1, 2, 3, 4], 2.5), price };
    });
    return {
      _id,
      status: pick(STATUSES, 2.4),
      total: items.reduce((sum, { qty, price }) => sum + qty * price, 0),
      placedAt: new Date(YEAR_START + Math.floor(((_id - random()) / count) ** 0.75 * YEAR_SECONDS) * 1000),
      ship: { city: pick(CITIES, 1.5), express: random() < 0.2 },
      items,
    };
  };
}

/** Replaces `orders` and `products`. */
export async function loadSample(db: Db, count = SAMPLE_ORDERS): Promise<{ products: number; orders: number }> {
  if (!Number.isInteger(count) || count < 1) throw new TypeError('loadSample takes a number of orders, such as 100000');
  const [orders, products] = [db.collection('orders'), db.collection('products')];
  await Promise.all([orders.drop(), products.drop()]);
  await products.insertMany(PRODUCTS);
  const order = orderMaker(count);
  for (let done = 0; done < count; done += BATCH) {
    await orders.insertMany(Array.from({ length: Math.min(BATCH, count - done) }, (_, i) => order(done + i + 1)));
  }
  return { products: PRODUCTS.length, orders: count };
}
