// Commands to MongoDB. They are spelt out, because the driver's helpers cannot read at a chosen time.

import { type Document, Timestamp } from 'bson';
import type { ClientSession, Db } from 'mongodb';
import { OWN_PREFIX } from '../base/access.js';
import { Code, codeOf } from '../base/codes.js';
import { sizeOf } from '../base/raw.js';

/** For each user and client id: the last write applied, and what became of those that the client has not confirmed. */
export const CLIENTS = `${OWN_PREFIX}clients`;
/** For each file that a device has sent or is sending: whose it is, and a digest of each chunk. */
export const UPLOADS = `${OWN_PREFIX}uploads`;
/** The key that seals checkpoints. */
export const KEYS = `${OWN_PREFIX}keys`;
/** The documents that a device overwrote without having seen them, until it has confirmed those writes. */
export const CONFLICTS = `${OWN_PREFIX}conflicts`;
/** Where a push tries a write on a copy, which it never commits, to learn whether it would change anything. */
export const TRIALS = `${OWN_PREFIX}trials`;
/** The schema version, and the claim of a migration that is running. */
export const SCHEMA = `${OWN_PREFIX}schema`;

export const MAJORITY = { w: 'majority' } as const;

/** A cluster time as 16 hexadecimal digits, which sort as times do. */
export type Time = string;

const timeOf = (timestamp: Timestamp): Time => timestamp.toBigInt().toString(16).toUpperCase().padStart(16, '0');
export const timestampOf = (time: Time): Timestamp => new Timestamp(BigInt(`0x${time}`));
export const dateOf = (time: Time): Date => new Date(1000 * timestampOf(time).t);

/** The later of two times, or of two positions. */
export const later = (a: string, b: string): string => [a, b].sort()[1];

/** `$eq` keeps an id that looks like an operator from acting as one. */
export const is = (value: unknown): Document => ({ $eq: value });

async function collect(batches: AsyncIterable<Uint8Array[]>, maxBytes = Number.POSITIVE_INFINITY) {
  let docs: Uint8Array[] = [];
  for await (const batch of batches) {
    docs = docs.concat(batch);
    if (sizeOf(docs) >= maxBytes) break;
  }
  return docs;
}

/** A way to read: in a transaction, at a time, or the newest data. */
export class Reader {
  constructor(
    readonly db: Db,
    private readonly scope: { session?: ClientSession; time?: Time } = {},
  ) {}

  command(command: Document): Promise<Document> {
    return this.db.command(command, {
      session: this.scope.session,
      readPreference: 'primary',
      promoteValues: true,
      raw: false,
      // An error may quote a validator's regex that JavaScript cannot compile, or stored text that is not UTF-8.
      bsonRegExp: true,
      enableUtf8Validation: false,
    });
  }

  /** Runs a write command, durably unless in a transaction, and gives how many documents it matched. */
  async write(command: Document): Promise<number> {
    const { n, writeErrors, writeConcernError } = await this.command(
      this.scope.session ? command : { ...command, writeConcern: MAJORITY },
    );
    const failure = writeErrors?.[0] ?? writeConcernError;
    if (failure) throw Object.assign(new Error(failure.errmsg), { code: failure.code });
    return n;
  }

  /** The raw results of a command that opens a cursor, a batch at a time. */
  private async *batches(command: Document): AsyncGenerator<Uint8Array[]> {
    const cursor = this.db.runCursorCommand(command, {
      session: this.scope.session,
      readPreference: 'primary',
      raw: true,
    });
    try {
      while (await cursor.hasNext()) yield cursor.readBufferedDocuments() as Uint8Array[];
    } finally {
      await cursor.close();
    }
  }

  all(command: Document): Promise<Uint8Array[]> {
    return collect(this.batches(command));
  }

  /** The documents that satisfy every one of `filters`, a batch at a time. */
  findBatches(collection: string, filters: object[], options: Document = {}): AsyncGenerator<Uint8Array[]> {
    const { time } = this.scope;
    const at = time && { readConcern: { level: 'snapshot', atClusterTime: timestampOf(time) } };
    return this.batches({ find: collection, filter: { $and: filters }, batchSize: 100_000, ...options, ...at });
  }

  /** The same in one list. It stops after the batch that reaches `maxBytes`. */
  find(collection: string, filters: object[], options: Document = {}, maxBytes?: number): Promise<Uint8Array[]> {
    return collect(this.findBatches(collection, filters, options), maxBytes);
  }

  /** The documents that match, without holding them all. */
  async *scan(collection: string, filter: object): AsyncGenerator<Uint8Array> {
    for await (const batch of this.findBatches(collection, [filter])) yield* batch;
  }

  async has(collection: string, filters: object[]): Promise<boolean> {
    return (await this.find(collection, filters, { projection: { _id: 1 }, limit: 1 })).length > 0;
  }
}

/** The newest time that can be read at. */
export async function latestTime(db: Db): Promise<Time> {
  const { cursor } = await new Reader(db).command({
    find: KEYS,
    limit: 1,
    projection: { _id: 1 },
    readConcern: { level: 'snapshot' },
  });
  return timeOf(cursor.atClusterTime);
}

const TOO_OLD = [Code.SnapshotTooOld, Code.SnapshotUnavailable, Code.StaleChunkHistory];

/** Runs `read` on a snapshot at `time`, or on the newest if MongoDB no longer has that one. */
export async function readAt<T>(db: Db, time: Time, read: (reader: Reader, time: Time) => Promise<T>): Promise<T> {
  try {
    return await read(new Reader(db, { time }), time);
  } catch (error) {
    const latest = TOO_OLD.includes(codeOf(error)) ? await latestTime(db) : time;
    if (latest <= time) throw error;
    return read(new Reader(db, { time: latest }), latest);
  }
}
