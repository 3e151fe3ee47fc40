// Cuts a file into parts of whole chunks and sends them. The file appears with its last part, or not at all.
//
// Blobs are only sliced here. The engine reads each part once for its checksums, and the browser copies it to storage.

import { type Document, ObjectId } from 'bson';
import { decode, EXACT_DECODING } from '../bson/decode.js';
import { encodeCommand } from '../bson/encode.js';
import { kindOf } from '../bson/encoder.js';
import { Caller } from '../caller.js';
import type { Attachment } from '../engine/transport.js';
import { MongoInvalidArgumentError } from '../errors.js';
import type { FileData, GridFSFile, UploadOptions } from './types.js';

const PART_BYTES = 4 * 1024 * 1024;
const PARTS_IN_FLIGHT = 4;
/** Below this, a Blob costs more to store than its bytes do. */
const MIN_BLOB_BYTES = 32 * 1024;
/** A chunk must fit in a document. */
const MAX_CHUNK_BYTES = 16 * 1024 * 1024 - 1024;

type Piece = Blob | Uint8Array<ArrayBuffer>;

const sizeOf = (piece: Attachment) => (piece instanceof Uint8Array ? piece.length : piece.size);

/** Takes the data as it is now, whatever its owner does with it later. */
function snapshot(data: FileData): Piece {
  if (typeof data === 'string') return new TextEncoder().encode(data);
  const kind = kindOf(data);
  if (kind === 'Blob' || kind === 'File') return data as Blob;
  if (kind === 'ArrayBuffer') return snapshot(new Uint8Array(data as ArrayBuffer));
  if (!ArrayBuffer.isView(data)) {
    throw new MongoInvalidArgumentError(`a file's content must be a Blob, bytes or a string, not ${kind}`);
  }
  const bytes = new Uint8Array(data.buffer as ArrayBuffer, data.byteOffset, data.byteLength);
  return bytes.length < MIN_BLOB_BYTES ? bytes.slice() : new Blob([bytes]);
}

export function checkChunkSize(size: number): number {
  if (Number.isInteger(size) && size > 0 && size <= MAX_CHUNK_BYTES) return size;
  throw new MongoInvalidArgumentError(`chunkSizeBytes must be a whole number from 1 to ${MAX_CHUNK_BYTES}`);
}

export class Upload {
  readonly id: ObjectId;
  readonly chunkSize: number;
  /** The file's document, once it is stored. */
  file: GridFSFile | null = null;
  /** The bytes taken so far. */
  length = 0;
  total: number | undefined;

  private readonly caller: Caller;
  private readonly token = new ObjectId();
  private readonly description: Document;
  private readonly onProgress: UploadOptions['onProgress'];
  private readonly inFlight: Promise<unknown>[] = [];
  private pieces: Piece[] = [];
  private sent = 0;

  constructor(
    parent: Caller,
    private readonly bucket: string,
    filename: string,
    { id = new ObjectId(), chunkSizeBytes, metadata, contentType, onProgress, ...rest }: UploadOptions & Document,
  ) {
    if (typeof filename !== 'string') throw new MongoInvalidArgumentError("a file's name must be a string");
    this.caller = parent.withOnlySettings(rest, 'an upload');
    this.id = id;
    this.chunkSize = checkChunkSize(chunkSizeBytes as number);
    this.onProgress = onProgress;
    // Copied now, so that bad metadata fails before the upload and later changes do not reach the file.
    const encoded = encodeCommand({ filename, contentType, metadata }, this.caller.settings.ignoreUndefined);
    this.description = decode(encoded, EXACT_DECODING);
  }

  /** Takes data and returns its size. */
  add(data: FileData): number {
    const piece = snapshot(data);
    this.pieces.push(piece);
    this.length += sizeOf(piece);
    return sizeOf(piece);
  }

  /** Sends the whole parts among what was added, always keeping something for the last. */
  async flush(): Promise<void> {
    const partBytes = Math.max(1, Math.floor(PART_BYTES / this.chunkSize)) * this.chunkSize;
    if (this.length - this.sent <= partBytes) return;
    const whole = new Blob(this.pieces);
    let at = 0;
    for (; whole.size - at > partBytes; at += partBytes) {
      if (this.inFlight.length >= PARTS_IN_FLIGHT) await this.inFlight.shift();
      const sending = this.send(whole.slice(at, at + partBytes), undefined);
      // It is awaited later; until then its failure must not count as unhandled.
      sending.catch(() => {});
      this.inFlight.push(sending);
    }
    this.pieces = [whole.slice(at)];
  }

  async finish(): Promise<void> {
    // A part that failed must keep the file from appearing.
    await Promise.all(this.inFlight);
    const { pieces } = this;
    let last = pieces.length === 1 ? pieces[0] : new Blob(pieces);
    if (!(last instanceof Uint8Array) && last.size < MIN_BLOB_BYTES) last = new Uint8Array(await last.arrayBuffer());
    this.pieces = [];
    await this.send(last, this.description);
  }

  private async send(content: Attachment, file: Document | undefined): Promise<void> {
    const { caller, bucket, id, token, chunkSize } = this;
    const command = { putFilePart: bucket, id, upload: token, n: this.sent / chunkSize, chunkSize, file };
    this.sent += sizeOf(content);
    const loaded = this.sent;
    // Every part has the caller's durability: a browser syncs a Blob's file only with the commit that stores it.
    const reply = await caller.write(command, [content]);
    if (file) this.file = reply.file;
    this.onProgress?.({ loaded, total: file ? loaded : this.total });
  }

  /** Removes the parts that were sent, unless the file is whole. */
  async abort(): Promise<void> {
    this.pieces = [];
    await Promise.allSettled(this.inFlight);
    if (this.file || this.sent === 0) return;
    // A caller of its own, since the upload's may hold an aborted signal.
    await new Caller(this.caller.connection).run({ abortUpload: this.bucket, id: this.id, upload: this.token });
  }

  /** Runs a step, and cleans up if it fails. */
  async guarded(step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (error) {
      // The first error is the one to report; the engine clears abandoned parts by itself in the end.
      await this.abort().catch(() => {});
      throw error;
    }
  }
}

/** A Web stream that stores what is written to it. The file appears when the stream closes. */
export class GridFSBucketWriteStream extends WritableStream<FileData> {
  constructor(
    private readonly upload: Upload,
    readonly filename: string,
  ) {
    super({
      write: (data) =>
        upload.guarded(() => {
          upload.add(data);
          return upload.flush();
        }),
      close: () => upload.guarded(() => upload.finish()),
      abort: () => upload.abort(),
    });
  }

  get id(): ObjectId {
    return this.upload.id;
  }

  get chunkSizeBytes(): number {
    return this.upload.chunkSize;
  }

  get length(): number {
    return this.upload.length;
  }

  get gridFSFile(): GridFSFile | null {
    return this.upload.file;
  }

  get done(): boolean {
    return this.upload.file !== null;
  }
}
