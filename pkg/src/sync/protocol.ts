// What client and server agree on. A request or reply is BSON documents end to end: a header, then writes or sections.

export const PROTOCOL = 2;
export const CONTENT_TYPE = 'application/bson';
/** How long the server holds a pull or works on a push, unless `waitMS` asks for less. Most proxies allow 30 s. */
export const MAX_WAIT_MS = 25_000;

/** The HTTP statuses that mean something of their own to the client. */
export const Status = {
  /** A migration is running on the server. The client asks again shortly. */
  Migrating: 423,
  /** The client's protocol or schema version is older than the server's. */
  Outdated: 426,
  TooManyRequests: 429,
} as const;

/** The last write that the server has from a client. */
export interface Counter {
  seq: number;
  stamp?: number;
}

export interface Progress {
  /** Documents. */
  loaded: number;
  total: number;
}

export interface PageHeader extends Counter {
  /** The bytes after the header. */
  size: number;
  user: string;
  checkpoint: string;
  /** Whether this page is the first, or the last, of a snapshot. */
  begins?: boolean;
  ends?: boolean;
  progress?: Progress;
  hasMore?: boolean;
  denied?: string[];
  /** With the counter: the server no longer has the outcomes of the writes up to this one. */
  confirmed?: number;
  /** Absent if the server records none. */
  schemaVersion?: number;
  /** By the server's clock: the device has every change up to this time. Absent until a snapshot ends. */
  now?: Date;
}

const sibling = (from: string, to: string) => (name: string) =>
  name.endsWith(from) ? name.slice(0, -from.length) + to : undefined;

/** The other collection of a GridFS bucket, or undefined for a name that is not of this kind. */
export const chunksOf = /* @__PURE__ */ sibling('.files', '.chunks');
export const filesOf = /* @__PURE__ */ sibling('.chunks', '.files');
