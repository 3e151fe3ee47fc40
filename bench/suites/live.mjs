// What a hundred live queries cost a write that concerns none of them, and how soon one that does is delivered.
import { idOf, MAX_TOTAL, totalOf } from '../orders.mjs';

const WIDTH = 20;
const BANDS = Array.from({ length: 100 }, (_, i) => ({
  from: (i * MAX_TOTAL) / 100,
  to: (i * MAX_TOTAL) / 100 + WIDTH,
}));
const isWatched = (n) => totalOf(n) % (MAX_TOTAL / 100) < WIDTH;

function updates(watched, howMany, firstRevision) {
  return (sample, count) => {
    const numbers = Array.from({ length: count }, (_, i) => (i * 7919) % count).filter((n) => isWatched(n) === watched);
    const chosen = Array.from({ length: howMany }, (_, i) => numbers[(sample * howMany + i) % numbers.length]);
    return chosen.map((n, i) => ({ id: idOf(n), revision: firstRevision + sample * howMany + i }));
  };
}

const write = { method: 'updateOne', writes: true, per: 1, samples: 7 };
const setUp = ['watch', BANDS];

/** @type {Record<string, import('./index.mjs').Row>} */
export const rows = {
  unwatched: { ...write, title: 'A write, with no live query', calls: updates(false, 200, 1e6) },
  unrelated: { ...write, title: 'An unrelated write, with 100', calls: updates(false, 200, 2e6), setUp },
  related: {
    ...write,
    title: 'A related write, until stored and delivered',
    method: 'updateWatched',
    calls: updates(true, 50, 3e6),
    after: 'unrelated',
  },
};
