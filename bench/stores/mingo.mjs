// Queries a plain array: it stores nothing, and copies no result.
import { aggregate } from 'mingo';
import { queries } from './queries.mjs';

export function connect() {
  const orders = [];
  return {
    ...queries((pipeline) => aggregate(orders, pipeline, { collectionResolver: () => orders })),
    insertMany: (batch) => orders.push(...batch),
  };
}
