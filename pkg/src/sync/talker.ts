// The three loops that talk to the server: pulls, pushes and downloads. Each fails and backs off on its own.
//
// They hold nothing that matters. What was sent and received is in the engine and in MongoDB, so they may be cut off
// at any moment, or run twice.

import type { Document } from 'bson';
import type { Caller } from '../caller.js';
import { Bell } from './bell.js';
import { type Endpoint, Failure, messageOf, type Reply, TooLarge } from './endpoint.js';
import type { Counter, PageHeader } from './protocol.js';
import type { Report, StoredState } from './types.js';

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 30_000;
/** How long a pull may take to confirm a push before the server is asked whether it still has those writes. */
const CONFIRM_MS = 5000;
/** `flush()` calls `retry()` too, and its push ends the waiting pull within this time at no cost. */
const GRACE_MS = 1000;
const MAX_SNAPSHOTS = 3;
const FILES_PER_REQUEST = 100;

type Loop = 'pull' | 'push' | 'download';

/** The engine's answer to `readOutbox`. */
interface Batch {
  after: number;
  confirmed: number;
  schemaVersion: number;
  /** How many single writes and whole transactions. */
  units?: number;
  writes?: Uint8Array;
}

export class Talker {
  readonly report: Report = { isBusy: true, denied: [] };
  /** The loops whose last attempt failed, and how long each waits after it. */
  private readonly failures = new Map<Loop, { failure: Failure; delayMS: number }>();
  private readonly changed = new Bell();
  private readonly retried = new Bell();
  /** Aborts the requests that are under way, and is then replaced. */
  private requests = new AbortController();
  private isCaughtUp = false;
  /** Whether the last pull was answered, which shows that the server can be reached and takes this schema version. */
  private isConnected = false;
  /** False after a waiting pull was cut, so that the next shows at once whether the server is there. */
  private mayWait = true;
  /** How many have begun since it was last caught up. */
  private snapshots = 0;
  /** The pull that is under way, the collections that it is for, and whether the server may hold it. */
  private pulling: { controller: AbortController; collections: string; waits: boolean } | undefined;
  /** The server's last answer to a push, which a pull has yet to confirm, and when to ask again if none has. */
  private pushed: (Counter & { client: string; doubtAt: number }) | undefined;
  /** What a proxy's refusals have shown: how large a push may be, and the number of a write that is too large alone. */
  private readonly sizeLimits: { maxBytes?: number; tooLarge?: number } = {};

  constructor(
    private readonly caller: Caller,
    private readonly endpoint: Endpoint,
    private readonly signal: AbortSignal,
    private readonly onReport: (report: Report) => void,
    /** Newer code has migrated the database, so only a tab that runs it can store what comes. */
    private readonly onOutdated: () => void,
  ) {}

  async run(): Promise<void> {
    const onOffline = () => this.goOffline();
    this.signal.addEventListener('abort', () => this.abortRequests(this.signal.reason));
    globalThis.addEventListener?.('offline', onOffline);
    if (globalThis.navigator?.onLine === false) onOffline();
    this.tell();
    await Promise.all([
      this.repeat('pull', () => this.pull()),
      this.repeat('push', () => this.push()),
      this.repeat('download', () => this.download()),
    ]);
    globalThis.removeEventListener?.('offline', onOffline);
  }

  /** The engine's state has changed, in any tab. */
  notice(state: StoredState): void {
    if (this.pulling && this.pulling.collections !== state.collections.join('\0')) this.pulling.controller.abort();
    this.changed.ring();
  }

  /** Ends every back-off, and cuts a waiting pull, whose connection may have died unnoticed. */
  retry(): void {
    const { pulling } = this;
    if (pulling?.waits) {
      const { signal } = pulling.controller;
      void new Bell().wait(0, signal, GRACE_MS).then(() => signal.aborted || this.cutWaitingPull());
    }
    this.retried.ring();
  }

  private cutWaitingPull(): void {
    if (!this.pulling?.waits) return;
    this.mayWait = false;
    this.pulling.controller.abort();
  }

  /** The loops still try, since a server on this machine or network may answer all the same. */
  private goOffline(): void {
    const failure = new Failure('offline', 'the browser is offline');
    this.abortRequests(failure);
    this.failed('pull', failure);
  }

  private abortRequests(reason: unknown): void {
    this.requests.abort(reason);
    this.pulling?.controller.abort();
    if (!this.signal.aborted) this.requests = new AbortController();
  }

  private tell(): void {
    const failures = [this.failures.get('pull'), ...this.failures.values()];
    const failure = failures.find((it) => it?.failure.trouble)?.failure;
    Object.assign(this.report, { isBusy: !this.isCaughtUp, trouble: failure?.trouble, error: failure?.message });
    if (!this.signal.aborted) this.onReport(this.report);
  }

  private async repeat(loop: Loop, step: () => Promise<void>): Promise<void> {
    while (!this.signal.aborted) {
      const mark = this.retried.mark();
      try {
        await step();
      } catch (error) {
        const failure = error instanceof Failure ? error : new Failure('error', messageOf(error));
        const delayMS = this.failed(loop, failure);
        if ((error as Document).codeName === 'SchemaVersion') this.onOutdated();
        // At random, so that clients do not all come back at once.
        await this.retried.wait(mark, this.signal, failure.retryMS + delayMS * (0.5 + Math.random() / 2));
      }
    }
  }

  /** Gives how long to wait. */
  private failed(loop: Loop, failure: Failure): number {
    const last = this.failures.get(loop);
    const delayMS = last ? Math.min(2 * last.delayMS, LAST_RETRY_MS) : FIRST_RETRY_MS;
    this.failures.set(loop, { failure, delayMS });
    if (loop === 'pull') [this.isCaughtUp, this.isConnected] = [false, false];
    else if (failure.trouble === 'offline' && !last) this.cutWaitingPull();
    this.tell();
    return delayMS;
  }

  private succeeded(loop: Loop): void {
    // The others were most likely waiting for the same thing, unless the server had only asked for patience.
    if (this.failures.get(loop)?.failure.trouble) this.retried.ring();
    this.failures.delete(loop);
    this.tell();
  }

  private async state(): Promise<StoredState> {
    return (await this.caller.run({ syncState: 1 })) as StoredState;
  }

  private async pull(): Promise<void> {
    const mark = this.changed.mark();
    const state = await this.state();
    const { client, collections, confirmed, schemaVersion } = state;
    let { user, checkpoint, version } = state;
    if (this.signal.aborted) return;
    if (collections.length === 0) {
      this.succeeded('pull');
      return this.changed.wait(mark, this.signal);
    }
    const controller = new AbortController();
    const pulling = { controller, collections: collections.join('\0'), waits: this.isCaughtUp && this.mayWait };
    [this.pulling, this.mayWait] = [pulling, true];
    const ask = () => {
      const asked = this.endpoint.post<PageHeader>(
        { op: 'pull', client, user, collections, checkpoint, confirmed, schemaVersion, waits: pulling.waits },
        controller.signal,
      );
      asked.catch(() => {});
      return asked;
    };
    try {
      for (let next: Promise<Reply<PageHeader>> | undefined = ask(); next; version++) {
        const { header, bytes }: Reply<PageHeader> = await next;
        // A lost page is pulled again. But the server forgets rejections and conflicts once it hears they are confirmed.
        const confirms = header.seq > confirmed;
        ({ user, checkpoint } = header);
        [this.isConnected, pulling.waits] = [true, false];
        // The next page travels while this one is stored, unless asking for it would say that this one has been.
        next = header.hasMore && !confirms ? ask() : undefined;
        const { applied } = await this.caller.run({ applyPage: version, writeConcern: { j: confirms } }, [bytes]);
        if (!applied || controller.signal.aborted) break;
        this.isCaughtUp = !header.hasMore;
        this.snapshots = this.isCaughtUp ? 0 : this.snapshots + Number(header.begins ?? 0);
        if (header.begins && this.snapshots > MAX_SNAPSHOTS) {
          throw new Failure('error', 'the snapshot keeps starting again; does a read filter change with each request?');
        }
        Object.assign(this.report, { progress: header.progress, denied: header.denied ?? [] });
        this.succeeded('pull');
      }
    } catch (error) {
      if (!controller.signal.aborted) throw error;
    } finally {
      controller.abort();
      this.pulling = undefined;
    }
  }

  private async push(): Promise<void> {
    const mark = this.changed.mark();
    const state = await this.state();
    const { client, user, confirmed, pending } = state;
    // The first pull settles whose database this is.
    if (!user || pending === 0) {
      this.succeeded('push');
      return this.changed.wait(mark, this.signal);
    }
    let pushed = this.pushed?.client === client ? this.pushed : undefined;
    // An answer may have been rolled back, or the server restored, and then no pull would ever confirm it.
    const isInDoubt = pushed && pushed.seq > confirmed && performance.now() >= pushed.doubtAt;
    const hasUnsent = () => (pushed?.seq ?? 0) < confirmed + pending;
    // Writes that were read from the outbox can no longer be merged, so they stay there until they can be sent.
    if (isInDoubt || (hasUnsent() && !this.isConnected)) {
      pushed = await this.send(state, { ...state, after: confirmed });
    }
    const { seq = 0, stamp = 0 } = pushed ?? {};
    const batch = hasUnsent() ? await this.caller.run({ readOutbox: 1, seq, stamp, ...this.sizeLimits }) : undefined;
    if (batch?.writes.length) {
      pushed = await this.send(state, batch as Batch).catch((error) => this.sendLess(batch as Batch, error));
      if (!pushed) return;
      this.succeeded('push');
      // Otherwise the server takes no more until a pull has confirmed what it has.
      if (pushed.seq !== batch.after && pushed.seq !== seq) return;
    } else {
      this.succeeded('push');
    }
    await this.changed.wait(mark, this.signal, CONFIRM_MS);
  }

  /** If a push was refused for its size, makes the next one smaller. Otherwise it throws `error`. */
  private sendLess({ after, units = 0, writes = new Uint8Array() }: Batch, error: unknown): undefined {
    const { tooLarge } = this.sizeLimits;
    if (!(error instanceof TooLarge) || (units === 1 && tooLarge === after + 1)) throw error;
    Object.assign(this.sizeLimits, units > 1 ? { maxBytes: writes.length >> 1 } : { tooLarge: after + 1 });
  }

  /** Without writes, it only asks for the server's counter. */
  private async send({ client, user }: StoredState, { after, confirmed, schemaVersion, writes }: Batch) {
    const request = { op: 'push', client, user, after, confirmed, schemaVersion };
    const { header } = await this.endpoint.post<Counter>(request, this.requests.signal, writes);
    this.pushed = { ...header, client, doubtAt: performance.now() + CONFIRM_MS };
    return this.pushed;
  }

  /** One pass over the files that are awaited. A file whose chunks the server lacks is left for a later pass. */
  private async download(): Promise<void> {
    const mark = this.changed.mark();
    const { client, user, downloads } = await this.state();
    const exact = this.caller.with({ promoteValues: false, promoteBuffers: false, bsonRegExp: true });
    let hasProgressed = false;
    for (let from: unknown; downloads > 0;) {
      const { entries, next } = await exact.run({ listSync: 'downloads', from });
      if (!entries) break;
      from = next;
      for (let at = 0; at < entries.length;) {
        const files = entries.slice(at, at + FILES_PER_REQUEST).map(({ c, id, n }: Document) => ({ c, id, n }));
        const { header, bytes } = await this.endpoint.post<{ seen: number; size: number }>(
          { op: 'chunks', client, user, files },
          this.requests.signal,
        );
        at += Math.max(1, header.seen);
        if (header.size === 0) continue;
        const { applied } = await this.caller.run({ applyChunks: 1, writeConcern: { j: false } }, [bytes]);
        hasProgressed ||= applied;
      }
    }
    this.succeeded('download');
    if (!hasProgressed) await this.changed.wait(mark, this.signal, downloads > 0 ? LAST_RETRY_MS : undefined);
  }
}
