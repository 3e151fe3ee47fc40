// What `satchel.uploads` records of each file that a device sends: whose it is, and a digest of each chunk.
//
// A chunk has no owner of its own, and the app's server can store chunks under any file id at any time. So the record
// stays for as long as the file does, and only the chunks that it lists count as the file's.

import { hash } from 'node:crypto';
import { filesOf } from '../../sync/protocol.js';
import { documentKey, valueKey } from '../base/ids.js';
import { type Exact, exact } from '../base/raw.js';
import { groupsWithin } from '../base/sizes.js';
import { is, Reader, UPLOADS } from '../mongo/mongo.js';
import { deleteMany, deleteOne, type Statement } from '../mongo/statements.js';
import { byCollection } from '../mongo/survey.js';
import type { Transaction } from '../mongo/transaction.js';

/** The fields of a file's document that say which contents it has. */
export const CONTENT_FIELDS = ['length', 'chunkSize', 'uploadDate'];
export const CONTENT_PROJECTION = { projection: Object.fromEntries(CONTENT_FIELDS.map((name) => [name, 1])) };

const FILES_PER_QUERY = 1000;

export interface ChunkReceipt {
  /** The chunk's `_id`. */
  id: unknown;
  digest: string;
}

export interface Upload {
  /** The collection of chunks, and the file's id. */
  chunks: string;
  id: unknown;
  user: string;
  /** Empty if 0.1.0 began it, which recorded no client. Any of the user's may then go on with it. */
  client: string;
  /** By chunk number. */
  receipts: Map<number, ChunkReceipt>;
  /** The `contentKey` of its file, once that has come. */
  file?: string;
}

export const digestOf = (chunk: Uint8Array): string => hash('sha256', chunk, 'base64').slice(0, 22);

/** It tells a device's file from one that the app's server has since stored under the same id. */
export const contentKey = (file: Exact): string => CONTENT_FIELDS.map((name) => valueKey(file.get(name))).join('\n');

/** Whether a file with this `contentKey` has that value in one of the `CONTENT_FIELDS`. */
export const hasContentField = (key: string, name: string, value: unknown): boolean =>
  key.split('\n')[CONTENT_FIELDS.indexOf(name)] === valueKey(value);

export const chunkCount = (file: Exact): number =>
  Math.ceil(Number(file.get('length')) / Number(file.get('chunkSize'))) || 0;

export const uploadId = (chunks: string, id: unknown): object => ({ chunks, id });

function parseUpload(bytes: Uint8Array): Upload {
  const fields = exact(bytes);
  const key = fields.get('_id') as Exact;
  const receipts = (fields.get('receipts') ?? []) as [unknown, unknown, string][];
  return {
    chunks: key.get('chunks') as string,
    id: key.get('id'),
    user: fields.get('user') as string,
    client: (fields.get('client') ?? '') as string,
    receipts: new Map(receipts.map(([n, id, digest]) => [Number(n), { id, digest }])),
    file: fields.get('file') as string | undefined,
  };
}

/** 0.1.0 recorded no digests. The chunks that such an upload has when it is first read are taken as its own. */
export async function loadUpload(transaction: Transaction, bytes: Uint8Array): Promise<Upload> {
  const upload = parseUpload(bytes);
  if (exact(bytes).has('receipts')) return upload;
  // 0.1.0 deleted the record when the device's file came, so a file that is there is another program's.
  if (await transaction.has(filesOf(upload.chunks) as string, [{ _id: is(upload.id) }])) return upload;
  for await (const chunk of transaction.scan(upload.chunks, { files_id: is(upload.id) })) {
    const fields = exact(chunk);
    upload.receipts.set(Number(fields.get('n')), { id: fields.get('_id'), digest: digestOf(chunk) });
  }
  return upload;
}

/** The chunks of one file with numbers from `from` up to, but not including, `to`. */
export interface ChunkRange {
  chunks: string;
  id: unknown;
  from: number;
  to: number;
}

/** For each collection of chunks, a filter for those in `ranges`. */
export function chunksIn(ranges: ChunkRange[]): [collection: string, filter: object][] {
  return Array.from(
    Map.groupBy(ranges, ({ chunks }) => chunks),
    ([chunks, group]) => [
      chunks,
      { $or: group.map(({ id, from, to }) => ({ files_id: is(id), n: { $gte: from, $lt: to } })) },
    ],
  );
}

/**
 * The uploads of some files by `documentKey`, with the receipts in their `ranges` and few others. It leaves out the
 * records of 0.1.0, which have no receipts.
 */
export async function readUploads(reader: Reader, ranges: ChunkRange[]): Promise<Map<string, Upload>> {
  if (ranges.length === 0) return new Map();
  const n = { $first: '$$this' };
  const tests = new Map(
    ranges.map(({ from, to }) => [`${from} ${to}`, { $and: [{ $gte: [n, from] }, { $lt: [n, to] }] }]),
  );
  const receipts = { $filter: { input: '$receipts', cond: { $or: [...tests.values()] } } };
  const wanted = { _id: { $in: ranges.map(({ chunks, id }) => uploadId(chunks, id)) }, receipts: { $exists: true } };
  const records = await reader.find(UPLOADS, [wanted], { projection: { user: 1, client: 1, file: 1, receipts } });
  return new Map(records.map(parseUpload).map((upload) => [documentKey(upload.chunks, upload.id), upload]));
}

const listOf = (receipts: Iterable<[number, ChunkReceipt]>) =>
  Array.from(receipts, ([n, { id, digest }]) => [n, id, digest]);

/** Stores the receipts that are not among the `stored` ones. Of two with the same number, the later counts. */
export function appendReceipts({ chunks, id, receipts }: Upload, stored: ReadonlyMap<number, ChunkReceipt>): Statement {
  const added = [...receipts].filter(([n, receipt]) => stored.get(n) !== receipt);
  return updateUpload(chunks, id, { $set: { since: new Date() }, $push: { receipts: { $each: listOf(added) } } });
}

export function updateUpload(chunks: string, id: unknown, updateMods: object, upsert = false): Statement {
  return {
    op: 'update',
    collection: UPLOADS,
    fields: { filter: { _id: is(uploadId(chunks, id)) }, updateMods, upsert },
  };
}

export function saveUpload({ chunks, id, user, client, receipts, file }: Upload): Statement {
  const record = { user, client, since: new Date(), receipts: listOf(receipts), ...(file && { file }) };
  return updateUpload(chunks, id, record, true);
}

export const forgetUpload = (chunks: string, id: unknown): Statement => deleteOne(UPLOADS, uploadId(chunks, id));

export function deleteOwnChunks({ chunks, id, receipts }: Upload): Statement {
  return deleteMany(chunks, { files_id: is(id), _id: { $in: Array.from(receipts.values(), (receipt) => receipt.id) } });
}

/** The `contentKey` of those of these files that exist, by the `documentKey` of their chunks' collection and id. */
export async function readContentKeys(
  reader: Reader,
  files: { chunks: string; id: unknown }[],
): Promise<Map<string, string>> {
  const keys = new Map<string, string>();
  for (const [chunks, byIds] of byCollection(files.map(({ chunks, id }) => ({ collection: chunks, id })))) {
    for (const file of (await reader.find(filesOf(chunks) as string, [byIds], CONTENT_PROJECTION)).map(exact)) {
      keys.set(documentKey(chunks, file.get('_id')), contentKey(file));
    }
  }
  return keys;
}

/**
 * After a migration has written to the documents of a bucket's files, but not to its chunks. A device's file must still
 * be known as one, even if its `contentKey` has changed.
 */
export async function followMigratedFiles(transaction: Transaction, chunks: string): Promise<void> {
  const finished = { '_id.chunks': chunks, file: { $exists: true } };
  const options = { projection: { file: 1 } };
  for await (const records of transaction.findBatches(UPLOADS, [finished], options)) {
    for (const uploads of groupsWithin(records.map(parseUpload), FILES_PER_QUERY, () => 1)) {
      const before = await readContentKeys(new Reader(transaction.db), uploads);
      const after = await readContentKeys(transaction, uploads);
      const statements = uploads.flatMap(({ id, file }) => {
        const key = documentKey(chunks, id);
        const isChanged = before.get(key) === file && after.has(key) && after.get(key) !== file;
        return isChanged ? updateUpload(chunks, id, { $set: { file: after.get(key) } }) : [];
      });
      await transaction.run(statements);
    }
  }
}
