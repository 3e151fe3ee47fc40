// The handler's one change stream, and its recent events, which all waiting clients share.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Db } from 'mongodb';
import { retryOnFailover } from '../mongo/failover.js';
import { later, latestTime } from '../mongo/mongo.js';
import { Catalog } from './catalog.js';
import { type ChangeEvent, type Position, Stream, startOf, timeAt } from './stream.js';

const KEPT_BYTES = 32 << 20;
/** A feed that nobody has asked for this long closes its stream. */
const IDLE_MS = 120_000;
/** Clients that are further behind than the feed remembers read a stream of their own, this many at once. */
const MAX_CATCH_UPS = 8;
const CATCH_UP_MS = 5000;
const NUDGE_MS = 100;

/** Takes events in order until it says that it is full. */
export type Collector = (event: ChangeEvent) => 'taken' | 'full';

export class Feed {
  isClosed = false;
  usedAt = performance.now();
  private failure: unknown;
  /** All events after `floor`, up to `head`. */
  private readonly events: ChangeEvent[] = [];
  private head: Position;
  private bytes = 0;
  private readonly stream: Stream;
  private readonly waiting = new Set<() => void>();
  private readonly catchUps = new Set<Promise<unknown>>();
  private nudges = 0;

  private constructor(
    private readonly db: Db,
    readonly collections: readonly string[],
    readonly catalog: Catalog,
    private floor: Position,
  ) {
    this.head = floor;
    this.stream = new Stream(db, collections, floor, catalog.isSharded ? 250 : 1000);
    this.follow().catch((error) => {
      if (!this.isClosed) this.failure = error;
      void this.close();
    });
  }

  static async open(db: Db, collections: readonly string[], prepare: () => Promise<void>): Promise<Feed> {
    const [catalog, time] = await retryOnFailover(db.client, async () => {
      await prepare();
      return [await Catalog.prepare(db, collections), await latestTime(db)] as const;
    });
    return new Feed(db, collections, catalog, startOf(time));
  }

  private async follow(): Promise<void> {
    const openedAt = timeAt(this.floor);
    while (!this.isClosed) {
      const { events, position } = await this.stream.next();
      this.head = position;
      for (const event of events) {
        this.events.push(event);
        this.bytes += event.bytes;
      }
      // After a break, what was learnt of the collections may be wrong.
      const isOutdated = events.some((event) => event.isBreak && timeAt(event.position) > openedAt);
      if (isOutdated || performance.now() - this.usedAt > IDLE_MS) return this.close();
      if (events.length > 0) this.wake();
      let forgotten = 0;
      for (; this.bytes > KEPT_BYTES; forgotten++) {
        this.floor = this.events[forgotten].position;
        this.bytes -= this.events[forgotten].bytes;
      }
      this.events.splice(0, forgotten);
    }
  }

  private wake(): void {
    for (const wake of this.waiting) wake();
  }

  /** Resolves when there may be events after `position`, when the feed closes, or when `signal` aborts. */
  async passes(position: Position, signal: AbortSignal): Promise<void> {
    if (!this.isClosed && !signal.aborted && (this.events.at(-1)?.position ?? this.floor) <= position) {
      await new Promise<void>((resolve) => {
        const wake = () => {
          this.waiting.delete(wake);
          signal.removeEventListener('abort', wake);
          resolve();
        };
        this.waiting.add(wake);
        signal.addEventListener('abort', wake);
      });
    }
    if (this.failure) throw this.failure;
  }

  /** Offers the events after `from`. Says how far they lead, and whether more are ready. It hurries once `due` aborts. */
  async read(from: Position, collect: Collector, due: AbortSignal): Promise<{ position: Position; hasMore: boolean }> {
    if (from < this.floor) return this.catchUp(from, collect, due);
    const start = this.events.findLastIndex((event) => event.position <= from) + 1;
    return (
      offer(this.events.slice(start), from, collect) ?? {
        position: later(this.head, from),
        hasMore: false,
      }
    );
  }

  private async catchUp(from: Position, collect: Collector, due: AbortSignal) {
    while (this.catchUps.size >= MAX_CATCH_UPS) await Promise.race(this.catchUps);
    const run = async () => {
      const [stream, deadline] = [new Stream(this.db, this.collections, from, 20), performance.now() + CATCH_UP_MS];
      let position = from;
      try {
        // It stops only after some progress, or a client with little time would never get further.
        const mayStop = () => position > from && (performance.now() > deadline || due.aborted);
        while (position < this.floor && !mayStop()) {
          this.nudge();
          const batch = await stream.next();
          const stopped = offer(batch.events, position, collect);
          if (stopped) return stopped;
          position = batch.position;
        }
        return { position, hasMore: true };
      } finally {
        await stream.close();
      }
    };
    const result = run();
    const ended: Promise<unknown> = result.catch(() => {}).then(() => this.catchUps.delete(ended));
    this.catchUps.add(ended);
    return result;
  }

  /** mongos holds an event back until every shard has written something later, which an idle one does every 10 s. */
  nudge(): void {
    if (this.catalog.isSharded && this.nudges++ === 0) void this.noteOnEveryShard();
  }

  /** One note at a time. Without the privilege it stops for good, and changes come at the shards' own pace. */
  private async noteOnEveryShard(): Promise<void> {
    while (this.nudges > 0 && !this.isClosed) {
      const served = this.nudges;
      const note = { appendOplogNote: 1, data: { satcheldb: 'sync' } };
      const outcome = await this.db
        .admin()
        .command(note)
        .catch((error) => error);
      if (outcome.codeName === 'Unauthorized') return;
      await sleep(NUDGE_MS);
      this.nudges -= served;
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.wake();
    await this.stream.close();
  }
}

/** Gives events to `collect` until it is full, and says where it stopped. Undefined if it took them all. */
function offer(events: ChangeEvent[], from: Position, collect: Collector) {
  const full = events.findIndex((event) => collect(event) === 'full');
  return full < 0 ? undefined : { position: events[full - 1]?.position ?? from, hasMore: true };
}

const covers = (names: readonly string[], wanted: readonly string[]) => wanted.every((name) => names.includes(name));

const isUnreachable = (error: unknown) =>
  /^Mongo(Network|ServerSelection)/.test((error as Error | undefined)?.name ?? '');

/** Keeps one feed open, and replaces it when it has closed or lacks a collection. */
export class Feeds {
  private current: Feed | undefined;
  /** The opening that is under way, and the collections of the request that began it. */
  private opening: { done: Promise<void>; asked: readonly string[] } | undefined;
  isClosed = false;

  constructor(
    private readonly db: Db,
    /** Runs before each opening, so also after the database was dropped. */
    private readonly prepare: () => Promise<void>,
  ) {}

  async covering(collections: readonly string[]): Promise<Feed> {
    for (;;) {
      const feed = this.current?.isClosed ? undefined : this.current;
      if (feed && covers(feed.collections, collections)) {
        feed.usedAt = performance.now();
        return feed;
      }
      if (this.isClosed) throw new Error('the sync handler is closed');
      this.opening ??= { done: this.open([...(feed?.collections ?? []), ...collections]), asked: collections };
      const { done, asked } = this.opening;
      await done.catch((error) => {
        // A request shares a failure that it would meet too. Any other may be due to another user's collection.
        if (covers(collections, asked) || isUnreachable(error)) throw error;
      });
    }
  }

  private async open(collections: string[]): Promise<void> {
    try {
      const opened = await Feed.open(this.db, [...new Set(collections)], this.prepare);
      void this.current?.close();
      this.current = opened;
    } finally {
      this.opening = undefined;
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.opening?.done.catch(() => {});
    await this.current?.close();
  }
}
