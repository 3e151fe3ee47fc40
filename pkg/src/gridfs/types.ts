import type { Document, ObjectId } from 'bson';
import type { CollectionOptions } from '../types/options.js';

/** A document of `<bucket>.files`. */
export interface GridFSFile {
  _id: ObjectId;
  length: number;
  chunkSize: number;
  uploadDate: Date;
  filename: string;
  contentType?: string;
  metadata?: Document;
}

export interface GridFSBucketOptions extends CollectionOptions {
  /** 'fs' unless given. */
  bucketName?: string;
  /** 255 KiB unless given. */
  chunkSizeBytes?: number;
}

export interface Progress {
  /** Bytes stored or read so far. */
  loaded: number;
  /** Unknown while a stream is being uploaded. */
  total: number | undefined;
}

interface TransferOptions {
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface UploadOptions extends TransferOptions, Pick<CollectionOptions, 'writeConcern'> {
  id?: ObjectId;
  chunkSizeBytes?: number;
  metadata?: Document;
  /** `upload` takes a Blob's own type unless this is given. */
  contentType?: string;
}

export interface DownloadOptions extends TransferOptions {
  start?: number;
  /** Exclusive. */
  end?: number;
}

export interface DownloadByNameOptions extends DownloadOptions {
  /** 0 is the first file of that name, 1 the second; -1, the default, is the newest. */
  revision?: number;
}

/** A string is stored as UTF-8. */
export type FileData = Blob | ArrayBuffer | ArrayBufferView | string;
