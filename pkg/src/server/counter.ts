// How far the server has come with one client's writes. It changes in the same transaction as they do.

import { deserialize } from 'bson';
import type { Counter } from '../sync/protocol.js';
import { CLIENTS, type Reader } from './mongo.js';

/** Writes that the client must not simply keep: rejected ones, or without a reason, an insert that it may not read. */
export interface Outcome {
  first: number;
  last: number;
  reason?: { code: number; message: string };
}

export interface ClientRecord extends Counter {
  /** In order. Each stays until the client has confirmed it. */
  outcomes: Outcome[];
}

/** The user is part of it, so that another user's client id names another counter. */
export const recordId = (user: string, client: string): string => JSON.stringify([user, client]);

export async function readRecord(reader: Reader, id: string): Promise<ClientRecord> {
  const [record] = await reader.find(CLIENTS, [{ _id: id }], { projection: { _id: 0, seq: 1, stamp: 1, outcomes: 1 } });
  return record ? (deserialize(record) as ClientRecord) : { seq: 0, stamp: 0, outcomes: [] };
}
