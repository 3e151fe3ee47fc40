// The server's own indexes. They are read anew for each request, since a TTL that was lifted must delete nothing.

import type { Document } from 'bson';
import type { Db } from 'mongodb';
import { type Exact, exact } from '../base/raw.js';
import { decodeDefinition } from './collections.js';
import { Reader } from './mongo.js';

export interface Index {
  paths: string[];
  isUnique: boolean;
  collation?: Document;
  partialFilter?: Exact;
  expireAfterSeconds?: number;
}

function describe(spec: Uint8Array): Index {
  const { key, unique, collation, expireAfterSeconds } = decodeDefinition(spec);
  const partialFilter = exact(spec).get('partialFilterExpression') as Exact | undefined;
  return { paths: Object.keys(key), isUnique: Boolean(unique), collation, partialFilter, expireAfterSeconds };
}

export class Indexes {
  private readonly known = new Map<string, Index[]>();

  constructor(private readonly db: Db) {}

  /** The index on `_id` is not marked as unique. */
  async of(collection: string): Promise<Index[]> {
    const indexes =
      this.known.get(collection) ??
      (await new Reader(this.db).all({ listIndexes: collection, cursor: {} })).map(describe);
    this.known.set(collection, indexes);
    return indexes;
  }
}
