import type { Document } from 'bson';
import type { Filter } from '../types/filter.js';
import type { FindOptions } from '../types/options.js';
import type { ImportError } from './errors.js';

export type ByteStream = ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

/** Like a File: something that can be read more than once. */
export interface FileLike {
  name?: string;
  size?: number;
  /** Where it lies in a folder, as `<input webkitdirectory>` tells. */
  webkitRelativePath?: string;
  stream(): ByteStream;
}

export type Source = Blob | FileLike | ByteStream | ArrayBuffer | ArrayBufferView;

export type Format = 'json' | 'jsonl' | 'csv' | 'tsv' | 'bson';

export type ColumnType = 'auto' | 'string' | 'int32' | 'int64' | 'double' | 'decimal' | 'boolean' | 'date';

export interface Progress {
  /** Bytes of the file on the way in, documents on the way out. */
  loaded: number;
  /** Unknown for a stream. */
  total: number | undefined;
  /** Those stored or written so far. */
  documents: number;
}

export interface TransferOptions {
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface CsvOptions {
  /** Told from the header unless given. */
  delimiter?: string;
  /** The decimal mark; told from the cells unless given. */
  decimal?: '.' | ',';
  /** The names of the columns, for a file that has no header. */
  fields?: readonly string[];
  /** The types of some columns, by name. The others are told from their cells. */
  types?: Record<string, ColumnType>;
  /** The number of lines above the header, such as a title. */
  skipLines?: number;
}

export interface ImportOptions extends TransferOptions, CsvOptions {
  /** Told from the content unless given. Gzip always is. */
  format?: Format;
  /** 'upsert' replaces a stored document that has the same `_id`. */
  mode?: 'insert' | 'upsert';
  /** A label of TextDecoder; UTF-8 unless given. */
  encoding?: string;
  /** Takes each record that cannot be read or stored, and the import goes on without it. */
  onError?: (error: ImportError) => void;
}

export interface ImportResult {
  /** Every layout of JSON is 'json'. */
  format: Format;
  documents: number;
  /** The records that went to `onError`. */
  skipped: number;
  /** What may be a surprise: no documents at all, or a column kept as text though it looks meant as something else. */
  warnings: string[];
}

interface OutputOptions extends TransferOptions {
  gzip?: boolean;
  /** Leaves out the documents that a damaged database cannot read, instead of failing. */
  allowPartialResults?: boolean;
}

export interface ExportOptions<T = Document>
  extends OutputOptions,
    Pick<FindOptions, 'projection' | 'sort' | 'skip' | 'limit' | 'collation'> {
  /** 'jsonl' unless given; 'json' is one array. */
  format?: Format;
  /** Canonical Extended JSON, which spells out the type of every number. */
  canonical?: boolean;
  /** Starts CSV or TSV with a byte-order mark, without which Excel misreads UTF-8. */
  bom?: boolean;
  filter?: Filter<T>;
}

export interface Selection {
  /** Only these collections. */
  collections?: readonly string[];
  /** All collections but these. */
  exclude?: readonly string[];
}

export interface DumpOptions extends OutputOptions, Selection {
  /** The database's name in the archive; its own unless given. */
  as?: string;
}

export interface RestoreOptions extends TransferOptions, Selection {
  /** Replaces collections that already hold documents. */
  drop?: boolean;
  /** Which database to take, from a dump that holds several. */
  from?: string;
  /** Restores a dump that was made at another schema version. No migration is run on its documents. */
  anyVersion?: boolean;
}

export interface RestoreResult {
  collections: { name: string; documents: number }[];
  documents: number;
  /** What the dump holds for a server alone, and was left out. */
  warnings: string[];
}
