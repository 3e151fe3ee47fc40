// Serves the contents of GridFS files. A file that came from a device has only the chunks that its upload lists.

import type { Db } from 'mongodb';
import { chunksOf } from '../sync/protocol.js';
import type { Access } from './access.js';
import { findGranted } from './filters.js';
import { isStorableId } from './ids.js';
import { is, latestTime, Reader, UPLOADS } from './mongo.js';
import { type Exact, exact, ITEM_BYTES, section } from './raw.js';
import { CONTENT_PROJECTION, chunkCount, contentKey, digestOf, parseUpload, uploadId } from './uploads.js';

/** Under 4 MB by either count, with room for the reply's header. */
const REPLY_BYTES = 3_990_000;
/** What a chunk takes in a reply beside its data, unless its ids are long. */
const CHUNK_OVERHEAD = 100;
const MAX_CHUNKS = 10_000;

/** For as many of the `wanted` files as fit in a reply: the chunks from `n` on. Says how many files it looked at. */
export async function readChunks(
  db: Db,
  access: Access,
  wanted: Exact[],
): Promise<{ seen: number; sections: Uint8Array[] }> {
  // One time for a file and its chunks, so that another user's file cannot take the id in between.
  const reader = new Reader(db, { time: await latestTime(db) });
  const sections: Uint8Array[] = [];
  let room = REPLY_BYTES;
  for (const [seen, request] of wanted.entries()) {
    const found = await readFile(reader, access, request, room);
    if (!found) continue;
    // A section has at least one chunk, however large. Only a reply's first may be too large for it.
    if (found.length > room && sections.length > 0) return { seen, sections };
    sections.push(found);
    room -= found.length;
  }
  return { seen: wanted.length, sections };
}

/** A section with the next chunks of one file, or undefined if the server has none to give. */
async function readFile(reader: Reader, access: Access, request: Exact, room: number): Promise<Uint8Array | undefined> {
  const c = String(request.get('c'));
  const id = request.get('id');
  const n = Number(request.get('n'));
  const chunks = chunksOf(c);
  const { read } = access.to(c);
  if (!chunks || !read || !isStorableId(id)) return undefined;
  // The device has the file's document, and needs only to see that these are still its contents.
  const [[stored], [record]] = await Promise.all([
    findGranted(reader, c, { _id: is(id) }, read, CONTENT_PROJECTION),
    reader.find(UPLOADS, [{ _id: is(uploadId(chunks, id)) }]),
  ]);
  if (!stored) return undefined;
  const file = exact(stored);
  const upload = record && parseUpload(record);
  const receipts = upload?.file === contentKey(file) ? upload.receipts : undefined;

  const count = chunkCount(file);
  const fitting = Math.max(1, Math.floor(room / (Number(file.get('chunkSize')) + CHUNK_OVERHEAD)));
  const limit = Math.min(fitting, count - n, MAX_CHUNKS);
  const range = { files_id: is(id), n: { $gte: n, $lt: n + limit } };
  const docs: Uint8Array[] = [];
  let size = section({ c, file, n, isWhole: true }, []).length;
  for (const chunk of limit > 0 ? await reader.find(chunks, [range], { sort: { n: 1 } }, REPLY_BYTES) : []) {
    const next = n + docs.length;
    const isNext = receipts ? receipts.get(next)?.digest === digestOf(chunk) : Number(exact(chunk).get('n')) === next;
    size += chunk.length + ITEM_BYTES;
    if (!isNext || (size > room && docs.length > 0)) break;
    docs.push(chunk);
  }
  const isWhole = n + docs.length >= count;
  return isWhole || docs.length > 0 ? section({ c, file, n, isWhole }, docs) : undefined;
}
