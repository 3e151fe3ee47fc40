// One engine, as its handles share it. It starts at the first command, and again after a crash.

import { DEFAULT_DECODING, decode } from '../bson/decode.js';
import { encodeCommand } from '../bson/encode.js';
import { MongoCompatibilityError } from '../errors.js';
import { errorFrom, MongoEngineCrashError } from '../faults.js';
import { requireWebCrypto } from './secret.js';
import { type Attachment, LazyTransport, type Secret, type Transport } from './transport.js';
import { loadWasm } from './wasm.js';

export interface EngineOptions {
  storage: 'indexeddb' | 'memory';
  cacheBytes?: number;
}

interface Running extends Transport {
  useSecret(secret?: Secret): Promise<Uint8Array>;
}

export function requireIndexedDB(): void {
  if ('indexedDB' in globalThis) return;
  throw new MongoCompatibilityError(
    "there is no IndexedDB here; for a database that is not kept, use open(name, { storage: 'memory' })",
  );
}

function check(bytes: Uint8Array): void {
  const reply = decode(bytes, DEFAULT_DECODING);
  if (reply.ok !== 1) throw errorFrom(reply);
}

export class SharedEngine {
  handles = 0;
  readonly listeners = new Set<(error: Error) => void>();
  /** Why it may not start. A database in memory must not go on after a crash as if it were empty. */
  refusal: Error | undefined;
  /** Set when the last handle has gone. Whatever comes next on this name waits for it. */
  closing: Promise<unknown> | undefined;
  private running = this.lazily();
  /** The end of the latest check or change of the secret. */
  private secretUsed: Promise<unknown> | undefined;

  constructor(
    private readonly name: string,
    readonly options: EngineOptions,
    public secret: Secret | undefined,
    private readonly after: Promise<unknown>,
  ) {}

  private lazily(): LazyTransport<Running> {
    return new LazyTransport(() => this.start());
  }

  private async start(): Promise<Running> {
    if (this.refusal) throw this.refusal;
    if (this.options.storage === 'indexeddb') requireIndexedDB();
    if (this.secret) requireWebCrypto();
    await this.after;
    const instance = await loadWasm();
    const report = (failure: Uint8Array) => this.report(errorFrom(decode(failure, DEFAULT_DECODING)));
    const options = encodeCommand(this.options, false);
    const engine = instance.call(() => new instance.glue.Engine(this.name, options, this.secret, report));
    const crashed = (crash: Error) => this.recover(crash);
    instance.dependants.add(crashed);
    return {
      execute: (command, attachments) => instance.call(() => engine.execute(command, attachments)),
      useSecret: (secret) => instance.call(() => engine.useSecret(secret)),
      async close() {
        try {
          await instance.call(() => engine.close());
        } catch (error) {
          // A crash has let go of everything, and failed the calls that were pending.
          if (error !== instance.crash) throw error;
        }
        instance.dependants.delete(crashed);
      },
    };
  }

  private recover(crash: Error): void {
    if (this.options.storage === 'memory') {
      const message = `the database '${this.name}' was in memory, and a crash took it; call open() for a new one`;
      this.refusal = new MongoEngineCrashError(message, { cause: crash });
    }
    this.running = this.lazily();
    this.report(this.refusal ?? crash);
  }

  private report(error: Error): void {
    for (const listener of this.listeners) listener(error);
  }

  execute(command: Uint8Array, attachments?: Attachment[]): Uint8Array | Promise<Uint8Array> {
    return this.running.execute(command, attachments);
  }

  /** Changes the secret or, given none, checks that it still opens the database. */
  useSecret(secret?: Secret): Promise<void> {
    const use = async (earlier: unknown) => {
      await earlier;
      const { running } = this;
      const connected = running.execute(encodeCommand({ ping: 1 }, false));
      check(connected instanceof Promise ? await connected : connected);
      check(await (running.target as Running).useSecret(secret));
      this.secret = secret ?? this.secret;
    };
    const used = use(this.secretUsed);
    this.secretUsed = used.catch(() => {});
    return used;
  }

  async close(): Promise<void> {
    await this.secretUsed;
    await this.running.close();
  }
}
