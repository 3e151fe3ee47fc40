// Runs the filters of a grant. A document on which one fails to evaluate counts as no match.
//
// Only `$expr` can fail like that, and it fails the whole query, and the transaction around it. So the first failure
// marks the filter, and the request starts again. It then fetches the candidates and has MongoDB test copies of them,
// in smaller and smaller groups until the documents that fail are alone.

import type { Document } from 'bson';
import type { Db } from 'mongodb';
import type { Filter } from '../base/access.js';
import { hasPassingCode } from '../base/codes.js';
import { documentOf, sizeOf } from '../base/raw.js';
import { groupsWithin } from '../base/sizes.js';
import { Reader } from './mongo.js';

const COPY_BYTES_PER_QUERY = 2 << 20;
/** Once a filter has failed, a page looks at only this many documents, since each may take two queries. */
export const MAX_TESTED_PER_PAGE = 500;

class FilterFailed extends Error {}

const isQueryError = (error: unknown): error is Error =>
  (error as Error | undefined)?.name === 'MongoServerError' && !hasPassingCode(error);

/** Runs a request's `work`, and again each time that another filter has been marked. */
export async function retryOnFilterFailure<T>(work: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof FilterFailed)) throw error;
    }
  }
}

function testCopies(db: Db, filter: Filter, docs: Uint8Array[], projection?: Document): Promise<Uint8Array[]> {
  const pipeline: Document[] = [{ $documents: { $literal: docs.map(documentOf) } }, { $match: filter.query }];
  if (projection) pipeline.push({ $project: projection });
  return new Reader(db).all({ aggregate: 1, pipeline, cursor: {} });
}

/** The error has no code, so that a push does not blame the write for it. */
async function requireWellFormed(db: Db, filter: Filter): Promise<void> {
  await testCopies(db, filter, []).catch((cause) => {
    throw isQueryError(cause) ? new Error(`${filter.name} is malformed: ${cause.message}`, { cause }) : cause;
  });
}

/** Awaits a query that holds `filters`. If it fails, this finds out whether they may be to blame. */
export async function guarded<T>(db: Db, filters: Filter[], query: Promise<T>): Promise<T> {
  try {
    return await query;
  } catch (error) {
    if (!isQueryError(error)) throw error;
    for (const filter of filters) await requireWellFormed(db, filter);
    const suspects = filters.filter((filter) => filter.canFail);
    for (const filter of suspects) filter.hasFailed = true;
    throw suspects.length > 0 ? new FilterFailed() : error;
  }
}

async function testApart(db: Db, filter: Filter, docs: Uint8Array[], projection?: Document): Promise<Uint8Array[]> {
  try {
    return await testCopies(db, filter, docs, projection);
  } catch (error) {
    if (!isQueryError(error) || !filter.canFail) throw error;
    if (docs.length === 1) {
      filter.report(error);
      return [];
    }
    const middle = docs.length >> 1;
    const first = await testApart(db, filter, docs.slice(0, middle), projection);
    return first.concat(await testApart(db, filter, docs.slice(middle), projection));
  }
}

/** Those of `docs` that satisfy a filter. They need not be stored anywhere. */
export async function matching(
  db: Db,
  filter: Filter,
  docs: Uint8Array[],
  projection?: Document,
): Promise<Uint8Array[]> {
  let matches: Uint8Array[] = [];
  for (const group of groupsWithin(docs, COPY_BYTES_PER_QUERY, (doc) => doc.length)) {
    const testing = filter.hasFailed
      ? testApart(db, filter, group, projection)
      : guarded(db, [filter], testCopies(db, filter, group, projection));
    matches = matches.concat(await testing);
  }
  return matches;
}

/** The documents that satisfy both `selector` and a grant's filter. It may stop once it has `maxBytes` of them. */
export async function findGranted(
  reader: Reader,
  collection: string,
  selector: object,
  filter: Filter,
  { projection, maxBytes = Number.POSITIVE_INFINITY }: { projection?: Document; maxBytes?: number } = {},
): Promise<Uint8Array[]> {
  if (!filter.hasFailed) {
    const query = reader.find(collection, [selector, filter.query], projection && { projection }, maxBytes);
    return guarded(reader.db, [filter], query);
  }
  let docs: Uint8Array[] = [];
  for await (const batch of reader.findBatches(collection, [selector, filter.safePart])) {
    docs = docs.concat(await matching(reader.db, filter, batch, projection));
    if (sizeOf(docs) >= maxBytes) break;
  }
  return docs;
}
