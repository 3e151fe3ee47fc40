// How far the server has come with one client's writes. It changes in the same transaction as they do.

import { type Document, deserialize } from 'bson';
import type { Db } from 'mongodb';
import type { Counter } from '../../sync/protocol.js';
import { CLIENTS, Reader } from '../mongo/mongo.js';

/** Writes that the client must not simply keep: rejected ones, or without a reason, an insert that it may not read. */
export interface Outcome {
  first: number;
  last: number;
  reason?: { code: number; message: string };
}

/** The hash of a collection and id, and the number of the last insert of it that was rejected. */
export interface RejectedInsert {
  key: string;
  last: number;
}

/** Each entry stays until the client has confirmed the write `last`. */
export interface Unconfirmed {
  /** In order. */
  outcomes: Outcome[];
  rejectedInserts: RejectedInsert[];
  /** The size of the client's documents in `satchel.conflicts`. */
  kept: { last: number; bytes: number };
}

/** The schema version of a client's last push, and the last write that it had sent at an earlier one. */
export interface Upgrade {
  schemaVersion: number;
  after: number;
}

export interface ClientRecord extends Counter, Unconfirmed {
  upgrade?: Upgrade;
  /** The tries at the next unit that ran out of time, and those whose end no handler saw. */
  tries?: { timedOut?: number; unfinished?: number };
}

/** What a page says of the client's writes. */
export interface Confirmation extends Counter {
  outcomes: Outcome[];
  /** The outcomes of the writes up to this one have been deleted. */
  confirmed: number;
}

const BLANK: ClientRecord = { seq: 0, stamp: 0, outcomes: [], rejectedInserts: [], kept: { last: 0, bytes: 0 } };

/** The user is part of it, so that another user's client id names another counter. */
export const recordId = (user: string, client: string): string => JSON.stringify([user, client]);

export async function readRecord(reader: Reader, id: string): Promise<Confirmation> {
  const projection = { _id: 0, seq: 1, stamp: 1, outcomes: 1, confirmed: 1 };
  const [record] = await reader.find(CLIENTS, [{ _id: id }], { projection });
  return { seq: 0, stamp: 0, outcomes: [], confirmed: 0, ...(record && deserialize(record)) };
}

/**
 * The record as a majority has it, so that no failover can take back what a push answers. A new client's is created
 * first: a migration keeps pushes out by writing to every record, and would miss one that a transaction had inserted.
 */
export async function openRecord(db: Db, id: string): Promise<ClientRecord> {
  const reader = new Reader(db);
  const [record] = await reader.find(CLIENTS, [{ _id: id }], { readConcern: { level: 'majority' } });
  if (record) return { ...BLANK, ...deserialize(record) };
  const u = { $setOnInsert: { ...BLANK, at: new Date() } };
  await reader.write({ update: CLIENTS, updates: [{ q: { _id: id }, u, upsert: true }] });
  return BLANK;
}

/** Updates the record if its counter is still `from`, and says whether it was. */
export async function updateRecord(reader: Reader, id: string, from: Counter, u: Document): Promise<boolean> {
  const q = { _id: id, seq: from.seq, stamp: from.stamp };
  return (await reader.write({ update: CLIENTS, updates: [{ q, u }] })) > 0;
}
