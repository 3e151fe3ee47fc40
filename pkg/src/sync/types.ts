import type { Document } from 'bson';
import type { Progress } from './protocol.js';

export interface SyncOptions {
  /** Where `createSyncHandler` is served. */
  url: string | URL;
  /** `<bucket>.files` brings a whole GridFS bucket. A collection stays synced, in every tab, until `unsync`. */
  collections: readonly string[];
  /** Called for each request. `refresh` is true after the server refused the last headers. */
  headers?: (context: { refresh: boolean }) => HeadersInit | Promise<HeadersInit>;
  /** In place of the global `fetch`, for example to send cookies to another origin. */
  fetch?: (url: string | URL, init: RequestInit) => Promise<Response>;
}

export interface SyncStatus {
  readonly state: 'offline' | 'syncing' | 'idle' | 'unauthorized' | 'outdated' | 'error' | 'stopped';
  /** Writes that the server has not confirmed. */
  readonly pending: number;
  /** Rejected writes that have not been dismissed. */
  readonly rejected: number;
  /** Files whose contents are still to come. */
  readonly downloads: number;
  /** Collections that the server lets this user neither read nor write. */
  readonly denied: readonly string[];
  /** While a snapshot is loading. */
  readonly progress?: Progress;
  /** Why the state is offline, unauthorized, outdated or error. */
  readonly error?: string;
}

export interface RejectedWrite {
  /** For `dismiss`. */
  id: number;
  at: Date;
  collection: string;
  documentId: unknown;
  /** `received` is a document from the server that a local index could not hold. */
  write: { insert?: Document; update?: Document; replace?: Document; delete?: true; received?: Document } & Document;
  /** MongoDB's code for the error. */
  code: number;
  message: string;
}

/** The engine's answer to `syncState`. */
export interface StoredState {
  client: string;
  /** The id of the engine, if no other can reach its storage. */
  engine?: string;
  user?: string;
  checkpoint?: string | null;
  /** Whether a snapshot of all the collections has ever been completed. */
  isComplete: boolean;
  /** A page applies only to the version that it was asked for. */
  version: number;
  /** The number of the database's latest migration. */
  schemaVersion: number;
  collections: string[];
  confirmed: number;
  pending: number;
  rejected: number;
  downloads: number;
}

export type Trouble = 'offline' | 'unauthorized' | 'outdated' | 'error';

/** What only the tab that talks to the server knows. */
export interface Report {
  isBusy: boolean;
  denied: string[];
  progress?: Progress;
  trouble?: Trouble;
  error?: string;
}
