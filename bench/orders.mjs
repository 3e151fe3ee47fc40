// The data. An order depends on its number alone, so the page and the model each make their own copy.
import { SHAPES } from './shapes.mjs';

export const STATUSES = 'new paid held picked packed shipped delivered returned refunded cancelled'.split(' ');
export const TAGS = 'gift express bulk repeat mobile coupon trade fragile'.split(' ');
export const MAX_TOTAL = 100_000;
export const FIRST_DAY = Date.UTC(2024, 0, 1);

const SYLLABLES = 'ba ko li mu pa ro ti vu za ne fo gu ha jo ki lo ma nu po ru'.split(' ');
const PRIME = 10_000_019;

let shape = SHAPES.orders;

export function useShape(name) {
  shape = SHAPES[name];
}

/** Numbers from 0 up to a bound, the same for the same seed. */
export function random(seed) {
  let state = Math.imul(seed, 0x2c1b3c6d);
  return (bound) => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) % bound;
  };
}

/** One of 8,000 made-up words, which no stemmer shortens. */
export const word = (n) => `${[1, 20, 400].map((place) => SYLLABLES[Math.floor(n / place) % 20]).join('')}k`;
export const city = (n) => `Port ${word(n * 61)}`;
/** Ids ascend, as ObjectIds do. They are strings, which every store takes. */
export const idOf = (n) => shape.id?.(random(n)) ?? `order-${String(n).padStart(8, '0')}`;
/** No two orders share a total or a time, so that a sort has one right answer. */
export const totalOf = (n) => ((n * 6_180_339) % PRIME) / 100;

/** @typedef {ReturnType<typeof build>} Order */
function build(n) {
  const below = random(n);
  const customer = below(8000);
  const item = () => ({ sku: `SKU-${1000 + below(2000)}`, quantity: 1 + below(5), price: (100 + below(9900)) / 100 });
  const words = Array.from({ length: 4 }, () => word(below(1 + below(8000))));
  return {
    _id: idOf(n),
    ...shape.fields?.(below, word),
    status: STATUSES[below(10)],
    total: totalOf(n),
    placedAt: FIRST_DAY + ((n * 4_142_135) % PRIME) * 6000,
    previous: idOf(below(n + 1)),
    customer: { id: customer, name: word(customer), email: `${word(customer)}@example.com`, city: city(below(100)) },
    items: Array.from({ length: 1 + below(4) }, item),
    tags: [TAGS[below(4)], TAGS[4 + below(4)]],
    note: `${words.join(' ')} at ${below(2) ? 'gate' : 'door'} ${below(100)}`,
    revision: 0,
  };
}

/**
 * Orders as an app gets them from a server: parsed, so that their strings are flat rather than chains of pieces.
 * @returns {Order[]}
 */
export const orders = (first, count) =>
  JSON.parse(JSON.stringify(Array.from({ length: count }, (_, i) => build(first + i))));

/** The first `count` orders, a thousand at a time. */
export function* batches(count) {
  for (let first = 0; first < count; first += 1000) yield orders(first, Math.min(1000, count - first));
}
