// The documents of one page of changes. Events only say where to look: documents are read through the user's filter.

import type { Filter, ReadFilters } from '../base/access.js';
import { hasUtf8Id, ITEM_BYTES, identityOf, idOf, section, sizeOf } from '../base/raw.js';
import { type ChangeEvent, timeAt } from '../feed/stream.js';
import { findGranted, MAX_TESTED_PER_PAGE, matching } from '../mongo/filters.js';
import type { Reader } from '../mongo/mongo.js';

/** What a page aims for. The rest of a reply is left for the outcomes of the device's own writes. */
const CHANGES_PAGE_BYTES = 3_000_000;
const MAX_PAGE_EVENTS = 20_000;
/** The images of a page's events are all in memory at once. */
const MAX_EVENT_BYTES = 48 << 20;
const IDS_PER_QUERY = 2000;

/** The events of one page, in order. */
export class PageEvents {
  readonly events: ChangeEvent[] = [];
  /** The size of each of the user's documents after its latest event. */
  private readonly sizes = new Map<string, number>();
  private pageBytes = 0;
  private eventBytes = 0;
  /** The first event that did not fit. */
  private refused: ChangeEvent | undefined;
  private readonly maxEvents: number;

  constructor(private readonly filters: ReadFilters) {
    this.maxEvents = [...filters.values()].some((filter) => filter.hasFailed) ? MAX_TESTED_PER_PAGE : MAX_PAGE_EVENTS;
  }

  /** False if the page is full. The first document always fits. */
  add(event: ChangeEvent): boolean {
    if (this.filters.has(event.collection as string)) {
      const key = event.key as Uint8Array;
      const identity = `${event.collection}\0${identityOf(key)}`;
      const size = (event.after ?? key).length + ITEM_BYTES;
      const pageBytes = this.pageBytes + size - (this.sizes.get(identity) ?? 0);
      const isFull =
        pageBytes > CHANGES_PAGE_BYTES || this.eventBytes > MAX_EVENT_BYTES || this.events.length >= this.maxEvents;
      if (isFull && this.sizes.size > 0) {
        this.refused = event;
        return false;
      }
      this.sizes.set(identity, size);
      this.pageBytes = pageBytes;
      this.eventBytes += event.bytes;
    }
    this.events.push(event);
    return true;
  }

  /** The events, without the start of a transaction that may fit in the next page whole. */
  wholeTransactions(): ChangeEvent[] {
    return this.refused ? cutBefore(this.events, this.refused) : this.events;
  }
}

/** `events` without those in the same transaction as `next`, unless that leaves none. */
function cutBefore(events: ChangeEvent[], next: ChangeEvent): ChangeEvent[] {
  const start = events.findIndex(({ position }) => timeAt(position) === timeAt(next.position));
  return start > 0 ? events.slice(0, start) : events;
}

/** About the first half of two or more events. */
export function firstHalf(events: ChangeEvent[]): ChangeEvent[] {
  const middle = events.length >> 1;
  return cutBefore(events.slice(0, middle), events[middle]);
}

/**
 * A section for each collection in which the user can see a change. If they come to more than `maxBytes`, reading
 * may have stopped early, and they must not be sent unless the events were all of one document.
 */
export async function readChanges(
  reader: Reader,
  filters: ReadFilters,
  events: ChangeEvent[],
  maxBytes: number,
): Promise<Uint8Array[]> {
  const sections = Array.from(filters, ([name, filter]) => {
    const own = events.filter(({ collection }) => collection === name);
    return readChanged(reader, name, filter, own, maxBytes);
  });
  return (await Promise.all(sections)).flat();
}

/** The changed documents that the user can see, and the ids of those that the user could see before. */
async function readChanged(reader: Reader, name: string, filter: Filter, events: ChangeEvent[], maxBytes: number) {
  const byId = Map.groupBy(events, ({ key }) => identityOf(key as Uint8Array));
  const ids = Array.from(byId.values(), ([{ key }]) => idOf(key as Uint8Array));
  let docs: Uint8Array[] = [];
  for (let at = 0; at < ids.length && sizeOf(docs) < maxBytes; at += IDS_PER_QUERY) {
    const some = { _id: { $in: ids.slice(at, at + IDS_PER_QUERY) } };
    docs = docs.concat(await findGranted(reader, name, some, filter, { maxBytes }));
  }
  for (const doc of docs) byId.delete(identityOf(doc));
  const earlier = [...byId.values()].flat().flatMap(({ before }) => before ?? []);
  // A device cannot store an id that is not UTF-8, so it has nothing to remove, and could not read the section.
  const storable = earlier.filter(hasUtf8Id);
  const visible = filter.matchesAll ? storable : await matching(reader.db, filter, storable, { _id: 1 });
  const removed = [...new Map(visible.map((doc) => [identityOf(doc), idOf(doc)])).values()];
  return docs.length + removed.length > 0 ? [section({ c: name, removed }, docs)] : [];
}
