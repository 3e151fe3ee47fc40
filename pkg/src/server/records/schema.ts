// The schema version that the server records, and the claim that keeps pushes out while a migration runs.
//
// `satchel.schema` holds `{ _id: 'version', version, claim? }`, and for a claim its lease, `{ _id: claim, until }`.
// The lease is a document of its own, because renewing it must not conflict with the migration's transaction, which
// writes the version. Removing a claim is always safe: that transaction commits only if its claim is still there.

import { type Document, deserialize } from 'bson';
import type { Db } from 'mongodb';
import { Status } from '../../sync/protocol.js';
import { HttpError } from '../base/http-error.js';
import { Reader, SCHEMA } from '../mongo/mongo.js';

export const VERSION_ID = 'version';
/** How long a handler that has died keeps pushes out. */
const LEASE_MS = 15_000;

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

/** The answer while a claim is stored. Even if it has lapsed, what was read may predate the migration's commit. */
async function askAgain(db: Db, claim: string): Promise<HttpError> {
  await releaseIfLapsed(db, claim);
  return migrating();
}

/** Gives the record, or throws the answer for a device whose documents have another shape than the server's. */
export async function requireVersion(reader: Reader, device: number): Promise<SchemaRecord> {
  const record = await readSchema(reader);
  const { version = device, claim } = record;
  if (version === device) return record;
  const versions = `it is at schema version ${version}, and this app is at ${device}`;
  if (device < version) throw new HttpError(Status.Outdated, `upgrade the app to sync with this server: ${versions}`);
  if (claim) throw await askAgain(reader.db, claim);
  throw new HttpError(409, `the server has not been migrated yet: ${versions}`);
}

/** Gives the recorded version, or throws the answer for a device that may not write now. */
export async function checkVersion(reader: Reader, schemaVersion: number): Promise<number | undefined> {
  const { version, claim } = await requireVersion(reader, schemaVersion);
  if (claim) throw await askAgain(reader.db, claim);
  return version;
}

/** Says whether a document matched. */
async function update(reader: Reader, q: Document, u: Document, upsert = false): Promise<boolean> {
  return (await reader.write({ update: SCHEMA, updates: [{ q, u, upsert }] })) > 0;
}

/** Records version 0, unless there is a version already. */
export async function recordFirstVersion(db: Db): Promise<void> {
  await update(new Reader(db), { _id: VERSION_ID }, { $setOnInsert: { version: 0 } }, true);
}

/** MongoDB's clock times a lease, since those of the handlers may differ. */
const EXTEND_LEASE = [{ $set: { until: { $add: ['$$NOW', LEASE_MS] } } }];

/** False if there is another claim, or the version is no longer `version`. */
export async function takeClaim(db: Db, claim: string, version: number): Promise<boolean> {
  const reader = new Reader(db);
  // The lease comes first, because a claim without one has lapsed.
  await update(reader, { _id: claim }, EXTEND_LEASE, true);
  return update(reader, { _id: VERSION_ID, version, claim: { $exists: false } }, { $set: { claim } });
}

export async function renew(db: Db, claim: string): Promise<void> {
  await update(new Reader(db), { _id: claim }, EXTEND_LEASE);
}

/** In a migration's transaction. False if its claim is gone. */
export function storeVersion(reader: Reader, claim: string, version: number): Promise<boolean> {
  return update(reader, { _id: VERSION_ID, claim }, { $set: { version } });
}

export async function release(db: Db, claim: string): Promise<void> {
  const reader = new Reader(db);
  await update(reader, { _id: VERSION_ID, claim }, { $unset: { claim: 1 } });
  await reader.write({ delete: SCHEMA, deletes: [{ q: { _id: claim }, limit: 1 }] });
}

export async function releaseIfLapsed(db: Db, claim: string): Promise<void> {
  const stands = await new Reader(db).has(SCHEMA, [{ _id: claim }, { $expr: { $gt: ['$until', '$$NOW'] } }]);
  if (!stands) await release(db, claim);
}
