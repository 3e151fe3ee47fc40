// Splits lists by the sizes of their items, so that commands, batches and replies stay bounded.

/** Serverless hosts refuse replies of more than about 4 MB. This leaves room for the header's small fields. */
export const MAX_REPLY_BYTES = 3_950_000;

type SizeOf<T> = (item: T) => number;

/** How many of the first items fit in `limit`. */
export function countWithin<T>(items: readonly T[], limit: number, sizeOf: SizeOf<T>): number {
  let total = 0;
  const end = items.findIndex((item) => {
    total += sizeOf(item);
    return total > limit;
  });
  return end < 0 ? items.length : end;
}

/** The first items that fit in `limit`, and at least one. */
export const takeWithin = <T>(items: readonly T[], limit: number, sizeOf: SizeOf<T>): T[] =>
  items.slice(0, Math.max(1, countWithin(items, limit, sizeOf)));

/** All the items in order, in groups that fit in `limit` or are of one item. */
export function* groupsWithin<T>(items: readonly T[], limit: number, sizeOf: SizeOf<T>): Generator<T[]> {
  for (let rest = items; rest.length > 0;) {
    const group = takeWithin(rest, limit, sizeOf);
    yield group;
    rest = rest.slice(group.length);
  }
}
