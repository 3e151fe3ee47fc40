// Reads a range of a file, as one Blob or as a stream.

import type { Document } from 'bson';
import type { Caller } from '../caller.js';
import type { Attachment } from '../engine/transport.js';
import { bytesOf } from '../engine/transport.js';
import { MongoGridFSChunkError, MongoRuntimeError, MongoServerError } from '../errors.js';
import { STORAGE_CODES } from '../faults.js';
import type { DownloadOptions, GridFSFile } from './types.js';

const STREAM_STEP_BYTES = 4 * 1024 * 1024;
const NO_SUCH_FILE = 29;

export function fileNotFound(what: unknown, cause?: unknown): MongoRuntimeError {
  return Object.assign(new MongoRuntimeError(`FileNotFound: file ${what} was not found`, { cause }), {
    code: 'ENOENT',
  });
}

/** `{ id }`, or `{ filename, revision }`. */
export type Which = Document;

export class Download {
  private readonly caller: Caller;
  private readonly options: DownloadOptions;
  /** Where the next read starts; undefined after the last. */
  private next: number | undefined;
  /** Tells the file that is being read from another with the same id. */
  private upload: string | undefined;

  constructor(
    parent: Caller,
    private readonly bucket: string,
    private which: Which,
    { start = 0, end, onProgress, ...rest }: DownloadOptions = {},
  ) {
    this.caller = parent.withOnlySettings(rest, 'a download');
    this.options = { start, end, onProgress };
    this.next = start;
  }

  /** Adds the next stretch of the file to `pieces`. With `asBytes`, those are the bytes that the engine has checked. */
  private async read(pieces: Attachment[], maxBytes: number | undefined, asBytes?: true): Promise<GridFSFile> {
    const { start = 0, end, onProgress } = this.options;
    const received: Attachment[] = [];
    let reply: Document;
    try {
      reply = await this.caller.read(
        { readFile: this.bucket, ...this.which, start: this.next, end, maxBytes, asBytes },
        received,
      );
    } catch (error) {
      throw this.translated(error);
    }
    // Another file may have taken the id since the last stretch, and the two must not be joined.
    const upload = `${Number(reply.file.uploadDate)} ${reply.file.length}`;
    this.upload ??= upload;
    if (upload !== this.upload) throw fileNotFound(this.which.id);
    for (const piece of received) pieces.push(piece);
    // By id from now on, in case a newer file takes the name meanwhile.
    this.which = { id: reply.file._id };
    this.next = reply.next === undefined ? undefined : Number(reply.next);
    const total = (end ?? Number(reply.file.length)) - start;
    onProgress?.({ loaded: this.next === undefined ? total : this.next - start, total });
    return reply.file;
  }

  private translated(error: unknown): unknown {
    if (!(error instanceof MongoServerError)) return error;
    if (error.code === NO_SUCH_FILE) return fileNotFound(this.which.filename ?? this.which.id, error);
    if (error.code !== STORAGE_CODES.DataCorruption) return error;
    return Object.assign(new MongoGridFSChunkError(error.message, { cause: error }), { code: error.code });
  }

  async blob(): Promise<Blob> {
    const pieces: Attachment[] = [];
    const step = this.options.onProgress && STREAM_STEP_BYTES;
    let file: GridFSFile;
    do file = await this.read(pieces, step);
    while (this.next !== undefined);
    return new Blob(pieces as BlobPart[], { type: file.contentType ?? file.metadata?.contentType });
  }

  stream(): ReadableStream<Uint8Array> {
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
      const pieces: Attachment[] = [];
      while (pieces.length === 0 && this.next !== undefined) await this.read(pieces, STREAM_STEP_BYTES, true);
      for (const piece of pieces) controller.enqueue(await bytesOf(piece));
      if (this.next === undefined) controller.close();
    };
    // Nothing is read until somebody asks.
    return new ReadableStream({ pull }, { highWaterMark: 0 });
  }
}
