// A change stream, read as events that say which documents to look at. Their contents stay raw.

import type { Document } from 'bson';
import type { ChangeStream, ChangeStreamOptions, Db } from 'mongodb';
import { CLIENTS, KEYS, later, type Time, timestampOf } from './mongo.js';

/**
 * A place in the history: a resume token's digits. Tokens sort in the order of their events and start with their time,
 * so a place is good for any stream, whichever collections it watches.
 */
export type Position = string;

export const startOf = (time: Time): Position => `82${time}`;
export const endOf = (time: Time): Position => `82${time}G`;
export const timeAt = (position: Position): Time => position.slice(2, 18);

export interface ChangeEvent {
  position: Position;
  /** Absent for a break that may concern any collection. */
  collection?: string;
  /** `{ _id }`. */
  key?: Uint8Array;
  before?: Uint8Array;
  after?: Uint8Array;
  /** Something happened that documents cannot express: a drop, a rename, or a change whose old version is unknown. */
  isBreak: boolean;
  bytes: number;
}

const WRITES = ['insert', 'update', 'replace', 'delete'];

export class Stream {
  private readonly changes: ChangeStream<Document, Document>;

  constructor(
    db: Db,
    collections: readonly string[],
    private readonly from: Position,
    maxAwaitTimeMS: number,
  ) {
    const watched = { $in: [...collections, CLIENTS, KEYS] };
    const pipeline = [
      {
        $match: {
          $or: [
            { 'ns.coll': watched },
            { 'to.coll': watched },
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
    this.changes = db.watch(pipeline, {
      startAtOperationTime: timestampOf(timeAt(from)),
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

  /** The events that are ready, after a short wait if there are none, and the position that they lead to. */
  async next(): Promise<{ events: ChangeEvent[]; position: Position }> {
    const events = [];
    let whole: Document = {};
    let isPartial = false;
    do {
      const fragment = await this.changes.tryNext();
      if (!fragment) continue;
      Object.assign(whole, fragment);
      isPartial = fragment.splitEvent?.fragment !== fragment.splitEvent?.of;
      if (isPartial) continue;
      const event = eventFrom(whole);
      whole = {};
      if (event.position > this.from) events.push(event);
    } while (isPartial || this.changes.bufferedCount() > 0);
    const token = (this.changes.resumeToken as { _data: Position } | undefined)?._data ?? '';
    return { events, position: later(token, this.from) };
  }

  close(): Promise<void> {
    return this.changes.close().catch(() => {});
  }
}

function eventFrom({ _id, operationType, ns, key: [key], before: [before], after: [after] }: Document): ChangeEvent {
  const event = {
    position: _id._data,
    collection: ns?.coll,
    bytes: 200 + (before?.length ?? 0) + (after?.length ?? 0),
  };
  if (ns?.coll === KEYS) return { ...event, collection: undefined, isBreak: operationType !== 'insert' };
  if (!WRITES.includes(operationType)) {
    const isOwn = operationType === 'drop' && ns.coll !== CLIENTS;
    return { ...event, collection: isOwn ? ns.coll : undefined, isBreak: true };
  }
  const lacksImage = (operationType !== 'insert' && !before) || (operationType !== 'delete' && !after);
  return { ...event, key, before, after, isBreak: lacksImage && ns.coll !== CLIENTS };
}
