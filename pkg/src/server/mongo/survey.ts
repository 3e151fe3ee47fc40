// What a user may do with some documents, in one round trip for each collection and without their contents.

import type { Access, Filter, Rule } from '../base/access.js';
import { documentKey } from '../base/ids.js';
import { type Exact, exact, keyOf } from '../base/raw.js';
import { guarded, matching } from './filters.js';
import type { Reader } from './mongo.js';

/** A filter for no document. */
export const NOTHING = { $expr: false };

export interface Address {
  collection: string;
  id: unknown;
}

/** Describes the documents with one `_id`. There can be several, since an `_id` is unique only within a shard. */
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

/** The `_id` of each document, of each writable one, and of each readable one with its `size`. */
type Facets = Record<'all' | 'writable' | 'readable', Exact[]>;

const ID = { _id: 1 };
const ID_AND_SIZE = { size: { $bsonSize: '$$ROOT' } };

async function readFacets(reader: Reader, collection: string, byIds: object, rule: Rule): Promise<Facets> {
  const { read } = rule;
  const write = rule.write as Filter;
  if (read?.hasFailed || write.hasFailed) {
    const facets: Facets = { all: [], writable: [], readable: [] };
    for await (const docs of reader.findBatches(collection, [byIds])) {
      facets.all.push(...docs.map((doc) => exact(keyOf(doc))));
      facets.writable.push(...(await matching(reader.db, write, docs, ID)).map(exact));
      if (read) facets.readable.push(...(await matching(reader.db, read, docs, ID_AND_SIZE)).map(exact));
    }
    return facets;
  }
  const $facet = {
    all: [{ $project: ID }],
    writable: [{ $match: write.query }, { $project: ID }],
    readable: [{ $match: read?.query ?? NOTHING }, { $project: ID_AND_SIZE }],
  };
  const query = reader.all({ aggregate: collection, pipeline: [{ $match: byIds }, { $facet }], cursor: {} });
  const [reply] = await guarded(reader.db, read ? [read, write] : [write], query);
  return Object.fromEntries(exact(reply)) as Facets;
}

/** By `documentKey`. A document that does not exist has no entry. */
export async function survey(reader: Reader, access: Access, addresses: Address[]): Promise<Map<string, Status>> {
  const statuses = new Map<string, Status>();
  for (const [collection, byIds] of byCollection(addresses)) {
    const { all, writable, readable } = await readFacets(reader, collection, byIds, access.to(collection));
    const statusOf = (row: Exact) => {
      const key = documentKey(collection, row.get('_id'));
      const status = statuses.get(key) ?? { ...ABSENT };
      statuses.set(key, status);
      return status;
    };
    for (const row of all) statusOf(row).copies++;
    for (const row of writable) statusOf(row).writable++;
    for (const row of readable) {
      const status = statusOf(row);
      status.isReadable = true;
      status.size += Number(row.get('size'));
    }
  }
  return statuses;
}
