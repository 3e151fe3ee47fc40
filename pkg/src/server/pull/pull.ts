// Pulls: first a snapshot in pages, then the documents that have changed.
//
// A page's documents, the client's counter and the schema version are read at one time, which never goes back. So each
// document that a device is given holds exactly its writes up to the counter. A page need not hold every document that
// had changed by then, since the rest follow, and that lets a transaction too large for one reply be split.

import type { Buffer } from 'node:buffer';
import { serialize } from 'bson';
import { filesOf, type PageHeader } from '../../sync/protocol.js';
import type { ReadFilters } from '../base/access.js';
import { Code, codeOf } from '../base/codes.js';
import { bufferOf, sizeOf } from '../base/raw.js';
import { MAX_REPLY_BYTES } from '../base/sizes.js';
import type { Feed } from '../feed/feed.js';
import { type ChangeEvent, endOf, type Position, timeAt } from '../feed/stream.js';
import { CLIENTS, dateOf, later, latestTime, Reader, readAt, SCHEMA, type Time } from '../mongo/mongo.js';
import { readOverwritten } from '../records/conflicts.js';
import { type Confirmation, readRecord, recordId } from '../records/counter.js';
import { readSchema, requireVersion } from '../records/schema.js';
import { type Call, list } from '../request/request.js';
import { firstHalf, PageEvents, readChanges } from './changes.js';
import { type Bookmark, firstBookmark, readSnapshotPage } from './snapshot.js';

const COUNT_MS = 2000;
const HISTORY_LOST = [Code.NoMatchingDocument, Code.ChangeStreamFatalError, Code.ChangeStreamHistoryLost];

/** What a checkpoint holds. */
interface Place {
  position: Position;
  /** When the last page was read. */
  time: Time;
  /** Only during a snapshot. */
  bookmark?: Bookmark;
}

/** What became of the device's own writes, as of a page's time. */
interface WriteResults {
  record: Confirmation;
  overwritten: Uint8Array[];
  /** The size of the outcomes and overwritten documents. It is 0 once the device has confirmed them. */
  bytes: number;
}

/** At a page's time, the documents have another shape than those that the device has. */
class VersionChanged extends Error {}

export interface Page {
  header: Omit<PageHeader, 'size'>;
  sections: Uint8Array[];
}

export async function pull(request: Call): Promise<Page> {
  const { access, db, feeds } = request;
  const asked = list<string>(request.header, 'collections', (name) => typeof name === 'string');
  const names = [...new Set(asked.filter((name) => !filesOf(name)))].sort();
  const granted = names.filter((name) => access.to(name).read || access.to(name).write);
  const feed = await feeds.covering(granted);
  const { version } = await requireVersion(new Reader(db), request.schemaVersion);
  const page = await new Pull(request, feed, access.readFilters(granted), version).answer();
  page.header.denied = names.filter((name) => !granted.includes(name));
  return page;
}

class Pull {
  /** The collections that the user may read. */
  private readonly names: string[];
  private readonly recordId: string;
  private readonly recordKey: Buffer;

  constructor(
    private readonly request: Call,
    private readonly feed: Feed,
    private readonly filters: ReadFilters,
    /** The server's schema version. */
    private version: number | undefined,
  ) {
    this.names = [...filters.keys()];
    this.recordId = recordId(request.access.user, request.client);
    this.recordKey = bufferOf(serialize({ _id: this.recordId }));
  }

  private get scope(): Uint8Array {
    return this.feed.catalog.scope(this.request.access.viewOf(this.names), this.names, this.version);
  }

  async answer(): Promise<Page> {
    const checkpoint = String(this.request.header.get('checkpoint') ?? '');
    const place = checkpoint && (this.feed.catalog.unseal(checkpoint, this.scope) as Place | undefined);
    if (!place) return this.beginSnapshot();
    try {
      return await (place.bookmark ? this.snapshotPage(place, place.bookmark) : this.changes(place));
    } catch (error) {
      if (error instanceof VersionChanged || HISTORY_LOST.includes(codeOf(error))) return this.beginSnapshot();
      throw error;
    }
  }

  private page(place: Place, fields: Partial<PageHeader>, results?: WriteResults, sections: Uint8Array[] = []): Page {
    const header = {
      user: this.request.access.user,
      checkpoint: this.feed.catalog.seal(place, this.scope),
      schemaVersion: this.version,
      // Until a snapshot ends, the device may hold versions that are older than its position.
      now: place.bookmark ? undefined : dateOf(timeAt(place.position)),
      seq: 0,
      ...results?.record,
      ...fields,
    };
    return { header, sections: [...(results?.overwritten ?? []), ...sections] };
  }

  /** Every page with documents carries these, so this also checks that they are of the right schema version. */
  private async readResults(reader: Reader): Promise<WriteResults> {
    const { confirmed, header } = this.request;
    // A device asks for the next page while it stores the last, which may fail. It waits only once it has stored all.
    const isStored = Boolean(header.get('waits'));
    const [{ version }, record, overwritten] = await Promise.all([
      readSchema(reader),
      readRecord(reader, this.recordId),
      readOverwritten(reader, this.recordId, confirmed, isStored),
    ]);
    if (version !== this.version) throw new VersionChanged('the schema version changed during a pull');
    const outcomes = record.outcomes.filter(({ last }) => last > confirmed);
    const bytes = sizeOf(overwritten) + (outcomes.length > 0 ? serialize({ outcomes }).length : 0);
    return { record: { ...record, outcomes }, overwritten, bytes };
  }

  private async beginSnapshot(): Promise<Page> {
    const { db, schemaVersion, waitMS } = this.request;
    const bookmark = await firstBookmark(new Reader(db), this.filters, Math.min(COUNT_MS, Math.ceil(waitMS / 2)));
    const time = await latestTime(db);
    this.version = (await requireVersion(new Reader(db, { time }), schemaVersion)).version;
    const page = await this.snapshotPage({ position: endOf(time), time }, bookmark);
    page.header.begins = true;
    return page;
  }

  /** A snapshot that outlasts MongoDB's history goes on at a later time. The changes since its start even that out. */
  private snapshotPage({ position, time: earliest }: Place, bookmark: Bookmark): Promise<Page> {
    return readAt(this.request.db, earliest, async (reader, time) => {
      const from = time === earliest ? bookmark : { ...bookmark, skip: 0 };
      const results = await this.readResults(reader);
      const room = MAX_REPLY_BYTES - results.bytes;
      const read = await readSnapshotPage(reader, this.filters, from, room);
      const { sections, next } = mustGoAlone(results, read.sections) ? { sections: [], next: from } : read;
      const ends = next.index === this.names.length;
      const progress = { loaded: next.loaded, total: next.total };
      const place = { position, time, bookmark: ends ? undefined : next };
      return this.page(place, { ends, progress, hasMore: true }, results, sections);
    });
  }

  private async changes(from: Place): Promise<Page> {
    const { access, due, header, reauthorize } = this.request;
    let { position } = from;
    for (let hasWaited = false; ; hasWaited = true) {
      const collected = new PageEvents(this.filters);
      let isBroken = false;
      const collect = (event: ChangeEvent) => {
        isBroken ||= event.isBreak && (!event.collection || this.filters.has(event.collection));
        return isBroken || (this.mayConcern(event) && !collected.add(event)) ? 'full' : 'taken';
      };
      const read = await this.feed.read(position, collect, due);
      if (
        hasWaited &&
        (isBroken || collected.events.length > 0) &&
        (await reauthorize())?.viewOf(this.names) !== access.viewOf(this.names)
      ) {
        return this.page(from, { hasMore: true });
      }
      // The next feed knows the collections as they are now.
      if (isBroken) return this.feed.isClosed ? this.page(from, { hasMore: true }) : this.beginSnapshot();
      if (collected.events.length > 0) {
        const page = await this.pageOfChanges({ position, time: from.time }, collected, read);
        if (page) return page;
      }
      ({ position } = read);
      const hasMore = read.hasMore || this.feed.isClosed;
      if (hasMore || !header.get('waits') || due.aborted) return this.page({ position, time: from.time }, { hasMore });
      await this.feed.passes(position, due);
    }
  }

  /** As many of the collected changes as fit. Undefined if none of them turns out to concern this client. */
  private async pageOfChanges(from: Place, collected: PageEvents, end: { position: Position; hasMore: boolean }) {
    // A document may be larger at the time of reading than in its event.
    for (let events = collected.wholeTransactions(); ; events = firstHalf(events)) {
      const last = events[events.length - 1].position;
      const [time, results, sections] = await readAt(this.request.db, later(timeAt(last), from.time), (reader, time) =>
        Promise.all([time, this.readResults(reader), readChanges(reader, this.filters, events, MAX_REPLY_BYTES)]),
      );
      const documents = events.filter(({ collection }) => this.filters.has(collection as string));
      if (documents.length > 1 && results.bytes + sizeOf(sections) > MAX_REPLY_BYTES) continue;
      if (mustGoAlone(results, sections)) return this.page({ ...from, time }, { hasMore: true }, results);
      const isAll = events.length === collected.events.length;
      if (isAll && sections.length === 0 && !events.some(({ collection }) => collection === CLIENTS)) return undefined;
      const { position, hasMore } = isAll ? end : { position: last, hasMore: true };
      return this.page({ position, time }, { hasMore }, results, sections);
    }
  }

  private mayConcern({ collection = '', key, before, after }: ChangeEvent): boolean {
    if (collection === SCHEMA) return true;
    if (collection === CLIENTS) return this.recordKey.equals(key as Uint8Array);
    const filter = this.filters.get(collection);
    return [before, after].some((doc) => doc && filter?.mayMatch(doc));
  }
}

/** Whether the results leave no room for even one document. That one then comes next, once they are confirmed. */
const mustGoAlone = (results: WriteResults, sections: Uint8Array[]): boolean =>
  results.bytes > 0 && sections.length > 0 && results.bytes + sizeOf(sections) > MAX_REPLY_BYTES;
