// The schema version that the server records, and the claim that keeps pushes out while a migration runs.
//
// `satchel.schema` holds `{ _id: 'version', version, claim? }`, and for a claim its lease, `{ _id: claim, until }`.
// The lease is a document of its own, because renewing it must not conflict with the migration's transaction, which
// writes the version. Removing a claim is always safe: that transaction commits only if its claim is still there.

import { deserialize } from 'bson';
import type { Db } from 'mongodb';
import { Status } from '../sync/protocol.js';
import { HttpError } from './http-error.js';
import { Reader, SCHEMA } from './mongo.js';

export const VERSION_ID = 'version';

export interface SchemaRecord {
  /** Undefined if no handler was ever given `migrations`. */
  version?: number;
  /** The token of the migration that is running. */
  claim?: string;
}

export async function readSchema(reader: Reader): Promise<SchemaRecord> {
  const [record] = await reader.find(SCHEMA, [{ _id: VERSION_ID }]);
  return record ? deserialize(record) : {};
}

export const migrating = (): HttpError => new HttpError(Status.Migrating, 'the server is running a migration');

/** Throws the answer for a device whose documents have another shape than the server's. */
export function requireVersion({ version, claim }: SchemaRecord, device: number): void {
  if (version === undefined || version === device) return;
  const versions = `it is at schema version ${version}, and this app is at ${device}`;
  if (device < version) throw new HttpError(Status.Outdated, `upgrade the app to sync with this server: ${versions}`);
  throw claim ? migrating() : new HttpError(409, `the server has not been migrated yet: ${versions}`);
}

/** Gives the recorded version, or throws the answer for a device that may not write now. */
export async function checkVersion(reader: Reader, schemaVersion: number): Promise<number | undefined> {
  const record = await readSchema(reader);
  requireVersion(record, schemaVersion);
  if (!record.claim) return record.version;
  // Even if the claim has lapsed, this reader's snapshot may be from before the migration's commit. So it asks again.
  await releaseIfLapsed(reader.db, record.claim);
  throw migrating();
}

export async function release(db: Db, claim: string): Promise<void> {
  const reader = new Reader(db);
  await reader.write({ update: SCHEMA, updates: [{ q: { _id: VERSION_ID, claim }, u: { $unset: { claim: 1 } } }] });
  await reader.write({ delete: SCHEMA, deletes: [{ q: { _id: claim }, limit: 1 }] });
}

/** MongoDB's clock decides, since those of the handlers may differ. */
export async function releaseIfLapsed(db: Db, claim: string): Promise<void> {
  const stands = await new Reader(db).has(SCHEMA, [{ _id: claim }, { $expr: { $gt: ['$until', '$$NOW'] } }]);
  if (!stands) await release(db, claim);
}
