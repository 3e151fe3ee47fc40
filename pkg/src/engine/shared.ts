// One engine, as its handles share it. It starts at the first command, and again after a crash.

import { DEFAULT_DECODING, decode } from '../bson/decode.js';
import { encodeCommand } from '../bson/encode.js';
import { errorFrom, MongoEngineCrashError, succeeded } from '../faults.js';
import { type Place, requireFiles, requireIndexedDB } from './place.js';
import type { Platform } from './platform.js';
import { type EngineEvents, type Running, runEngine } from './running.js';
import { requireWebCrypto } from './secret.js';
import { type Attachment, LazyTransport, type Secret } from './transport.js';
import { loadWasm } from './wasm.js';
import { runInWorker, type WorkerOption } from './worker/client.js';

export interface EngineOptions extends Place {
  cacheBytes: number | undefined;
  worker: WorkerOption | undefined;
}

/** Calls `start` once this engine may have its storage, or refuses. */
export type Admission = (start: () => Promise<Running>) => Promise<Running>;

const check = (reply: Uint8Array) => succeeded(decode(reply, DEFAULT_DECODING));

async function ping(engine: Pick<Running, 'execute'>): Promise<void> {
  const reply = engine.execute(encodeCommand({ ping: 1 }, false));
  check(reply instanceof Promise ? await reply : reply);
}

export class SharedEngine {
  handles = 0;
  readonly listeners = new Set<(error: Error) => void>();
  readonly migrationListeners = new Set<() => void>();
  /** Why it may not start. A database in memory must not go on after a crash as if it were empty. */
  refusal: Error | undefined;
  /** Set when the last handle has gone. Whatever comes next on this name waits for it. */
  closing: Promise<unknown> | undefined;
  /** Whether it holds the lock on a folder. */
  hasFiles = false;
  /** Carries hints that another tab has run a migration. Without one, a tab finds out at its next write. */
  private channel: BroadcastChannel | undefined;
  private running = this.lazily();
  /** The engine that was started, even if it crashed before it took its first command. */
  private started: Running | undefined;
  /** The end of the engine that ran before this one. */
  private stopping: Promise<unknown> | undefined;
  /** The end of the latest check or change of the secret. */
  private secretUsed: Promise<unknown> | undefined;

  constructor(
    private readonly platform: Platform,
    readonly options: EngineOptions,
    public secret: Secret | undefined,
    private readonly admit: Admission,
  ) {}

  private lazily(): LazyTransport<Running> {
    return new LazyTransport(() => this.admit(() => this.start()));
  }

  private async start(): Promise<Running> {
    const { platform, secret } = this;
    const { name, storage, path, cacheBytes, worker } = this.options;
    if (this.refusal) throw this.refusal;
    if (storage === 'indexeddb') {
      requireIndexedDB();
      // This makes the browser open its files while the wasm loads. Any fault will show when the engine connects.
      (async () => indexedDB.databases())().catch(() => {});
    }
    if (secret) requireWebCrypto();
    await this.stopping;
    const setup = { name, options: encodeCommand({ storage, cacheBytes }, false).slice(), secret, path };
    const events: EngineEvents = {
      fault: (reply) => this.report(errorFrom(decode(reply, DEFAULT_DECODING))),
      crash: (error) => this.recover(error),
    };
    const running = worker
      ? await runInWorker(platform, worker, setup, events)
      : runEngine(await loadWasm(platform), setup, path ? requireFiles(platform).disk(path) : undefined, events);
    this.started = running;
    if (storage === 'indexeddb') this.listenToTabs();
    if (storage !== 'file') return running;
    try {
      // A damaged database must stay open for repairDatabase.
      await ping(running).catch((error) => error.codeName === 'DataCorruption' || Promise.reject(error));
    } catch (error) {
      // With the wrong secret, it must not keep the lock from a handle that has the right one.
      this.started = undefined;
      await running.close();
      throw error;
    }
    this.hasFiles = true;
    return running;
  }

  private listenToTabs(): void {
    if (this.channel || typeof BroadcastChannel === 'undefined') return;
    this.channel = new BroadcastChannel(`satcheldb.migrations:${this.options.name}`);
    this.channel.onmessage = () => this.tellOfMigration();
    (this.channel as { unref?(): void }).unref?.();
  }

  private tellOfMigration(): void {
    for (const listener of this.migrationListeners) listener();
  }

  announceMigration(): void {
    this.channel?.postMessage(null);
    this.tellOfMigration();
  }

  /** Ends the engine. The next command starts another. */
  stop(): Promise<unknown> {
    const { started } = this;
    const stopped = this.running.drained().then(() => started?.close());
    this.started = undefined;
    this.running = this.lazily();
    this.hasFiles = false;
    this.stopping = stopped.catch(() => {});
    return this.stopping;
  }

  private recover(crash: Error): void {
    const { name, storage } = this.options;
    if (storage === 'memory') {
      const message = `the database '${name}' was in memory, and a crash took it; call open() for a new one`;
      this.refusal = new MongoEngineCrashError(message, { cause: crash });
    }
    void this.stop();
    this.report(this.refusal ?? crash);
  }

  report(error: Error): void {
    for (const listener of this.listeners) listener(error);
  }

  execute(command: Uint8Array, attachments?: Attachment[]): Uint8Array | Promise<Uint8Array> {
    return this.running.execute(command, attachments);
  }

  /** Changes the secret or, given none, checks that it still opens the database. */
  applySecret(secret?: Secret): Promise<void> {
    const use = async (earlier: unknown) => {
      await earlier;
      const { running } = this;
      await ping(running);
      check(await (running.target as Running).applySecret(secret));
      this.secret = secret ?? this.secret;
    };
    const used = use(this.secretUsed);
    this.secretUsed = used.catch(() => {});
    return used;
  }

  async close(): Promise<void> {
    await this.secretUsed;
    await this.running.close();
    await this.stopping;
    this.channel?.close();
    this.hasFiles = false;
  }
}
