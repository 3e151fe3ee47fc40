// What one `open()` shares with its collections, cursors and buckets: the transport, its state and the listeners.

import type { Attachment, Link, Secret } from './engine/transport.js';
import { MongoNotConnectedError } from './errors.js';

export interface VersionChange {
  /** The version of this handle's code. */
  oldVersion: number;
  newVersion: number;
}

/** Hears what a handle's listeners do, without counting as one. */
export interface ConnectionObserver {
  fault(error: Error): void;
  versionchange(change: VersionChange): void;
}

export interface DbEvents {
  /** A fault in storage, a crash of the engine, or a failure with no caller to tell, such as a `{ w: 0 }` write's. */
  error: (error: Error) => void;
  close: () => void;
  /** Newer code has migrated the database. This handle can still read, but not write. */
  versionchange: (change: VersionChange) => void;
}

/** Each in a microtask of its own, so that one that throws stops neither the others nor us. */
function emit<Values extends unknown[]>(listeners: Map<(...values: Values) => void, boolean>, ...values: Values): void {
  for (const [listener, once] of listeners) {
    if (once) listeners.delete(listener);
    queueMicrotask(() => listener(...values));
  }
}

export class Connection {
  /** Each with whether it is called only once. */
  readonly listeners = {
    error: new Map<DbEvents['error'], boolean>(),
    close: new Map<DbEvents['close'], boolean>(),
    versionchange: new Map<DbEvents['versionchange'], boolean>(),
  };
  readonly observers = new Set<ConnectionObserver>();
  /** What this handle has open in an engine that may outlive it. Each is called when the handle closes. */
  readonly cleanups = new Set<() => void>();
  /** How often the engine has crashed, and so forgotten what this handle had open in it. */
  crashes = 0;
  private readonly unfinished = new Set<Promise<unknown>>();
  private closing: Promise<void> | undefined = undefined;

  constructor(
    /** Over a port, empty until the other end has answered. */
    public name: string,
    private readonly transport: Link,
  ) {
    // Vue makes no proxy of a sealed object, so a handle inside reactive() does not drag the engine in.
    Object.seal(this);
    transport.onFault((error) => {
      if (error.name === 'MongoEngineCrashError') this.crashes++;
      for (const observer of this.observers) observer.fault(error);
      emit(this.listeners.error, error);
    });
  }

  execute(command: Uint8Array, attachments?: Attachment[]): Uint8Array | Promise<Uint8Array> {
    return this.whileOpen().execute(command, attachments);
  }

  changeSecret(secret: Secret): Promise<void> {
    return this.whileOpen().changeSecret(secret);
  }

  private whileOpen(): Link {
    if (this.closing) throw new MongoNotConnectedError(`this handle on '${this.name}' is closed; call open() again`);
    return this.transport;
  }

  get isClosed(): boolean {
    return this.closing !== undefined;
  }

  /** For an error that has no caller to go to. */
  report(error: Error): void {
    if (this.listeners.error.size === 0) console.warn(error);
    emit(this.listeners.error, error);
  }

  announce(change: VersionChange): void {
    for (const observer of this.observers) observer.versionchange(change);
    emit(this.listeners.versionchange, change);
  }

  /** Takes over a write that its caller does not wait for. */
  adopt(write: Promise<unknown>): void {
    const watched = write.catch((error) => this.report(error)).finally(() => this.unfinished.delete(watched));
    this.unfinished.add(watched);
  }

  close(): Promise<void> {
    for (const cleanup of this.cleanups) cleanup();
    this.closing ??= this.shutDown();
    return this.closing;
  }

  private async shutDown(): Promise<void> {
    await Promise.all([this.transport.close(), Promise.allSettled(this.unfinished)]);
    emit(this.listeners.close);
  }
}
