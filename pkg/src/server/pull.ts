// Pulls: first a snapshot in pages, then the documents that have changed.
//
// A page's documents, the client's counter and the schema version are read at one time, which never goes back. So each
// document that a device is given holds exactly its writes up to the counter. A page need not hold every document that
// had changed by then, since the rest follow, and that lets a transaction too large for one reply be split.

import type { Buffer } from 'node:buffer';
import { serialize } from 'bson';
import { filesOf, type PageHeader } from '../sync/protocol.js';
import type { ReadFilters } from './access.js';
import { Batch, firstHalf, readChanges } from './changes.js';
import { Code, codeOf } from './codes.js';
import { readOverwritten } from './conflicts.js';
import { type Confirmation, readRecord, recordId } from './counter.js';
import type { Feed } from './feed.js';
import { CLIENTS, dateOf, later, latestTime, Reader, readAt, SCHEMA, type Time } from './mongo.js';
import { bufferOf, sizeOf } from './raw.js';
import { type Call, list } from './request.js';
import { readSchema, requireVersion } from './schema.js';
import { MAX_REPLY_BYTES } from './sizes.js';
import { beginCopy, type Copy, continueCopy } from './snapshot.js';
import { type ChangeEvent, endOf, type Position, timeAt } from './stream.js';

const COUNT_MS = 2000;
const HISTORY_LOST = [Code.NoMatchingDocument, Code.ChangeStreamFatalError, Code.ChangeStreamHistoryLost];

/** What a checkpoint holds. */
interface Place {
  position: Position;
  /** When the last page was read. */
  time: Time;
  /** Only during a snapshot. */
  copy?: Copy;
}

/** What became of the device's own writes, as of a page's time. */
interface Receipt {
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
      return await (place.copy ? this.copy(place, place.copy) : this.changes(place));
    } catch (error) {
      if (error instanceof VersionChanged || HISTORY_LOST.includes(codeOf(error))) return this.beginSnapshot();
      throw error;
    }
  }

  private page(place: Place, fields: Partial<PageHeader>, receipt?: Receipt, sections: Uint8Array[] = []): Page {
    const header = {
      user: this.request.access.user,
      checkpoint: this.feed.catalog.seal(place, this.scope),
      schemaVersion: this.version,
      // Until a snapshot ends, the device may hold versions that are older than its position.
      now: place.copy ? undefined : dateOf(timeAt(place.position)),
      seq: 0,
      ...receipt?.record,
      ...fields,
    };
    return { header, sections: [...(receipt?.overwritten ?? []), ...sections] };
  }

  /** Every page with documents has one, so this also checks that they are of the right schema version. */
  private async readReceipt(reader: Reader): Promise<Receipt> {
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
    const copy = await beginCopy(new Reader(db), this.filters, Math.min(COUNT_MS, Math.ceil(waitMS / 2)));
    const time = await latestTime(db);
    this.version = (await requireVersion(new Reader(db, { time }), schemaVersion)).version;
    const page = await this.copy({ position: endOf(time), time }, copy);
    page.header.begins = true;
    return page;
  }

  /** A snapshot that outlasts MongoDB's history goes on at a later time. The changes since its start even that out. */
  private copy({ position, time: earliest }: Place, copy: Copy): Promise<Page> {
    return readAt(this.request.db, earliest, async (reader, time) => {
      const from = time === earliest ? copy : { ...copy, skip: 0 };
      const receipt = await this.readReceipt(reader);
      const room = MAX_REPLY_BYTES - receipt.bytes;
      const read = await continueCopy(reader, this.filters, from, room);
      const { sections, next } = mustGoAlone(receipt, read.sections) ? { sections: [], next: from } : read;
      const ends = next.index === this.names.length;
      const progress = { loaded: next.loaded, total: next.total };
      const place = { position, time, copy: ends ? undefined : next };
      return this.page(place, { ends, progress, hasMore: true }, receipt, sections);
    });
  }

  private async changes(from: Place): Promise<Page> {
    const { access, due, header, reauthorize } = this.request;
    let { position } = from;
    for (let hasWaited = false; ; hasWaited = true) {
      const batch = new Batch(this.filters);
      let isBroken = false;
      const collect = (event: ChangeEvent) => {
        isBroken ||= event.isBreak && (!event.collection || this.filters.has(event.collection));
        return isBroken || (this.mayConcern(event) && !batch.add(event)) ? 'full' : 'taken';
      };
      const read = await this.feed.read(position, collect, due);
      if (
        hasWaited &&
        (isBroken || batch.events.length > 0) &&
        (await reauthorize())?.viewOf(this.names) !== access.viewOf(this.names)
      ) {
        return this.page(from, { hasMore: true });
      }
      // The next feed knows the collections as they are now.
      if (isBroken) return this.feed.isClosed ? this.page(from, { hasMore: true }) : this.beginSnapshot();
      if (batch.events.length > 0) {
        const page = await this.pageOfChanges({ position, time: from.time }, batch, read);
        if (page) return page;
      }
      ({ position } = read);
      const hasMore = read.hasMore || this.feed.isClosed;
      if (hasMore || !header.get('waits') || due.aborted) return this.page({ position, time: from.time }, { hasMore });
      await this.feed.passes(position, due);
    }
  }

  /** As many of the batch's changes as fit. Undefined if none of them turns out to concern this client. */
  private async pageOfChanges(from: Place, batch: Batch, end: { position: Position; hasMore: boolean }) {
    // A document may be larger at the time of reading than in its event.
    for (let events = batch.wholeTransactions(); ; events = firstHalf(events)) {
      const last = events[events.length - 1].position;
      const [time, receipt, sections] = await readAt(this.request.db, later(timeAt(last), from.time), (reader, time) =>
        Promise.all([time, this.readReceipt(reader), readChanges(reader, this.filters, events, MAX_REPLY_BYTES)]),
      );
      const documents = events.filter(({ collection }) => this.filters.has(collection as string));
      if (documents.length > 1 && receipt.bytes + sizeOf(sections) > MAX_REPLY_BYTES) continue;
      if (mustGoAlone(receipt, sections)) return this.page({ ...from, time }, { hasMore: true }, receipt);
      const isAll = events.length === batch.events.length;
      if (isAll && sections.length === 0 && !events.some(({ collection }) => collection === CLIENTS)) return undefined;
      const { position, hasMore } = isAll ? end : { position: last, hasMore: true };
      return this.page({ position, time }, { hasMore }, receipt, sections);
    }
  }

  private mayConcern({ collection = '', key, before, after }: ChangeEvent): boolean {
    if (collection === SCHEMA) return true;
    if (collection === CLIENTS) return this.recordKey.equals(key as Uint8Array);
    const filter = this.filters.get(collection);
    return [before, after].some((doc) => doc && filter?.mayMatch(doc));
  }
}

/** Whether a receipt leaves no room for even one document. That one then comes next, once the receipt is confirmed. */
const mustGoAlone = (receipt: Receipt, sections: Uint8Array[]): boolean =>
  receipt.bytes > 0 && sections.length > 0 && receipt.bytes + sizeOf(sections) > MAX_REPLY_BYTES;
