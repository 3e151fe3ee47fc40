// One run of a cursor in the engine: its first command, each getMore, and its release.

import type { Document } from 'bson';
import { Caller } from '../caller.js';

/** The engine's side of a cursor that has more to give. */
interface Open {
  caller: Caller;
  collection: string;
  id: bigint;
}

const abandoned = /* @__PURE__ */ new FinalizationRegistry<Open>(kill);

async function kill({ caller, collection, id }: Open): Promise<void> {
  try {
    // A caller of its own, since the cursor's may hold an aborted signal.
    await new Caller(caller.connection).run({ killCursors: collection, cursors: [id] });
  } catch {
    // The database is closed or failing; there is nobody to tell, and nothing else to try.
  }
}

export class Batches {
  killed = false;
  private started = false;
  private open: Open | undefined = undefined;
  private documents: Document[] = [];
  private position = 0;
  private fetching: Promise<void> | undefined = undefined;

  constructor(
    private readonly caller: Caller,
    private readonly command: (batchSize: number | undefined) => Document,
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
  fetch(batchSize: number | undefined): Promise<void> | undefined {
    if (this.fetching) return this.fetching;
    const { open, caller } = this;
    this.started = true;
    try {
      const reply = caller.run(
        open
          ? { getMore: open.id, collection: open.collection, batchSize: batchSize || undefined }
          : this.command(batchSize),
      );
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

  private accept(reply: Document): void {
    // A command such as aggregate with `explain` answers with one document and no cursor.
    const { firstBatch, nextBatch, id, ns } = reply.cursor ?? { firstBatch: [reply], id: 0 };
    this.fetching = undefined;
    this.documents = firstBatch ?? nextBatch;
    this.position = 0;
    if (Number(id) === 0) this.forget();
    else if (!this.open) {
      const collection = ns.slice(this.caller.connection.name.length + 1);
      this.open = { caller: this.caller, collection, id: BigInt(Number(id)) };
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
    if (open) await kill(open);
  }
}
