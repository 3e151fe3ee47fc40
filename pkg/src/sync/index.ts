// satcheldb/sync: keeps collections in step with a MongoDB server. The outbox and rebasing are the engine's.

import type { Document } from 'bson';
import { refuseOptions, requireArray, requireDocument, requireName } from '../arguments.js';
import { Caller } from '../caller.js';
import { callerOf, type Db } from '../db.js';
import { MongoError, MongoInvalidArgumentError, MongoNotConnectedError } from '../errors.js';
import { LiveQuery } from '../live/query.js';
import { type Observer, Subscribable } from '../live/subscribable.js';
import { Bell } from './bell.js';
import { Endpoint, messageOf } from './endpoint.js';
import { conflictFrom, entriesOf, rejectedFrom } from './kept.js';
import { chunksOf, filesOf } from './protocol.js';
import { Resolvers } from './resolve.js';
import { Tabs } from './tabs.js';
import { Talker } from './talker.js';
import type { Conflict, RejectedWrite, Report, StoredState, SyncOptions, SyncStatus } from './types.js';

export type { Progress } from './protocol.js';
export type { Conflict, RejectedWrite, Resolver, SyncOptions, SyncStatus, Versions } from './types.js';

/** From `flush()`: the server refused some of the writes that it waited for. */
export class SyncRejectedError extends MongoError {
  override name = 'SyncRejectedError';

  constructor(readonly rejected: RejectedWrite[]) {
    super(
      `the server rejected ${rejected.length === 1 ? 'a write' : `${rejected.length} writes`}: ${rejected[0].message}`,
    );
  }
}

const RESTART_MS = 5000;

/** With each bucket's chunks ahead of its files, so that a file that is there already reaches the server whole. */
function withBuckets(collections: readonly string[]): string[] {
  requireArray(collections, 'collections');
  const names = collections.map((name) => filesOf(requireName(name, "a collection's name")) ?? name);
  return names.flatMap((name) => [chunksOf(name) ?? [], name].flat());
}

/** The handle's own options, such as its write concern and decoding, are not for sync's commands. */
const plainCaller = (db: Db): Caller => new Caller(callerOf(db).connection).with({ promoteBuffers: true });

export class Sync extends Subscribable<SyncStatus> {
  /** Resolves once the database has had a whole copy of the documents, so at once on later visits, even offline. */
  readonly firstSync: Promise<void>;
  private current: SyncStatus = { state: 'syncing', pending: 0, rejected: 0, conflicts: 0, downloads: 0, denied: [] };
  private stored: StoredState | undefined;
  private report: Report = { isBusy: true, denied: [] };
  private talker: Talker | undefined;
  private readonly listeners = new Set<Observer<SyncStatus>>();
  private readonly changed = new Bell();
  private readonly stopper = new AbortController();
  private readonly caller: Caller;
  /** For the app's documents, whose binary values stay `Binary`. */
  private readonly appCaller: Caller;
  private readonly resolvers: Resolvers;
  private readonly tabs: Tabs;
  private readonly running: Promise<void>;

  constructor(
    private readonly db: Db,
    options: SyncOptions,
  ) {
    super();
    const { url, collections, headers, fetch, resolve = {}, ...unknown } = options;
    refuseOptions(unknown, 'sync()');
    if (!(url instanceof URL)) requireName(url, 'url');
    if (headers !== undefined && typeof headers !== 'function') {
      throw new MongoInvalidArgumentError('headers must be a function, so that a token can be refreshed');
    }
    const names = withBuckets(collections);
    if (names.length === 0) throw new MongoInvalidArgumentError('sync() needs the names of some collections');
    const endpoint = new Endpoint({ url, collections, headers, fetch });
    this.caller = plainCaller(db);
    this.appCaller = new Caller(this.caller.connection);
    this.resolvers = new Resolvers(this.appCaller, resolve);
    this.tabs = new Tabs({
      talk: (signal) => {
        this.talker = new Talker(
          this.caller,
          endpoint,
          signal,
          (report) => this.tabs.share(report),
          () => void this.stop(),
        );
        return this.talker.run();
      },
      onReport: (report) => this.update(this.stored, report),
      onRetry: () => this.talker?.retry(),
    });
    this.running = this.run(names);
    this.firstSync = this.until((state) => state.isComplete);
    this.firstSync.catch(() => {});
    // Vue makes no proxy of a sealed object.
    Object.seal(this);
  }

  private async run(collections: string[]): Promise<void> {
    const { signal } = this.stopper;
    const { cleanups, observers } = this.caller.connection;
    const [halt, retry] = [() => void this.stop(), () => this.talker?.retry()];
    const fail = (error: unknown) =>
      this.update(this.stored, { ...this.report, trouble: 'error', error: messageOf(error) });
    // Only newer code can store what comes, so this tab must not keep the others from talking to the server.
    const untilMigrated = { fault(): void {}, versionchange: halt };
    observers.add(untilMigrated);
    cleanups.add(halt);
    globalThis.addEventListener?.('online', retry);
    let lockName: string | undefined;
    while (!lockName && !signal.aborted) {
      try {
        lockName = await this.switchOn(collections);
      } catch (error) {
        fail(error);
        if (this.caller.connection.isClosed || (error as Document).codeName === 'InvalidNamespace')
          this.stopper.abort(error);
        await new Bell().wait(0, signal, RESTART_MS);
      }
    }
    if (!signal.aborted) {
      const states = new LiveQuery(this.caller, (caller) => caller.run({ syncState: 1 }) as Promise<StoredState>);
      const unsubscribe = states.subscribe((state) => {
        this.update(state, this.report);
        this.talker?.notice(state);
        if (state.conflicts > 0) this.resolvers.run().catch(fail);
        // The browser has cleared the database.
        if (!state.client) this.switchOn(collections).catch(fail);
      }, fail);
      await this.tabs.run(`satcheldb-sync:${lockName}`, signal);
      unsubscribe();
    }
    cleanups.delete(halt);
    observers.delete(untilMigrated);
    globalThis.removeEventListener?.('online', retry);
  }

  /** Gives a name that the tabs on this database have in common. */
  private async switchOn(collections: string[]): Promise<string> {
    await this.caller.run({ setSynced: true, collections });
    for (const chunks of collections.filter(filesOf)) {
      await this.db
        .collection(chunks)
        .createIndex({ files_id: 1, n: 1 }, { unique: true })
        .catch((error) => {
          // An index of the app's own on these fields serves as well.
          if (!['IndexOptionsConflict', 'IndexKeySpecsConflict'].includes(error.codeName)) throw error;
        });
    }
    const { client, engine } = await this.caller.run({ syncState: 1 });
    // A folder and its copy have the same client id, and each must talk to the server for itself.
    return engine ?? client;
  }

  private update(stored: StoredState | undefined, report: Report): void {
    [this.stored, this.report] = [stored, report];
    const { pending = 0, rejected = 0, conflicts = 0, downloads = 0 } = stored ?? {};
    const { isBusy, denied, progress, trouble, error } = report;
    const working = isBusy || pending + downloads > 0 || !stored?.isComplete ? 'syncing' : 'idle';
    const state = this.stopper.signal.aborted ? 'stopped' : (trouble ?? working);
    const status: SyncStatus = {
      state,
      pending,
      rejected,
      conflicts,
      downloads,
      denied,
      ...(progress && { progress }),
      ...(error && { error }),
    };
    this.changed.ring();
    if (JSON.stringify(status) === JSON.stringify(this.current)) return;
    this.current = Object.freeze(status);
    for (const listener of this.listeners) this.deliver(listener);
  }

  /** In a microtask of its own, so that a listener that throws stops neither the others nor us. */
  private deliver(listener: Observer<SyncStatus>): void {
    const { current } = this;
    queueMicrotask(() => this.listeners.has(listener) && listener.next?.(current));
  }

  private async until(isDone: (state: StoredState) => boolean): Promise<void> {
    const { signal } = this.stopper;
    while (!(this.stored && isDone(this.stored))) {
      signal.throwIfAborted();
      await this.changed.wait(this.changed.mark(), signal);
    }
  }

  get status(): SyncStatus {
    return this.current;
  }

  /** `subscribe` gives the status at the start and whenever it changes. It is the same in every tab. */
  protected start(observer: Observer<SyncStatus>): () => void {
    const listener = { next: (status: SyncStatus) => observer.next?.(status) };
    this.listeners.add(listener);
    this.deliver(listener);
    return () => void this.listeners.delete(listener);
  }

  /**
   * Resolves when the server has every write made so far, and the merges that they lead to, however long that takes.
   * Rejects if it refuses one.
   */
  async flush(): Promise<void> {
    const { confirmed, pending, conflicts } = await this.caller.run({ syncState: 1 });
    if (pending + conflicts === 0) return;
    let [last, merges] = [0, 0];
    do {
      merges = this.resolvers.merges;
      const sealed = await this.caller.run({ sealOutbox: 1 });
      last = sealed.confirmed + sealed.pending;
      if (sealed.pending > 0) this.retry();
      await this.until((state) => state.confirmed >= last);
      await this.resolvers.run();
    } while (this.resolvers.merges !== merges);
    const refused = [];
    for await (const entry of entriesOf(this.appCaller, 'rejected')) {
      if (entry.lastSeq > confirmed && entry.seq <= last) refused.push(rejectedFrom(entry));
    }
    if (refused.length > 0) throw new SyncRejectedError(refused);
  }

  /** What the server refused, oldest first. It has been undone, and is kept until dismissed. */
  rejected(): Promise<RejectedWrite[]> {
    return Array.fromAsync(entriesOf(this.appCaller, 'rejected'), rejectedFrom);
  }

  /** Where this device overwrote a change that it had not seen, oldest first. They are kept until dismissed. */
  conflicts(): Promise<Conflict[]> {
    return Array.fromAsync(entriesOf(this.appCaller, 'conflicts'), conflictFrom);
  }

  /** Forgets the rejections and conflicts with these ids, or all of them. */
  async dismiss(ids?: readonly number[]): Promise<void> {
    if (ids !== undefined) requireArray(ids, 'ids');
    const chosen = ids ?? [...(await this.rejected()), ...(await this.conflicts())].map(({ id }) => id);
    await this.caller.run({ dismissSync: chosen });
  }

  /** Tries now instead of after the back-off, for example when the user has signed in again. */
  retry(): void {
    this.tabs.retry();
  }

  /** Ends this tab's part. Writes still enter the outbox, and another tab or a later `sync()` sends them. */
  async stop(): Promise<void> {
    this.stopper.abort(new MongoNotConnectedError('sync was stopped'));
    this.update(this.stored, this.report);
    await this.running;
  }
}

/** Starts syncing. Call it in every tab: one of them talks to the server, and another takes over when it closes. */
export function sync(db: Db, options: SyncOptions): Sync {
  requireDocument(options, "sync()'s options");
  return new Sync(db, options);
}

/** Makes collections local again, with the documents that they have. It refuses while any write is unsent. */
export async function unsync(db: Db, collections: readonly string[]): Promise<void> {
  await plainCaller(db).run({ setSynced: false, collections: withBuckets(collections) });
}
