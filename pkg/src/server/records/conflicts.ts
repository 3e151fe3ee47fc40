// The documents that a device overwrote without having seen them. The device decides which of them are conflicts.
//
// Each is stored in the transaction of its writes, and stays until the device has confirmed them. It is stored in
// parts, because a document of 16 MB would not fit inside another.

import { Buffer } from 'node:buffer';
import { deserialize, MaxKey } from 'bson';
import type { Db } from 'mongodb';
import { section } from '../base/raw.js';
import { CONFLICTS, Reader } from '../mongo/mongo.js';
import { insertOne, type Statement } from '../mongo/statements.js';

const PART_BYTES = 2 << 20;

export interface Overwritten {
  /** The first and last write that were applied to it. */
  first: number;
  last: number;
  document: Uint8Array;
}

/** The ids of a client's parts whose first write is in a range. A shorter document sorts before a longer one. */
const between = (client: string, from: number, before: number | MaxKey) => ({
  _id: { $gte: { client, first: from }, $lt: { client, first: before } },
});

export function keep(client: string, { first, last, document }: Overwritten, schemaVersion?: number): Statement[] {
  return Array.from({ length: Math.ceil(document.length / PART_BYTES) }, (_, part) =>
    insertOne(CONFLICTS, {
      _id: { client, first, part },
      header: { theirs: first, last, ...(schemaVersion !== undefined && { schemaVersion }) },
      bytes: document.subarray(part * PART_BYTES, (part + 1) * PART_BYTES),
    }),
  );
}

export async function forgetOverwritten(db: Db, client: string, confirmed: number): Promise<void> {
  await new Reader(db).write({ delete: CONFLICTS, deletes: [{ q: between(client, 0, confirmed + 1), limit: 0 }] });
}

/**
 * A section for each document of writes after `confirmed`, in order. With `isStored`, the device is known to have that
 * confirmation on disk, and the other documents are deleted: a device that never pushes again would leave them.
 */
export async function readOverwritten(
  reader: Reader,
  client: string,
  confirmed: number,
  isStored: boolean,
): Promise<Uint8Array[]> {
  const wanted = between(client, isStored ? 0 : confirmed + 1, new MaxKey());
  const stored = await reader.find(CONFLICTS, [wanted], { sort: { _id: 1 } });
  const parts = stored.map((part) => deserialize(part, { promoteBuffers: true }));
  const unconfirmed = parts.filter(({ _id }) => _id.first > confirmed);
  if (unconfirmed.length < parts.length) await forgetOverwritten(reader.db, client, confirmed);
  return Array.from(Map.groupBy(unconfirmed, ({ _id }) => _id.first).values(), (group) =>
    section(group[0].header, [Buffer.concat(group.map(({ bytes }) => bytes))]),
  );
}
