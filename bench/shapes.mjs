// Other shapes of an order, which nothing was tuned to. Each changes its id, or adds fields in front of the usual ones.

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const hex = (below, digits) => times(digits, () => below(16).toString(16)).join('');

/**
 * `below` gives seeded numbers. `docs` keeps a run at about the same size in bytes.
 * @type {Record<string, { docs?: number, id?(below: Function): string, fields?(below: Function, word: Function): object }>}
 */
export const SHAPES = {
  orders: {},
  uuid: { id: (below) => [8, 4, 4, 4, 12].map((digits) => hex(below, digits)).join('-') },
  large: { docs: 400, fields: (below, word) => ({ body: times(12_500, () => word(below(8000))).join(' ') }) },
  fields: {
    docs: 10_000,
    fields: (below, word) =>
      Object.fromEntries(times(190, (i) => [`field${i}`, i % 2 ? below(1e6) : word(below(8000))])),
  },
  chinese: {
    docs: 50_000,
    fields: (below) => ({ body: String.fromCharCode(...times(120, () => 0x4e00 + below(1 + below(3000)))) }),
  },
  arrays: { docs: 5000, fields: (below) => ({ readings: times(1000, () => below(10_000)) }) },
};
