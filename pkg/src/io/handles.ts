// What this folder needs from a user's handle: its caller, and reads that all see one revision.

import type { Document } from 'bson';
import type { Caller } from '../caller.js';
import type { Collection } from '../collection.js';
import type { AbstractCursor } from '../cursor/abstract.js';
import { UNLIMITED_BATCH } from '../cursor/batches.js';
import { callerOf, Db } from '../db.js';
import { MongoInvalidArgumentError } from '../errors.js';
import { type Bytes, breathe, CHUNK_BYTES, type Chunks } from './streams.js';

export function callerOfCollection<T extends Document>(collection: Collection<T>): Caller {
  if (typeof collection?.collectionName === 'string' && callerOf(collection)) return callerOf(collection);
  throw new MongoInvalidArgumentError("the first argument must be a collection, from satcheldb's db.collection(name)");
}

export function callerOfDb(db: Db): Caller {
  if (typeof db?.databaseName === 'string' && callerOf(db)) return callerOf(db);
  throw new MongoInvalidArgumentError("the first argument must be a database, from satcheldb's open(name)");
}

/** The number of the app's latest migration; 0 if it has had none. */
export const schemaVersionOf = async (db: Db): Promise<number> =>
  Number((await db.command({ schemaVersion: 1 })).version);

/** Runs `read` in a transaction that writes nothing, or in the caller's own. It holds up no writer. */
export async function* inSnapshot(caller: Caller, read: (snapshot: Db) => Chunks): Chunks {
  const db = new Db(caller);
  if (caller.settings.session?.inTransaction()) return yield* read(db);
  const session = db.startSession();
  try {
    session.startScoped({ writeConcern: { w: 1 } });
    yield* read(new Db(caller.with({ session })));
  } finally {
    await session.endSession();
  }
}

/** The options of a cursor for `rawDocuments`, which is sure to close it. */
export const RAW = { raw: true, batchSize: UNLIMITED_BATCH, scoped: true };

/** What a command such as `listIndexes` lists. */
export const rawList = (db: Db, command: Document) => db.runCursorCommand(command, RAW).toArray() as Promise<Bytes[]>;

/** A cursor's documents, in groups small enough to convert without holding up the page. */
export async function* rawDocuments(cursor: AbstractCursor<unknown>, signal?: AbortSignal): AsyncGenerator<Bytes[]> {
  try {
    while (await cursor.hasNext()) {
      const documents = cursor.readBufferedDocuments() as Bytes[];
      for (let start = 0, end = 0; start < documents.length; start = end) {
        for (let size = 0; end < documents.length && size < CHUNK_BYTES; end++) size += documents[end].length;
        await breathe();
        signal?.throwIfAborted();
        yield documents.slice(start, end);
      }
    }
  } finally {
    await cursor.close();
  }
}
