// The three loops that talk to the server: pulls, pushes and downloads. Each fails and backs off on its own.
//
// They hold nothing that matters. What was sent and received is in the engine and in MongoDB, so they may be cut off
// at any moment, or run twice.

import type { Document } from 'bson';
import type { Caller } from '../caller.js';
import { Bell } from './bell.js';
import { type Endpoint, Failure, messageOf, type Reply } from './endpoint.js';
import type { Counter, PageHeader } from './protocol.js';
import type { Report, StoredState } from './types.js';

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 30_000;
const MAX_SNAPSHOTS = 3;
const FILES_PER_REQUEST = 100;

export class Talker {
  readonly report: Report = { isBusy: true, denied: [] };
  private readonly failures = new Map<string, Failure>();
  private readonly changed = new Bell();
  private readonly retried = new Bell();
  private isCaughtUp = false;
  /** How many have begun since it was last caught up. */
  private snapshots = 0;
  /** The pull that is under way, and the collections that it is for. */
  private pulling: { controller: AbortController; collections: string } | undefined;
  /** The server's last answer to a push, which a pull has yet to confirm. */
  private pushed: (Counter & { client: string }) | undefined;

  constructor(
    private readonly caller: Caller,
    private readonly endpoint: Endpoint,
    private readonly signal: AbortSignal,
    private readonly onReport: (report: Report) => void,
    /** Newer code has migrated the database, so only a tab that runs it can store what comes. */
    private readonly onOutdated: () => void,
  ) {}

  async run(): Promise<void> {
    this.signal.addEventListener('abort', () => this.pulling?.controller.abort());
    this.tell();
    await Promise.all([
      this.repeat('pull', () => this.pull()),
      this.repeat('push', () => this.push()),
      this.repeat('download', () => this.download()),
    ]);
  }

  /** The engine's state has changed, in any tab. */
  notice(state: StoredState): void {
    if (this.pulling && this.pulling.collections !== state.collections.join('\0')) this.pulling.controller.abort();
    this.changed.ring();
  }

  retry(): void {
    this.retried.ring();
  }

  private tell(): void {
    const failure = this.failures.get('pull') ?? this.failures.values().next().value;
    Object.assign(this.report, { isBusy: !this.isCaughtUp, trouble: failure?.trouble, error: failure?.message });
    if (!this.signal.aborted) this.onReport(this.report);
  }

  private async repeat(loop: string, step: () => Promise<void>): Promise<void> {
    for (let delay = FIRST_RETRY_MS; !this.signal.aborted;) {
      const mark = this.retried.mark();
      try {
        await step();
      } catch (error) {
        const failure = error instanceof Failure ? error : new Failure('error', messageOf(error));
        delay = this.failures.has(loop) ? Math.min(2 * delay, LAST_RETRY_MS) : FIRST_RETRY_MS;
        if (failure.trouble) this.failures.set(loop, failure);
        if (loop === 'pull') this.isCaughtUp = false;
        this.tell();
        if ((error as Document).codeName === 'SchemaVersion') this.onOutdated();
        // At random, so that clients do not all come back at once.
        await this.retried.wait(mark, this.signal, failure.retryMS + delay * (0.5 + Math.random() / 2));
      }
    }
  }

  private succeeded(loop: string): void {
    // The others were most likely waiting for the same thing.
    if (this.failures.delete(loop)) this.retry();
    this.tell();
  }

  private async state(): Promise<StoredState> {
    return (await this.caller.run({ syncState: 1 })) as StoredState;
  }

  private async pull(): Promise<void> {
    const mark = this.changed.mark();
    let { client, collections, user, checkpoint, version, confirmed, schemaVersion } = await this.state();
    if (this.signal.aborted || collections.length === 0) return this.changed.wait(mark, this.signal);
    const controller = new AbortController();
    this.pulling = { controller, collections: collections.join('\0') };
    const ask = (waits: boolean) => {
      const asked = this.endpoint.post<PageHeader>(
        { op: 'pull', client, user, collections, checkpoint, confirmed, schemaVersion, waits },
        controller.signal,
      );
      asked.catch(() => {});
      return asked;
    };
    try {
      for (let next: Promise<Reply<PageHeader>> | undefined = ask(this.isCaughtUp); next; version++) {
        const { header, bytes }: Reply<PageHeader> = await next;
        ({ user, checkpoint } = header);
        // The next page travels while this one is stored.
        next = header.hasMore ? ask(false) : undefined;
        // A lost page is pulled again. But the server forgets a rejection once it hears that it was confirmed.
        const writeConcern = { j: header.seq > confirmed };
        confirmed = Math.max(confirmed, header.seq);
        const { applied } = await this.caller.run({ applyPage: version, writeConcern }, [bytes]);
        if (!applied) break;
        // A server that was restored may have lost what it acknowledged.
        if (header.begins && this.pushed) {
          this.pushed = undefined;
          this.changed.ring();
        }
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
    }
  }

  private async push(): Promise<void> {
    const mark = this.changed.mark();
    const { client, user, pending } = await this.state();
    const { seq = 0, stamp = 0 } = this.pushed?.client === client ? this.pushed : {};
    // The first pull settles whose database this is.
    const batch = user && pending > 0 ? await this.caller.run({ readOutbox: 1, seq, stamp }) : undefined;
    if (!batch?.writes.length) {
      this.succeeded('push');
      return this.changed.wait(mark, this.signal);
    }
    const { after, confirmed, schemaVersion, writes } = batch;
    const { header } = await this.endpoint.post<Counter>(
      { op: 'push', client, user, after, confirmed, schemaVersion },
      this.signal,
      writes,
    );
    this.pushed = { ...header, client };
    this.succeeded('push');
    // The server takes no more until a pull has confirmed what it has.
    if (header.seq === after) await this.changed.wait(mark, this.signal, LAST_RETRY_MS);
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
          this.signal,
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
