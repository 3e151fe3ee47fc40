// A change stream, read as events that say which documents to look at. Their contents stay raw.

import { type Document, Timestamp } from 'bson';
import type { ChangeStream, ChangeStreamOptions, Db } from 'mongodb';
import { unlessAborted } from '../../abort.js';
import { Code, codeOf } from '../base/codes.js';
import { MAX_ID_BYTES } from '../base/ids.js';
import { nextFailover } from '../mongo/failover.js';
import { CLIENTS, KEYS, later, latestTime, SCHEMA, type Time, timestampOf } from '../mongo/mongo.js';
import { VERSION_ID } from '../records/schema.js';

/**
 * A place in the history: a resume token's digits. Tokens sort in the order of their events and start with their time,
 * so a place is good for any stream, whichever collections it watches.
 */
export type Position = string;

export const startOf = (time: Time): Position => `82${time}`;
export const endOf = (time: Time): Position => `82${time}G`;
export const timeAt = (position: Position): Time => position.slice(2, 18);

/** A token ends with its document's id, two digits to a byte. This has room for any id that a device may insert. */
const MAX_POSITION_DIGITS = 2 * MAX_ID_BYTES + 300;

/** A longer token is cut, so that checkpoints stay small. The `G` makes it sort after the token. */
const positionOf = (token: string): Position =>
  token.length > MAX_POSITION_DIGITS ? `${token.slice(0, MAX_POSITION_DIGITS)}G` : token;

/** The first time at which there can be an event after `position`. */
function firstTimeAfter(position: Position): Timestamp {
  const time = timeAt(position);
  return new Timestamp(timestampOf(time).toBigInt() + (position === endOf(time) ? 1n : 0n));
}

/** The errors for an event that is too large even in fragments, which takes a very long id. */
const UNREADABLE = [Code.CannotSplitChangeEvent, Code.BSONObjectTooLarge];

export interface ChangeEvent {
  position: Position;
  /** Absent for a break that may concern any collection. */
  collection?: string;
  /** `{ _id }`. */
  key?: Uint8Array;
  before?: Uint8Array;
  after?: Uint8Array;
  /** Something happened that documents cannot express: a drop, a rename, or a change that cannot be read in full. */
  isBreak: boolean;
  bytes: number;
}

export interface Events {
  events: ChangeEvent[];
  /** The position that they lead to. */
  position: Position;
}

const WRITES = ['insert', 'update', 'replace', 'delete'];

/** The driver's change stream on one server, from a position on. */
class Cursor {
  /** Once this has aborted, the server may never answer. */
  readonly failover: AbortSignal;
  private readonly changes: ChangeStream<Document, Document>;

  constructor(db: Db, collections: readonly string[], from: Position, maxAwaitTimeMS: number) {
    const watched = { $in: [...collections, CLIENTS, KEYS] };
    const pipeline = [
      {
        $match: {
          // A stream can only start at a time, and a large transaction has many pages of events at one time.
          '_id._data': { $gt: from },
          $or: [
            { 'ns.coll': watched },
            { 'to.coll': watched },
            { 'ns.coll': SCHEMA, 'documentKey._id': { $in: [VERSION_ID, null] } },
            { operationType: { $in: ['dropDatabase', 'invalidate'] } },
          ],
        },
      },
      // The driver leaves only the items of arrays undecoded.
      {
        $project: {
          operationType: 1,
          ns: 1,
          key: [{ _id: '$documentKey._id' }],
          before: ['$fullDocumentBeforeChange'],
          after: ['$fullDocument'],
        },
      },
      { $changeStreamSplitLargeEvent: {} },
    ];
    this.failover = nextFailover(db.client);
    this.changes = db.watch(pipeline, {
      startAtOperationTime: firstTimeAfter(from),
      fullDocument: 'whenAvailable',
      fullDocumentBeforeChange: 'whenAvailable',
      readPreference: 'primary',
      readConcern: { level: 'majority' },
      batchSize: 10_000,
      maxAwaitTimeMS,
      raw: false,
      promoteValues: true,
      fieldsAsRaw: { key: true, before: true, after: true },
    } as ChangeStreamOptions);
  }

  async next(): Promise<Events> {
    const events = [];
    let whole: Document = {};
    let isPartial = false;
    do {
      const fragment = await this.changes.tryNext();
      if (!fragment) continue;
      Object.assign(whole, fragment);
      isPartial = fragment.splitEvent?.fragment !== fragment.splitEvent?.of;
      if (isPartial) continue;
      events.push(eventFrom(whole));
      whole = {};
    } while (isPartial || this.changes.bufferedCount() > 0);
    return { events, position: positionOf((this.changes.resumeToken as { _data: string } | undefined)?._data ?? '') };
  }

  close(): Promise<void> {
    return unlessAborted(this.changes.close(), this.failover).catch(() => {});
  }
}

/** A change stream that opens a new cursor after a failover, or after an event that it cannot read. */
export class Stream {
  private cursor: Cursor;
  private isClosed = false;

  constructor(
    private readonly db: Db,
    private readonly collections: readonly string[],
    private position: Position,
    private readonly maxAwaitTimeMS: number,
  ) {
    this.cursor = this.open();
  }

  private open(): Cursor {
    return new Cursor(this.db, this.collections, this.position, this.maxAwaitTimeMS);
  }

  /** The events that are ready, after a short wait if there are none. */
  async next(): Promise<Events> {
    for (;;) {
      const { cursor } = this;
      const reading = cursor.next();
      try {
        const { events, position } = await unlessAborted(reading, cursor.failover);
        const fresh = events.filter((event) => event.position > this.position);
        this.position = later(position, this.position);
        return { events: fresh, position: this.position };
      } catch (error) {
        // The cursor is closed only once the read has ended, because until then the driver may resume it.
        void reading.catch(() => {}).then(() => cursor.close());
        if (!this.isClosed && UNREADABLE.includes(codeOf(error))) return this.skipToNow(error);
        if (this.isClosed || !cursor.failover.aborted) throw error;
        this.cursor = this.open();
      }
    }
  }

  /** The error does not say where its event is. So one break stands for all that has happened since the last event. */
  private async skipToNow(error: unknown): Promise<Events> {
    const position = endOf(await latestTime(this.db));
    if (this.isClosed || position <= this.position) throw error;
    this.position = position;
    this.cursor = this.open();
    return { events: [{ position, isBreak: true, bytes: 200 }], position };
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.cursor.close();
  }
}

function eventFrom({ _id, operationType, ns, key: [key], before: [before], after: [after] }: Document): ChangeEvent {
  const event = {
    position: positionOf(_id._data),
    collection: ns?.coll,
    bytes: 200 + _id._data.length + (before?.length ?? 0) + (after?.length ?? 0),
  };
  if (ns?.coll === KEYS) return { ...event, collection: undefined, isBreak: operationType !== 'insert' };
  const isSynced = ns?.coll !== CLIENTS && ns?.coll !== SCHEMA;
  if (!WRITES.includes(operationType)) {
    const isOwn = operationType === 'drop' && isSynced;
    return { ...event, collection: isOwn ? ns.coll : undefined, isBreak: true };
  }
  const lacksImage = (operationType !== 'insert' && !before) || (operationType !== 'delete' && !after);
  return { ...event, key, before, after, isBreak: lacksImage && isSynced };
}
