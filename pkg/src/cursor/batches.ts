// One run of a cursor in the engine: its first command, each getMore, and its release.

import type { Document } from 'bson';
import { Caller } from '../caller.js';
import type { Connection } from '../connection.js';

/** The engine's side of a cursor that has more to give. */
interface Open {
  connection: Connection;
  collection: string;
  id: bigint;
}

/** For a caller that wants everything. The engine still ends each batch at about a megabyte. */
export const UNLIMITED_BATCH = 2 ** 31 - 1;

const abandoned = /* @__PURE__ */ new FinalizationRegistry<Open>(kill);

function kill({ connection, collection, id }: Open): void {
  // A caller of its own, since the cursor's may hold an aborted signal.
  new Caller(connection).tell({ killCursors: collection, cursors: [id] });
}

export class Batches {
  killed = false;
  /** Set by a reader that is sure to close it. The engine then never takes it for forgotten. */
  isScoped = false;
  private started = false;
  private open: Open | undefined = undefined;
  private documents: Document[] = [];
  private position = 0;
  private fetching: Promise<void> | undefined = undefined;

  constructor(
    readonly caller: Caller,
    /** Makes the first command, or gives it as it was encoded earlier. */
    private readonly command: (batchSize: number | undefined) => Document | Uint8Array,
  ) {
    // Keeps Vue's proxies off the documents.
    Object.seal(this);
  }

  get id(): bigint {
    return this.open?.id ?? 0n;
  }

  get buffered(): number {
    return this.documents.length - this.position;
  }

  /** Whether the engine may have more. */
  get alive(): boolean {
    return !this.killed && (!this.started || this.open !== undefined || this.fetching !== undefined);
  }

  takeOne(): Document {
    return this.documents[this.position++];
  }

  take(count: number): Document[] {
    const taken = this.documents.slice(this.position, this.position + count);
    this.position += taken.length;
    return taken;
  }

  /** Replaces the buffer, which must be empty. Callers that come meanwhile share the one fetch. */
  fetch(batchSize: number | undefined, caller = this.caller): Promise<void> | undefined {
    if (this.fetching) return this.fetching;
    const { open } = this;
    this.started = true;
    try {
      const command: Document | Uint8Array = open
        ? { getMore: open.id, collection: open.collection, batchSize: batchSize || undefined }
        : this.command(batchSize);
      if (this.isScoped && !(command instanceof Uint8Array)) command.scoped = true;
      const reply = command instanceof Uint8Array ? caller.send(command) : caller.run(command);
      if (!(reply instanceof Promise)) return void this.accept(reply);
      this.fetching = reply.then(
        (arrived) => this.accept(arrived),
        (error) => this.fail(error),
      );
      return this.fetching;
    } catch (error) {
      return this.fail(error);
    }
  }

  /** Every document that is left, through `map`. */
  async drain<T>(batchSize: number | undefined, map: (document: Document) => T): Promise<T[]> {
    const all: T[] = [];
    this.isScoped = true;
    try {
      for (;;) {
        while (this.buffered > 0) all.push(map(this.takeOne()));
        if (!this.alive) return all;
        const fetching = this.fetch(batchSize ?? UNLIMITED_BATCH);
        if (fetching) await fetching;
      }
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  private accept(reply: Document): void {
    // A command such as aggregate with `explain` answers with one document and no cursor.
    const { firstBatch, nextBatch, id, ns } = reply.cursor ?? { firstBatch: [reply], id: 0 };
    this.fetching = undefined;
    this.documents = firstBatch ?? nextBatch;
    this.position = 0;
    if (Number(id) === 0) this.forget();
    else if (!this.open) {
      const collection = ns.slice(this.caller.connection.name.length + 1);
      this.open = { connection: this.caller.connection, collection, id: BigInt(Number(id)) };
      abandoned.register(this, this.open, this);
    }
  }

  private async fail(error: unknown): Promise<never> {
    this.fetching = undefined;
    await this.close();
    throw error;
  }

  private forget(): void {
    if (this.open) abandoned.unregister(this);
    this.open = undefined;
  }

  async close(): Promise<void> {
    this.killed = true;
    if (this.fetching) await Promise.allSettled([this.fetching]);
    const { open } = this;
    this.forget();
    this.position = this.documents.length;
    if (open) kill(open);
  }
}
