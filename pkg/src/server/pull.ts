// Pulls: first a snapshot in pages, then the documents that have changed.
//
// Events only say where to look. Documents are read through the user's filter, together with the client's counter and
// at one time, which never goes back.

import { serialize } from 'bson';
import type { Db } from 'mongodb';
import { filesOf, type PageHeader, type Progress } from '../sync/protocol.js';
import type { Access, Filter } from './access.js';
import { readRecord, recordId } from './counter.js';
import type { Feed, Feeds } from './feed.js';
import { CLIENTS, codeOf, later, latestTime, Reader, readAt, type Time } from './mongo.js';
import { bufferOf, exact, identityOf, idOf, keyOf, section, sizeOf } from './raw.js';
import { type ChangeEvent, endOf, type Position, timeAt } from './stream.js';

const PAGE_BYTES = 2 << 20;
const MAX_PAGE_DOCUMENTS = 20_000;
const FIRST_PAGE_DOCUMENTS = 500;
/** A page of changes grows to this to keep a transaction in one piece. */
const MAX_PAGE_BYTES = 48 << 20;
const IDS_PER_QUERY = 2000;
const COUNT_MS = 2000;
/** NoMatchingDocument, ChangeStreamFatalError and ChangeStreamHistoryLost. */
const HISTORY_LOST = [47, 280, 286];

/** What a checkpoint holds. */
interface Place {
  position: Position;
  /** When the last page was read. */
  time: Time;
  /** During a snapshot: the collection that is being read, and `{ _id }` of the last document sent from it. */
  copy?: Progress & { index: number; limit: number; after?: Uint8Array };
}

export interface PullRequest {
  db: Db;
  feeds: Feeds;
  access: Access;
  client: string;
  collections: string[];
  checkpoint: string | undefined;
  /** The last write that has left the client's outbox. */
  confirmed: number;
  schemaVersion: number;
  /** Aborts when an answer is due, with or without changes. */
  due: AbortSignal;
  /** Aborts when the client has gone. */
  gone: AbortSignal;
  /** Asks `authorize` again. */
  reauthorize(): Promise<Access | undefined>;
}

export interface Page {
  header: Omit<PageHeader, 'size'>;
  sections: Uint8Array[];
}

export async function pull(request: PullRequest): Promise<Page> {
  const { access, feeds } = request;
  const names = [...new Set(request.collections.filter((name) => !filesOf(name)))].sort();
  const granted = names.filter((name) => access.to(name).read || access.to(name).write);
  const page = await new Pull(
    request,
    await feeds.covering(granted),
    granted.filter((name) => access.to(name).read),
  ).answer();
  page.header.denied = names.filter((name) => !granted.includes(name));
  return page;
}

class Pull {
  private readonly scope: Uint8Array;
  private readonly recordId: string;

  constructor(
    private readonly request: PullRequest,
    private readonly feed: Feed,
    /** The collections that the user may read. */
    private readonly names: string[],
  ) {
    this.scope = feed.catalog.scope(request.access.viewOf(names), names);
    this.recordId = recordId(request.access.user, request.client);
  }

  async answer(): Promise<Page> {
    const { checkpoint } = this.request;
    const place = checkpoint && (this.feed.catalog.unseal(checkpoint, this.scope) as Place | undefined);
    if (!place) return this.beginSnapshot();
    if (place.copy) return this.copy(place);
    try {
      return await this.changes(place);
    } catch (error) {
      if (HISTORY_LOST.includes(codeOf(error))) return this.beginSnapshot();
      throw error;
    }
  }

  private filter(name: string): Filter {
    return this.request.access.to(name).read as Filter;
  }

  private page(place: Place, fields: Partial<PageHeader>, sections: Uint8Array[] = []): Page {
    const checkpoint = this.feed.catalog.seal(place, this.scope);
    return { header: { user: this.request.access.user, checkpoint, seq: 0, ...fields }, sections };
  }

  private async beginSnapshot(): Promise<Page> {
    const { db } = this.request;
    // The total is only for a progress bar, so a slow count is given up.
    const count = (name: string) =>
      new Reader(db).command({ count: name, query: this.filter(name).query, maxTimeMS: COUNT_MS }).then(
        ({ n }) => n,
        () => 0,
      );
    const total = (await Promise.all(this.names.map(count))).reduce((sum, n) => sum + n, 0);
    const time = await latestTime(db);
    const page = await this.copy({
      position: endOf(time),
      time,
      copy: { index: 0, limit: FIRST_PAGE_DOCUMENTS, loaded: 0, total },
    });
    page.header.begins = true;
    return page;
  }

  /** A snapshot that outlasts MongoDB's history goes on at a later time. The changes since its start even that out. */
  private copy(place: Place): Promise<Page> {
    return readAt(this.request.db, place.time, async (reader, time) => {
      let { index, limit, after, loaded, total } = place.copy as NonNullable<Place['copy']>;
      const sections: Uint8Array[] = [];
      while (index < this.names.length && sizeOf(sections) < PAGE_BYTES / 2) {
        const name = this.names[index];
        // `$gt` alone would skip ids of other types.
        const rest = after ? { $expr: { $gt: ['$_id', { $literal: idOf(after) }] } } : {};
        const docs = await reader.find(
          name,
          [this.filter(name).query, rest],
          { sort: { _id: 1 }, limit },
          2 * PAGE_BYTES,
        );
        const bytes = sizeOf(docs);
        sections.push(section({ c: name }, docs));
        loaded += docs.length;
        if (docs.length < limit && bytes < 2 * PAGE_BYTES) {
          [index, limit, after] = [index + 1, FIRST_PAGE_DOCUMENTS, undefined];
        } else {
          after = keyOf(docs[docs.length - 1]);
          limit = Math.min(MAX_PAGE_DOCUMENTS, Math.ceil((PAGE_BYTES * docs.length) / bytes));
          break;
        }
      }
      const ends = index === this.names.length;
      const progress = { loaded, total: ends ? loaded : Math.max(total, loaded) };
      const next = { position: place.position, time, copy: ends ? undefined : { index, limit, after, ...progress } };
      return this.page(next, { ...(await readRecord(reader, this.recordId)), ends, progress, hasMore: true }, sections);
    });
  }

  private async changes(from: Place): Promise<Page> {
    const { access, db, due, gone, reauthorize } = this.request;
    const ownKey = bufferOf(serialize({ _id: this.recordId }));
    let { position } = from;
    for (let hasWaited = false; ; hasWaited = true) {
      const events: ChangeEvent[] = [];
      let [bytes, isBroken] = [0, false];
      const read = await this.feed.read(
        position,
        (event) => {
          const isInLast = timeAt(event.position) === timeAt(events.at(-1)?.position ?? '');
          isBroken ||= event.isBreak && (!event.collection || this.names.includes(event.collection));
          if (isBroken || bytes > (isInLast ? MAX_PAGE_BYTES : 2 * PAGE_BYTES)) return 'full';
          if (event.collection === CLIENTS ? ownKey.equals(event.key as Uint8Array) : this.mayConcern(event)) {
            events.push(event);
            bytes += event.bytes;
          }
          return 'taken';
        },
        gone,
      );
      if (
        hasWaited &&
        (isBroken || events.length > 0) &&
        (await reauthorize())?.viewOf(this.names) !== access.viewOf(this.names)
      ) {
        return this.page(from, { hasMore: true });
      }
      // The next feed knows the collections as they are now.
      if (isBroken) return this.feed.isClosed ? this.page(from, { hasMore: true }) : this.beginSnapshot();
      ({ position } = read);
      if (events.length > 0) {
        const last = timeAt(events[events.length - 1].position);
        const page = await readAt(db, later(last, from.time), async (reader, time) => {
          const [record, ...sections] = await Promise.all([
            readRecord(reader, this.recordId),
            ...this.names.map((name) => this.changed(reader, name, events)),
          ]);
          return this.page({ position, time }, { ...record, hasMore: read.hasMore }, sections.flat());
        });
        if (page.sections.length > 0 || events.some((event) => event.collection === CLIENTS)) return page;
      }
      const hasMore = read.hasMore || this.feed.isClosed;
      if (hasMore || due.aborted) return this.page({ position, time: from.time }, { hasMore });
      await this.feed.passes(position, due);
    }
  }

  private mayConcern({ collection = '', before, after }: ChangeEvent): boolean {
    if (!this.names.includes(collection)) return false;
    return [before, after].some((doc) => doc && this.filter(collection).mayMatch(doc));
  }

  /** The changed documents that the user can see, and the ids of those that the user could see before. */
  private async changed(reader: Reader, name: string, events: ChangeEvent[]): Promise<Uint8Array[]> {
    const byId = new Map<string, ChangeEvent[]>();
    for (const event of events.filter(({ collection }) => collection === name)) {
      const identity = identityOf(event.key as Uint8Array);
      const earlier = byId.get(identity);
      if (earlier) earlier.push(event);
      else byId.set(identity, [event]);
    }
    const ids = Array.from(byId.values(), ([{ key }]) => idOf(key as Uint8Array));
    let docs: Uint8Array[] = [];
    for (let at = 0; at < ids.length; at += IDS_PER_QUERY) {
      docs = docs.concat(
        await reader.find(name, [{ _id: { $in: ids.slice(at, at + IDS_PER_QUERY) } }, this.filter(name).query]),
      );
    }
    for (const doc of docs) byId.delete(identityOf(doc));
    const earlier = [...byId.values()].flat().flatMap(({ before }) => before ?? []);
    const removed = [
      ...new Map((await this.matching(name, earlier)).map((doc) => [identityOf(doc), idOf(doc)])).values(),
    ];
    return docs.length + removed.length > 0 ? [section({ c: name, removed }, docs)] : [];
  }

  /** Asks MongoDB which of some old versions satisfy the read filter. */
  private async matching(name: string, versions: Uint8Array[]): Promise<Uint8Array[]> {
    const filter = this.filter(name);
    if (filter.matchesAll) return versions;
    let matches: Uint8Array[] = [];
    for (let at = 0; at < versions.length;) {
      const some = [];
      for (let bytes = 0; at < versions.length && (bytes === 0 || bytes + versions[at].length < PAGE_BYTES); at++) {
        some.push(exact(versions[at]));
        bytes += versions[at].length;
      }
      const pipeline = [{ $documents: { $literal: some } }, { $match: filter.query }, { $project: { _id: 1 } }];
      const command = { aggregate: 1, pipeline, cursor: {} };
      matches = matches.concat(await new Reader(this.request.db).all(command));
    }
    return matches;
  }
}
