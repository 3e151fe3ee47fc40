// How far the server has come with one client's writes. It changes in the same transaction as they do.
/// <reference lib="es2024.collection" />

import { Buffer } from 'node:buffer';
import { deserialize, MaxKey } from 'bson';
import type { Counter } from '../sync/protocol.js';
import { CLIENTS, type Reader } from './mongo.js';
import { section } from './raw.js';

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

/** A section for each document that an unconfirmed write overwrote without having seen it, in order of the writes. */
export async function readOverwritten(reader: Reader, client: string, confirmed: number): Promise<Uint8Array[]> {
  const unconfirmed = { $gte: { client, first: confirmed + 1 }, $lt: { client, first: new MaxKey() } };
  const stored = await reader.find('satchel.conflicts', [{ _id: unconfirmed }], { sort: { _id: 1 } });
  const parts = stored.map((part) => deserialize(part, { promoteBuffers: true }));
  return Array.from(Map.groupBy(parts, ({ _id }) => _id.first).values(), (group) => {
    const [{ _id, last, schemaVersion }] = group;
    const doc = Buffer.concat(group.map(({ bytes }) => bytes));
    return section({ theirs: _id.first, last, ...(schemaVersion !== undefined && { schemaVersion }) }, [doc]);
  });
}
