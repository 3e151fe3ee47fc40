// One end of a conversation over a port: calls with answers, and notices without. All keep their order.
//
// What is sent in one task travels as one message, so that writes made together still share a commit. Browsers do not
// tell of a port whose other end has gone, so an end that waits asks now and then whether the other is there.

import type { Attachment } from '../transport.js';
import { bytesOf } from '../transport.js';
import type { Port } from './port.js';

const ASK_EVERY_MS = 10_000;
/** Counted in timers rather than by the clock, so that a machine that slept does not blame the other end. */
const UNANSWERED_ASKS = 3;
export const SILENCE_SECONDS = (ASK_EVERY_MS * UNANSWERED_ASKS) / 1000;

/** Below this, copying a buffer is quicker than transferring it. */
const MIN_TRANSFER_BYTES = 64 * 1024;

/** A call has `id` and `method`, a notice only `method`, and an answer only `id`. */
export interface Item {
  id?: number;
  method?: string;
  value?: unknown;
  attachments?: Attachment[];
  failed?: boolean;
}

export interface Envelope {
  /** Names the protocol and the side that sent it, so that a port can carry other messages too. */
  satcheldb: string;
  conversation: number;
  items: Item[];
}

/** Hosts give a listener either the message or an event that holds it. */
export function envelopeIn(event: unknown, sender: string): Envelope | undefined {
  const candidates = [event, (event as { data?: unknown } | undefined)?.data] as (Envelope | undefined)[];
  return candidates.find((message) => message?.satcheldb === sender && Array.isArray(message.items));
}

/** Attachments come in with a call and, as the handler leaves them, go out with its answer. */
export type Handlers = Record<string, (value: never, attachments: Attachment[] | undefined) => unknown>;

export interface PeerOptions {
  /** Electron's main process takes neither Blobs nor transferred buffers, and Node's threads not every Blob. */
  carriesBlobs?: boolean;
  transfers?: boolean;
  pack(error: Error): unknown;
  unpack(packed: never): Error;
  /** Whether the other end's silence matters now. */
  isWaiting(peer: Peer): boolean;
  onSilence(): void;
}

interface Pending {
  item: Item;
  resolve(answer: Item): void;
  reject(error: unknown): void;
}

export class Peer {
  handlers: Handlers = {};
  readonly pending = new Map<number, Pending>();
  private readonly answering = new Set<Promise<unknown>>();
  private lastId = 0;
  private outbox: Item[] = [];
  private flushing: Promise<void> | undefined;
  private timer: ReturnType<typeof setInterval> | undefined;
  private unansweredAsks = 0;

  constructor(
    private readonly port: Port,
    private readonly address: Omit<Envelope, 'items'>,
    private readonly options: PeerOptions,
  ) {}

  call(method: string, value?: unknown, attachments?: Attachment[]): Promise<Item> {
    return new Promise((resolve, reject) => {
      const item = { id: ++this.lastId, method, value, attachments };
      this.pending.set(item.id, { item, resolve, reject });
      this.send(item);
      this.watch();
    });
  }

  /** As `Transport.execute`. */
  async execute(command: Uint8Array, attachments?: Attachment[]): Promise<Uint8Array> {
    const copies = attachments?.map((piece) => (piece instanceof Uint8Array ? new Uint8Array(piece) : piece));
    const answer = await this.call('execute', command.slice(), copies);
    if (attachments) {
      attachments.length = 0;
      for (const piece of answer.attachments ?? []) attachments.push(piece);
    }
    return answer.value as Uint8Array;
  }

  tell(method: string, value?: unknown): void {
    this.send({ method, value });
  }

  /** For calls that were made before the other end listened. */
  repeatCalls(): void {
    for (const { item } of this.pending.values()) this.send(item);
  }

  rejectCalls(error: Error): void {
    for (const { reject } of this.pending.values()) reject(error);
    this.pending.clear();
  }

  /** Resolves when every call that has come is answered. */
  async answered(): Promise<void> {
    await Promise.all(this.answering);
    await this.flushing;
  }

  receive(items: Item[]): void {
    this.unansweredAsks = 0;
    for (const item of items) {
      if (!item) continue;
      if (item.method === undefined) this.settle(item);
      else if (item.method === 'ask') this.send({});
      else {
        const answering: Promise<unknown> = this.answer(item).then(() => this.answering.delete(answering));
        this.answering.add(answering);
      }
    }
  }

  private settle(answer: Item): void {
    const pending = this.pending.get(answer.id as number);
    this.pending.delete(answer.id as number);
    if (answer.failed) pending?.reject(this.options.unpack(answer.value as never));
    else pending?.resolve(answer);
  }

  private async answer({ id, method = '', value, attachments }: Item): Promise<void> {
    let answer: Item;
    try {
      if (!Object.hasOwn(this.handlers, method)) throw new Error(`this end of the port does not know '${method}'`);
      const result = this.handlers[method](value as never, attachments);
      // Bytes that come at once are valid only until the next call.
      answer = { id, value: result instanceof Uint8Array ? result.slice() : await result, attachments };
    } catch (error) {
      answer = { id, value: this.options.pack(error as Error), failed: true };
    }
    if (id !== undefined) this.send(answer);
    this.watch();
  }

  private send(item: Item): void {
    this.outbox.push(item);
    this.flushing ??= Promise.resolve().then(() => this.flush());
  }

  private async flush(): Promise<void> {
    while (this.outbox.length > 0) {
      const taken = this.outbox;
      this.outbox = [];
      const items: Item[] = [];
      for (const item of taken) {
        try {
          if (item.attachments && !this.options.carriesBlobs)
            item.attachments = await Promise.all(item.attachments.map(bytesOf));
          items.push(item);
        } catch (error) {
          if (item.method) this.refuse(item, error);
          else items.push({ id: item.id, value: this.options.pack(error as Error), failed: true });
        }
      }
      this.post(items);
    }
    this.flushing = undefined;
  }

  private post(items: Item[]): void {
    const message = { ...this.address, items };
    try {
      if (this.options.transfers) this.port.postMessage(message, largeBuffers(items));
      else this.port.postMessage(message);
    } catch (error) {
      for (const item of items) if (item.method) this.refuse(item, error);
    }
  }

  private refuse({ id }: Item, error: unknown): void {
    this.pending.get(id as number)?.reject(error);
    this.pending.delete(id as number);
  }

  /** Call it when `isWaiting` may have become true. */
  watch(): void {
    if (this.timer !== undefined || !this.options.isWaiting(this)) return;
    this.unansweredAsks = 0;
    this.timer = setInterval(() => {
      if (!this.options.isWaiting(this)) this.stopWatching();
      else if (this.unansweredAsks++ < UNANSWERED_ASKS) this.tell('ask');
      else {
        this.stopWatching();
        this.options.onSilence();
      }
    }, ASK_EVERY_MS);
    (this.timer as { unref?(): void }).unref?.();
  }

  stopWatching(): void {
    clearInterval(this.timer);
    this.timer = undefined;
  }
}

const largeBuffers = (items: Item[]) =>
  items
    .flatMap(({ value, attachments = [] }) => [value, ...attachments])
    .flatMap((bytes) => (bytes instanceof Uint8Array && bytes.length >= MIN_TRANSFER_BYTES ? [bytes.buffer] : []));
