// Files in GridFS: the driver's bucket over Web streams, and whole-file `upload` and `download`.

import type { ObjectId } from 'bson';
import { requireName } from '../arguments.js';
import type { Caller } from '../caller.js';
import { Collection } from '../collection.js';
import type { FindCursor } from '../cursor/find.js';
import { callerOf, type Db } from '../db.js';
import { MongoInvalidArgumentError } from '../errors.js';
import type { Filter } from '../types/filter.js';
import type { FindOptions, OperationOptions } from '../types/options.js';
import { Download, fileNotFound } from './download.js';
import type {
  DownloadByNameOptions,
  DownloadOptions,
  FileData,
  GridFSBucketOptions,
  GridFSFile,
  UploadOptions,
} from './types.js';
import { checkChunkSize, GridFSBucketWriteStream, Upload } from './upload.js';

const DEFAULT_CHUNK_BYTES = 255 * 1024;

export class GridFSBucket {
  readonly bucketName: string;
  private readonly caller: Caller;
  private readonly chunkSizeBytes: number;
  private readonly files: Collection<GridFSFile>;

  constructor(db: Db, options?: GridFSBucketOptions) {
    const { bucketName = 'fs', chunkSizeBytes = DEFAULT_CHUNK_BYTES, ...rest } = options ?? {};
    this.bucketName = requireName(bucketName, "a bucket's name");
    this.chunkSizeBytes = checkChunkSize(chunkSizeBytes);
    this.caller = callerOf(db).withOnlySettings(rest, 'GridFSBucket');
    this.files = new Collection(this.caller, `${bucketName}.files`);
  }

  private startUpload(filename: string, options: UploadOptions | undefined): Upload {
    const chunkSizeBytes = options?.chunkSizeBytes ?? this.chunkSizeBytes;
    return new Upload(this.caller, this.bucketName, filename, { ...options, chunkSizeBytes });
  }

  /** Stores a file and returns its id. */
  async upload(
    filename: string,
    content: FileData | ReadableStream<FileData>,
    options?: UploadOptions,
  ): Promise<ObjectId> {
    if (content instanceof ReadableStream) {
      const stream = this.openUploadStream(filename, options);
      await content.pipeTo(stream, { signal: options?.signal });
      return stream.id;
    }
    const contentType = options?.contentType ?? ((content as Blob | undefined)?.type || undefined);
    const upload = this.startUpload(filename, { ...options, contentType });
    upload.total = upload.add(content);
    await upload.guarded(() => upload.flush().then(() => upload.finish()));
    return upload.id;
  }

  openUploadStream(filename: string, options?: UploadOptions): GridFSBucketWriteStream {
    return new GridFSBucketWriteStream(this.startUpload(filename, options), filename);
  }

  openUploadStreamWithId(id: ObjectId, filename: string, options?: UploadOptions): GridFSBucketWriteStream {
    return this.openUploadStream(filename, { ...options, id });
  }

  private byId(id: ObjectId, options: DownloadOptions | undefined): Download {
    return new Download(this.caller, this.bucketName, { id: requireId(id) }, options);
  }

  private byName(filename: string, { revision, ...options }: DownloadByNameOptions = {}): Download {
    return new Download(this.caller, this.bucketName, { filename, revision }, options);
  }

  /** The file, or a range of it, as a Blob of the file's content type. */
  async download(id: ObjectId, options?: DownloadOptions): Promise<Blob> {
    return this.byId(id, options).blob();
  }

  async downloadByName(filename: string, options?: DownloadByNameOptions): Promise<Blob> {
    return this.byName(filename, options).blob();
  }

  openDownloadStream(id: ObjectId, options?: DownloadOptions): ReadableStream<Uint8Array> {
    return this.byId(id, options).stream();
  }

  openDownloadStreamByName(filename: string, options?: DownloadByNameOptions): ReadableStream<Uint8Array> {
    return this.byName(filename, options).stream();
  }

  find(filter?: Filter<GridFSFile>, options?: FindOptions): FindCursor<GridFSFile> {
    return this.files.find(filter, options);
  }

  /** Removes a file and its chunks in one commit. */
  async delete(id: ObjectId, options?: OperationOptions): Promise<void> {
    const { n } = await this.caller.with(options).write({ deleteFile: this.bucketName, id: requireId(id) });
    if (Number(n) === 0) throw fileNotFound(id);
  }

  /** Removes every revision. */
  async deleteByName(filename: string, options?: OperationOptions): Promise<void> {
    const ids = await this.files.distinct('_id', { filename: { $eq: filename } }, options);
    if (ids.length === 0) throw fileNotFound(filename);
    await Promise.all(ids.map((id) => this.delete(id, options)));
  }

  async rename(id: ObjectId, filename: string, options?: OperationOptions): Promise<void> {
    if (!(await this.renamed({ _id: { $eq: id } }, filename, options))) throw fileNotFound(id);
  }

  /** Renames every revision. */
  async renameByName(from: string, to: string, options?: OperationOptions): Promise<void> {
    if (!(await this.renamed({ filename: { $eq: from } }, to, options))) throw fileNotFound(from);
  }

  private async renamed(filter: Filter<GridFSFile>, filename: string, options: OperationOptions | undefined) {
    if (typeof filename !== 'string') throw new MongoInvalidArgumentError("a file's name must be a string");
    const { acknowledged, matchedCount } = await this.files.updateMany(filter, { $set: { filename } }, options);
    return matchedCount > 0 || !acknowledged;
  }

  /** Removes the bucket with all its files. */
  async drop(options?: OperationOptions): Promise<void> {
    const chunks = new Collection(this.caller, `${this.bucketName}.chunks`);
    await Promise.all([this.files.drop(options), chunks.drop(options)]);
  }
}

function requireId(id: ObjectId): ObjectId {
  if (id === undefined) throw new MongoInvalidArgumentError("a file's id is undefined");
  return id;
}
