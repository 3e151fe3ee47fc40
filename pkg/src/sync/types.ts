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
  /** By collection: merges a conflict, in place of listing it. */
  resolve?: Record<string, Resolver>;
}

/** The three versions of a conflict. Null stands for no document. */
export interface Versions {
  /** What this device saw when it wrote. */
  base: Document | null;
  mine: Document | null;
  /** What the server had instead. */
  theirs: Document;
}

/**
 * Gives the merged document, null to delete it, or undefined to leave the conflict listed. Here `mine` is the document
 * as it now stands, so it has the other side's changes that this device did not overwrite.
 */
export type Resolver = (versions: Versions) => Document | null | undefined | Promise<Document | null | undefined>;

export interface Conflict extends Versions {
  /** For `dismiss`. */
  id: number;
  at: Date;
  collection: string;
  documentId: unknown;
}

export interface SyncStatus {
  readonly state: 'offline' | 'syncing' | 'idle' | 'unauthorized' | 'outdated' | 'error' | 'stopped';
  /** Writes that the server has not confirmed. */
  readonly pending: number;
  /** Rejected writes that have not been dismissed. */
  readonly rejected: number;
  /** Conflicts that have been neither dismissed nor merged. */
  readonly conflicts: number;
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
  /** The first write that was rejected. `received` is a document from the server that cannot be stored. */
  write: { insert?: Document; update?: Document; replace?: Document; delete?: true; received?: Document } & Document;
  /** This device's whole version, after the last. Null if it had deleted the document. */
  document: Document | null;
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
  conflicts: number;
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
