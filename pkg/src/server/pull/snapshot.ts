// The documents of one page of a snapshot, in order of collection and `_id`.

import type { Document } from 'bson';
import type { Progress } from '../../sync/protocol.js';
import type { Filter, ReadFilters } from '../base/access.js';
import { MAX_ID_BYTES } from '../base/ids.js';
import { ITEM_BYTES, idOf, keyOf, section, sizeOf } from '../base/raw.js';
import { countWithin } from '../base/sizes.js';
import { guarded, MAX_TESTED_PER_PAGE, matching } from '../mongo/filters.js';
import type { Reader } from '../mongo/mongo.js';

/** What a page aims for. */
const SNAPSHOT_PAGE_BYTES = 2 << 20;
const MAX_PAGE_DOCUMENTS = 20_000;
const FIRST_PAGE_DOCUMENTS = 500;

/** How far a snapshot has come. */
export interface Bookmark extends Progress {
  /** The collection that is being read. */
  index: number;
  /** How many of its documents are likely to fill a page. */
  limit: number;
  /** `{ _id }` of the last document that was sent from it, among those whose id is short enough for a checkpoint. */
  after?: Uint8Array;
  /** How many were sent after that one. It holds only at the time at which they were read. */
  skip?: number;
}

/** The total is only for a progress bar, so a count that takes longer than `maxTimeMS` is given up. */
export async function firstBookmark(reader: Reader, filters: ReadFilters, maxTimeMS: number): Promise<Bookmark> {
  const counts = Array.from(filters, ([name, { query }]) =>
    reader.command({ count: name, query, maxTimeMS }).then(
      ({ n }) => n,
      () => 0,
    ),
  );
  const total = (await Promise.all(counts)).reduce((sum, n) => sum + n, 0);
  return { index: 0, limit: FIRST_PAGE_DOCUMENTS, loaded: 0, total };
}

/** The next documents that satisfy a filter, or if it has failed, that may satisfy it. */
function findCandidates(reader: Reader, name: string, filter: Filter, rest: object, range: Document) {
  const find = (query: object) =>
    reader.find(name, [query, rest], { sort: { _id: 1 }, ...range }, 2 * SNAPSHOT_PAGE_BYTES);
  return filter.hasFailed ? find(filter.safePart) : guarded(reader.db, [filter], find(filter.query));
}

/** At most `room` bytes of documents, or one document that is larger. The snapshot ends with `index` past the last. */
export async function readSnapshotPage(
  reader: Reader,
  filters: ReadFilters,
  from: Bookmark,
  room: number,
): Promise<{ sections: Uint8Array[]; next: Bookmark }> {
  const collections = [...filters];
  const sections: Uint8Array[] = [];
  let { index, limit, after, skip = 0, loaded } = from;
  while (index < collections.length && sizeOf(sections) < SNAPSHOT_PAGE_BYTES / 2) {
    const [name, filter] = collections[index];
    if (filter.hasFailed) limit = Math.min(limit, MAX_TESTED_PER_PAGE);
    // `$gt` alone would skip ids of other types.
    const rest = after ? { $expr: { $gt: ['$_id', { $literal: idOf(after) }] } } : {};
    const found = await findCandidates(reader, name, filter, rest, { skip, limit });
    const atLeast = loaded === from.loaded ? 1 : 0;
    const fitting = countWithin(found, room - sizeOf(sections), (doc) => doc.length + ITEM_BYTES);
    const docs = found.slice(0, Math.max(atLeast, fitting));
    const bytes = sizeOf(found);
    const granted = filter.hasFailed ? await matching(reader.db, filter, docs) : docs;
    if (granted.length > 0) sections.push(section({ c: name }, granted));
    loaded += granted.length;
    if (docs.length === found.length && found.length < limit && bytes < 2 * SNAPSHOT_PAGE_BYTES) {
      [index, limit, after, skip] = [index + 1, FIRST_PAGE_DOCUMENTS, undefined, 0];
    } else {
      const last = docs.findLastIndex((doc) => keyOf(doc).length <= 2 * MAX_ID_BYTES);
      if (last < 0) skip += docs.length;
      else [after, skip] = [keyOf(docs[last]), docs.length - 1 - last];
      limit = Math.min(MAX_PAGE_DOCUMENTS, Math.ceil((SNAPSHOT_PAGE_BYTES * found.length) / bytes));
      break;
    }
  }
  const total = index === collections.length ? loaded : Math.max(from.total, loaded);
  return { sections, next: { index, limit, after, skip, loaded, total } };
}
