// What a user may do with some documents, in one round trip for each collection and without their contents.
/// <reference lib="es2024.collection" />

import type { Access, Filter } from './access.js';
import { documentKey } from './ids.js';
import type { Reader } from './mongo.js';
import { type Exact, exact } from './raw.js';

/** A filter for no document. */
export const NOTHING = { $expr: false };

export interface Address {
  collection: string;
  id: unknown;
}

/** Of the documents with one `_id`. There can be several, since MongoDB keeps an `_id` unique only within a shard. */
export interface Status {
  copies: number;
  /** How many satisfy the write filter. */
  writable: number;
  isReadable: boolean;
  /** The bytes of those that are readable. */
  size: number;
}

export const ABSENT: Readonly<Status> = { copies: 0, writable: 0, isReadable: false, size: 0 };

/** For each collection, a filter for its documents among `addresses`. */
export function byCollection(addresses: Address[], field = '_id'): [collection: string, filter: object][] {
  return Array.from(
    Map.groupBy(addresses, ({ collection }) => collection),
    ([collection, group]) => [collection, { [field]: { $in: group.map(({ id }) => id) } }],
  );
}

/** By `documentKey`. A document that does not exist has no entry. */
export async function survey(reader: Reader, access: Access, addresses: Address[]): Promise<Map<string, Status>> {
  const statuses = new Map<string, Status>();
  for (const [collection, byIds] of byCollection(addresses)) {
    const { read, write } = access.to(collection);
    const $facet = {
      all: [{ $project: { _id: 1 } }],
      readable: [{ $match: read?.query ?? NOTHING }, { $project: { size: { $bsonSize: '$$ROOT' } } }],
      writable: [{ $match: (write as Filter).query }, { $project: { _id: 1 } }],
    };
    const [reply] = await reader.all({ aggregate: collection, pipeline: [{ $match: byIds }, { $facet }], cursor: {} });
    const facets = exact(reply) as Map<string, Exact[]>;
    const tally = (facet: keyof typeof $facet, add: (status: Status, row: Exact) => void) => {
      for (const row of facets.get(facet) ?? []) {
        const key = documentKey(collection, row.get('_id'));
        const status = statuses.get(key) ?? { ...ABSENT };
        statuses.set(key, status);
        add(status, row);
      }
    };
    tally('all', (status) => status.copies++);
    tally('writable', (status) => status.writable++);
    tally('readable', (status, row) => {
      status.isReadable = true;
      status.size += Number(row.get('size'));
    });
  }
  return statuses;
}
