// What one `open()` shares with its collections, cursors and buckets: the transport, its state and the listeners.

import type { Attachment, Transport } from './engine/transport.js';
import { MongoNotConnectedError } from './errors.js';

export interface DbEvents {
  /** A write with `{ w: 0 }` failed, and so had no caller to tell. */
  error: (error: Error) => void;
  close: () => void;
}

export class Connection {
  readonly listeners = { error: new Set<DbEvents['error']>(), close: new Set<DbEvents['close']>() };
  private readonly unfinished = new Set<Promise<unknown>>();
  private closing: Promise<void> | undefined = undefined;

  constructor(
    readonly name: string,
    private readonly transport: Transport,
  ) {
    // Vue makes no proxy of a sealed object, so a handle inside reactive() does not drag the engine in.
    Object.seal(this);
  }

  execute(command: Uint8Array, attachments?: Attachment[]): Uint8Array | Promise<Uint8Array> {
    if (this.closing) throw new MongoNotConnectedError(`this handle on '${this.name}' is closed; call open() again`);
    return this.transport.execute(command, attachments);
  }

  /** Takes over a write that its caller does not wait for. */
  adopt(write: Promise<unknown>): void {
    const watched = write
      .catch((error) => {
        for (const listener of this.listeners.error) listener(error);
      })
      .finally(() => this.unfinished.delete(watched));
    this.unfinished.add(watched);
  }

  close(): Promise<void> {
    this.closing ??= this.shutDown();
    return this.closing;
  }

  private async shutDown(): Promise<void> {
    await Promise.all([this.transport.close(), Promise.allSettled(this.unfinished)]);
    for (const listener of this.listeners.close) listener();
  }
}
