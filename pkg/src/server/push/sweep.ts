// An occasional sweep of `satchel.uploads`. A push runs it, since a serverless host runs nothing between requests.

import type { Db } from 'mongodb';
import { documentKey } from '../base/ids.js';
import { exact } from '../base/raw.js';
import { MAJORITY, Reader, UPLOADS } from '../mongo/mongo.js';
import { commit } from '../mongo/transaction.js';
import { deleteOwnChunks, forgetUpload, loadUpload, readContentKeys, saveUpload } from '../records/uploads.js';
import { isTransient } from './failures.js';

const ABANDONED_MS = 30 * 24 * 3600_000;
const SWEEP_MS = 3600_000;
const RECORDS_PER_SWEEP = 100;

/** When each feed's database is next swept. A feed stands for a handler that is in use. */
const sweeps = new WeakMap<object, number>();

export async function sweepIfDue(db: Db, feed: object): Promise<void> {
  if (performance.now() < (sweeps.get(feed) ?? 0)) return;
  sweeps.set(feed, performance.now() + SWEEP_MS);
  try {
    if (await sweep(db)) sweeps.delete(feed);
  } catch (error) {
    // Another handler is sweeping, or a device has taken up its upload again.
    if (!isTransient(error)) throw error;
  }
}

/**
 * Deletes the uploads that got no further for 30 days, and the records whose files have gone. It also gives digests to
 * the records of 0.1.0, before other chunks can land beside theirs. Says whether more may be due.
 */
async function sweep(db: Db): Promise<boolean> {
  const indexes = ['since', 'client'].map((field) => ({ key: { [field]: 1 }, name: `${field}_1` }));
  const limit = new Date(Date.now() - ABANDONED_MS);
  await new Reader(db).command({ createIndexes: UPLOADS, indexes, writeConcern: MAJORITY });
  return commit(db, async (transaction) => {
    const isDue = { $or: [{ since: { $lt: limit } }, { client: null }] };
    const records = await transaction.find(UPLOADS, [isDue], { limit: RECORDS_PER_SWEEP }, 1 << 20);
    const uploads = [];
    for (const record of records) {
      uploads.push({ ...(await loadUpload(transaction, record)), isUpgraded: !exact(record).has('client') });
    }
    const files = await readContentKeys(transaction, uploads);
    const statements = uploads.flatMap((upload) => {
      const file = files.get(documentKey(upload.chunks, upload.id));
      if (upload.isUpgraded || (file && file === upload.file)) return saveUpload(upload);
      // Once there has been a file under this id, its chunks are for the app to keep or delete.
      const isAbandoned = !file && !upload.file;
      return [...(isAbandoned ? [deleteOwnChunks(upload)] : []), forgetUpload(upload.chunks, upload.id)];
    });
    await transaction.run(statements);
    return records.length > 0;
  });
}
