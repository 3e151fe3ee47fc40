// Any source as a run of small chunks, unzipped, whose beginning can be looked at before it is read.

import { unlessAborted } from '../abort.js';
import { kindOf } from '../bson/encoder.js';
import { concat } from '../bytes.js';
import { MongoInvalidArgumentError } from '../errors.js';
import { BadInput, messageOf } from './errors.js';
import { type Bytes, breathe, type Chunks, sliced, through } from './streams.js';
import type { ByteStream, FileLike, Source } from './types.js';

const HEAD_BYTES = 1024;
/** A larger buffer lives long enough that only a full collection frees it, and those are rare. */
const READ_BYTES = 128 * 1024;
/** How much of a stream is held back so that it can be read twice. */
const PREVIEW_BYTES = 8 * 1024 * 1024;

/** Thrown by a preview that stops short of the input's end. */
export class EndOfPreview {}

export const startsWith = (bytes: Uint8Array, start: readonly number[], at = 0): boolean =>
  start.every((byte, i) => bytes[at + i] === byte);

/** A document starts with its length, which may spell any magic number; `_id` right after it settles the matter. */
export const startsWithId = (head: Uint8Array): boolean => startsWith(head, [0x5f, 0x69, 0x64, 0], 5);

/** Keeps one read ahead, since in a browser each is a trip to another process. */
async function* partsOfBlob(blob: Blob): Chunks {
  const read = (at: number) => blob.slice(at, at + READ_BYTES).arrayBuffer();
  let next = read(0);
  for (let at = 0; at < blob.size; at += READ_BYTES) {
    const part = await next;
    next = read(at + READ_BYTES);
    // If it is never awaited, its failure must not count as unhandled.
    next.catch(() => {});
    yield new Uint8Array(part);
  }
}

function iterate(stream: ByteStream): AsyncIterator<Uint8Array, unknown> {
  if (!('getReader' in stream)) return stream[Symbol.asyncIterator]();
  // Safari's streams are not iterable.
  const reader = stream.getReader();
  return { next: () => reader.read(), return: () => reader.cancel().then(() => ({ done: true, value: undefined })) };
}

function normalized(source: Source): Blob | FileLike | ByteStream {
  if (ArrayBuffer.isView(source) || kindOf(source) === 'ArrayBuffer') return new Blob([source as BlobPart]);
  if (['stream', 'getReader', Symbol.asyncIterator].some((key) => key in Object(source))) return source as FileLike;
  const remedy =
    typeof source === 'string' ? '; wrap text in new Blob([text]), and open a path with fs.openAsBlob' : '';
  throw new MongoInvalidArgumentError(`a file must be a Blob, bytes or a stream, not ${kindOf(source)}${remedy}`);
}

class Lookahead {
  readonly held: Bytes[] = [];
  hasEnded = false;
  private size = 0;

  constructor(readonly chunks: Chunks) {}

  async hold(size: number): Promise<void> {
    while (this.size < size && !this.hasEnded) {
      const { done, value } = await this.chunks.next();
      if (done) this.hasEnded = true;
      else this.size += this.held[this.held.push(value) - 1].length;
    }
  }

  async head(): Promise<Bytes> {
    await this.hold(HEAD_BYTES);
    return concat(this.held);
  }

  async *all(): Chunks {
    try {
      for (let chunk = this.held.shift(); chunk; chunk = this.held.shift()) yield chunk;
      yield* this.chunks;
    } finally {
      await this.chunks.return();
    }
  }
}

export class Input {
  readonly name: string;
  readonly total: number | undefined;
  /** The first kilobyte or more, once `open` has resolved. */
  head: Bytes = new Uint8Array(0);
  private readonly source: Blob | FileLike | ByteStream;
  private content: Lookahead;
  private read = 0;
  private firstPass: Input | undefined;

  constructor(
    source: Source,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.source = normalized(source);
    const file = 'stream' in this.source ? (this.source as FileLike) : undefined;
    this.name = file?.name ?? '';
    this.total = file?.size;
    this.content = new Lookahead(this.stored());
  }

  /** Of `total`. Where the file is read twice, each pass is half the way. */
  get loaded(): number {
    return this.firstPass ? Math.floor((this.firstPass.read + this.read) / 2) : this.read;
  }

  private async *stored(): Chunks {
    const { source, signal } = this;
    const stream = 'slice' in source ? partsOfBlob(source) : 'stream' in source ? source.stream() : source;
    const parts = iterate(stream);
    try {
      for (;;) {
        const { done, value } = await unlessAborted(parts.next(), signal);
        if (done) return;
        if (kindOf(value) !== 'Uint8Array') {
          throw new MongoInvalidArgumentError(`a stream must give Uint8Arrays, not ${kindOf(value)}`);
        }
        for (const chunk of sliced(value as Bytes)) {
          this.read += chunk.length;
          // An iterator may fill the same buffer again.
          yield 'slice' in source || 'getReader' in stream ? chunk : new Uint8Array(chunk);
        }
      }
    } finally {
      // Not awaited, since a source that has stalled would never answer.
      Promise.resolve(parts.return?.()).catch(() => {});
    }
  }

  async open(): Promise<this> {
    this.head = await this.content.head();
    if (startsWith(this.head, [0x1f, 0x8b, 8]) && !startsWithId(this.head)) {
      const explain = (error: unknown) =>
        new BadInput(`the gzip data is damaged or cut short (${messageOf((error as Error).cause ?? error)})`);
      this.content = new Lookahead(through(this.content.all(), new DecompressionStream('gzip'), explain));
      this.head = await this.content.head();
    }
    return this;
  }

  private async *paced(chunks: Chunks | Bytes[]): Chunks {
    for await (const chunk of chunks) {
      await breathe();
      this.signal?.throwIfAborted();
      yield chunk;
    }
  }

  chunks(): Chunks {
    return this.paced(this.content.all());
  }

  /** A pass before `chunks`: over all of a file, or the beginning of a stream. */
  async *preview(): Chunks {
    if ('stream' in this.source) {
      this.firstPass = new Input(this.source, this.signal);
      return yield* (await this.firstPass.open()).chunks();
    }
    await this.content.hold(PREVIEW_BYTES);
    yield* this.paced(this.content.held);
    if (!this.content.hasEnded) throw new EndOfPreview();
  }

  async close(): Promise<void> {
    await this.content.chunks.return();
  }
}
