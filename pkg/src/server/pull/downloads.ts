// Serves the contents of GridFS files. A file that came from a device has only the chunks that its upload lists.

import type { Db } from 'mongodb';
import { chunksOf, filesOf } from '../../sync/protocol.js';
import type { Access, Filter } from '../base/access.js';
import { documentKey, isStorableId } from '../base/ids.js';
import { type Exact, exact, ITEM_BYTES, section, sizeOf } from '../base/raw.js';
import { MAX_REPLY_BYTES, takeWithin } from '../base/sizes.js';
import { findGranted } from '../mongo/filters.js';
import { latestTime, Reader } from '../mongo/mongo.js';
import { byCollection } from '../mongo/survey.js';
import {
  type ChunkRange,
  CONTENT_PROJECTION,
  chunkCount,
  chunksIn,
  contentKey,
  digestOf,
  readUploads,
  type Upload,
} from '../records/uploads.js';

/** What a chunk takes in a reply beside its data, unless its ids are long. */
const CHUNK_OVERHEAD = 100;
const MAX_CHUNKS = 10_000;
/** So many files are looked up together. */
const FILES_PER_ROUND = 100;

/** The chunks of one file that are likely to fit in the reply. */
interface Download extends ChunkRange {
  /** The device has the file's document, and needs only these fields to see that its contents are still the same. */
  file: Exact;
  /** Their size, if the file's document is right. */
  bytes: number;
}

interface Chunk {
  n: number;
  bytes: Uint8Array;
}

/**
 * For as many of the `wanted` files as fit in a reply: the chunks from `n` on. Says how many files it looked at, which
 * is at least one even if `due` has aborted.
 */
export async function readChunks(
  db: Db,
  access: Access,
  wanted: Exact[],
  due: AbortSignal,
): Promise<{ seen: number; sections: Uint8Array[] }> {
  // One time for a file and its chunks, so that another user's file cannot take the id in between.
  const reader = new Reader(db, { time: await latestTime(db) });
  const sections: Uint8Array[] = [];
  let room = MAX_REPLY_BYTES;
  let seen = 0;
  for (let most = FILES_PER_ROUND; seen < wanted.length && !(seen > 0 && due.aborted);) {
    const planned = await planDownloads(reader, access, wanted.slice(seen, seen + most), room);
    const round = takeWithin(planned, room, (download) => download?.bytes ?? 0);
    const downloads = round.filter((download) => download !== undefined);
    const [uploads, chunks] = await Promise.all([readUploads(reader, downloads), findChunks(reader, downloads)]);
    if (!chunks) {
      most = 1;
      continue;
    }
    for (const download of round) {
      const key = download ? documentKey(download.chunks, download.id) : '';
      const found = download && sectionOf(download, chunks.get(key) ?? [], uploads.get(key), room);
      // A section has at least one chunk, however large. Only a reply's first may be too large for it.
      if (found && found.length > room && sections.length > 0) return { seen, sections };
      if (found) sections.push(found);
      room -= found?.length ?? 0;
      seen++;
    }
  }
  return { seen, sections };
}

/** For each request, what to read, or undefined if the user has no such file. */
async function planDownloads(reader: Reader, access: Access, requests: Exact[], room: number) {
  const addresses = requests.map((it) => ({
    collection: String(it.get('c')),
    id: it.get('id'),
    from: Number(it.get('n')),
  }));
  const granted = addresses.filter(
    ({ collection, id }) => chunksOf(collection) && access.to(collection).read && isStorableId(id),
  );
  const files = new Map<string, Exact>();
  for (const [collection, byIds] of byCollection(granted)) {
    const found = await findGranted(
      reader,
      collection,
      byIds,
      access.to(collection).read as Filter,
      CONTENT_PROJECTION,
    );
    for (const file of found.map(exact)) files.set(documentKey(collection, file.get('_id')), file);
  }
  return addresses.map(({ collection, id, from }): Download | undefined => {
    const file = files.get(documentKey(collection, id));
    if (!file) return undefined;
    const [length, chunkSize] = [Number(file.get('length')), Number(file.get('chunkSize'))];
    const fitting = Math.max(1, Math.floor(room / (chunkSize + CHUNK_OVERHEAD)) || 0);
    const count = Math.max(0, Math.min(fitting, chunkCount(file) - from, MAX_CHUNKS));
    const bytes = count && Math.min(count * chunkSize, length - from * chunkSize) + count * CHUNK_OVERHEAD;
    return { chunks: chunksOf(collection) as string, id, from, to: from + count, file, bytes };
  });
}

/**
 * The chunks of each file by its `documentKey`, in order. Undefined if those of several files are far larger than
 * their documents say, so that some were not read.
 */
async function findChunks(reader: Reader, downloads: Download[]): Promise<Map<string, Chunk[]> | undefined> {
  const isAlone = downloads.length === 1;
  const maxBytes = isAlone ? MAX_REPLY_BYTES : 2 * MAX_REPLY_BYTES;
  const chunks = [];
  for (const [collection, filter] of chunksIn(downloads.filter(({ from, to }) => from < to))) {
    const found = await reader.find(collection, [filter], isAlone ? { sort: { n: 1 } } : {}, maxBytes);
    if (!isAlone && sizeOf(found) >= maxBytes) return undefined;
    for (const bytes of found) {
      const fields = exact(bytes);
      chunks.push({ key: documentKey(collection, fields.get('files_id')), n: Number(fields.get('n')), bytes });
    }
  }
  return Map.groupBy(
    chunks.sort((a, b) => a.n - b.n),
    ({ key }) => key,
  );
}

/** A section with the next chunks of one file, or undefined if the server has none to give. */
function sectionOf(download: Download, chunks: Chunk[], upload: Upload | undefined, room: number) {
  const { file, from, to } = download;
  const head = { c: filesOf(download.chunks), file, n: from };
  const receipts = upload?.file === contentKey(file) ? upload.receipts : undefined;
  const docs: Uint8Array[] = [];
  let size = section({ ...head, isWhole: true }, []).length;
  for (const { n, bytes } of chunks.filter(({ n }) => n >= from && n < to)) {
    const next = from + docs.length;
    const isNext = receipts ? receipts.get(next)?.digest === digestOf(bytes) : n === next;
    size += bytes.length + ITEM_BYTES;
    if (!isNext || (size > room && docs.length > 0)) break;
    docs.push(bytes);
  }
  const isWhole = from + docs.length >= chunkCount(file);
  return isWhole || docs.length > 0 ? section({ ...head, isWhole }, docs) : undefined;
}
