// GridFS. A chunk has no owner of its own: it follows its file or, before that arrives, whoever began the upload.

import { type Document, deserialize, serialize } from 'bson';
import type { Db } from 'mongodb';
import { chunksOf, filesOf } from '../sync/protocol.js';
import type { Access } from './access.js';
import { is, latestTime, Reader, UPLOADS } from './mongo.js';
import { type Exact, exact, section, sizeOf } from './raw.js';
import { checkId, forbidden, Rejection, type Write } from './writes.js';

const REPLY_BYTES = 4 << 20;

export class Buckets {
  constructor(
    private readonly reader: Reader,
    private readonly access: Access,
    private readonly run: (command: Document) => Promise<number>,
  ) {}

  /** Undefined if there is no such file. */
  private async mayChangeFile(chunks: string, id: unknown): Promise<boolean | undefined> {
    const [files, { read, write }] = [filesOf(chunks) as string, this.access.to(chunks)];
    if (!(await this.reader.has(files, [{ _id: is(id) }]))) return undefined;
    return Boolean(read && write && (await this.reader.has(files, [{ _id: is(id) }, read.query, write.query])));
  }

  private isUploading(chunks: string, id: unknown): Promise<boolean> {
    return this.reader.has(UPLOADS, [{ _id: is({ chunks, id }), user: this.access.user }]);
  }

  /** Takes the id of a file that does not exist. Chunks that nobody has claimed are those of another program. */
  private async claim(chunks: string, id: unknown): Promise<void> {
    if (await this.isUploading(chunks, id)) return;
    const isTaken =
      (await this.reader.has(UPLOADS, [{ _id: is({ chunks, id }) }])) ||
      (await this.reader.has(chunks, [{ files_id: is(id) }]));
    if (isTaken) throw forbidden();
    await this.run({
      insert: UPLOADS,
      documents: [{ _id: { chunks, id }, user: this.access.user, since: new Date() }],
    });
  }

  private release(chunks: string, id: unknown): Promise<number> {
    return this.run({ delete: UPLOADS, deletes: [{ q: { _id: is({ chunks, id }) }, limit: 1 }] });
  }

  async admitChunks(chunks: string, fileIds: unknown[]): Promise<void> {
    const distinct = new Map(fileIds.map((id) => [serialize({ id }).join(), id]));
    for (const id of distinct.values()) {
      const mayChange = await this.mayChangeFile(chunks, id);
      if (mayChange === undefined) await this.claim(chunks, id);
      else if (!mayChange) throw forbidden();
    }
  }

  /** Before a document is inserted into `collection`: if it is a file, it must not adopt another user's chunks. */
  async admitFile(collection: string, id: unknown): Promise<void> {
    const chunks = chunksOf(collection);
    if (!chunks) return;
    await this.claim(chunks, id);
    await this.release(chunks, id);
  }

  /** After a document was deleted from `collection`: if it was a file, nobody could delete its chunks later. */
  async deleteChunks(collection: string, id: unknown): Promise<void> {
    const chunks = chunksOf(collection);
    if (chunks) await this.run({ delete: chunks, deletes: [{ q: { files_id: is(id) }, limit: 0 }] });
  }

  /** Deletes one chunk, or discards all those of an upload. */
  async remove({ collection: chunks, kind, id }: Write): Promise<void> {
    const files = filesOf(chunks) as string;
    if (kind === 'discard') {
      if ((await this.mayChangeFile(chunks, id)) !== undefined || !(await this.isUploading(chunks, id))) return;
      await this.deleteChunks(files, id);
      await this.release(chunks, id);
      return;
    }
    if (kind !== 'delete') throw new Rejection(20, 'the chunks of a synced file cannot be changed; upload a new file');
    const [chunk] = await this.reader.find(chunks, [{ _id: is(id) }], { projection: { files_id: 1 } });
    const fileId = chunk && exact(chunk).get('files_id');
    if (fileId === undefined) return;
    const { read } = this.access.to(chunks);
    if ((await this.mayChangeFile(chunks, fileId)) ?? (await this.isUploading(chunks, fileId))) {
      await this.run({ delete: chunks, deletes: [{ q: { _id: is(id), files_id: is(fileId) }, limit: 1 }] });
    } else if (read && (await this.reader.has(files, [{ _id: is(fileId) }, read.query]))) {
      throw forbidden();
    }
  }
}

/** For as many of the `wanted` files as fit in a reply: the chunks from `n` on. Says how many files it looked at. */
export async function readChunks(
  db: Db,
  access: Access,
  wanted: Exact[],
): Promise<{ seen: number; sections: Uint8Array[] }> {
  // One time for a file and its chunks, so that another user's file cannot take the id in between.
  const reader = new Reader(db, { time: await latestTime(db) });
  const sections: Uint8Array[] = [];
  let seen = 0;
  for (; seen < wanted.length && sizeOf(sections) < REPLY_BYTES; seen++) {
    const [c, id, n] = [String(wanted[seen].get('c')), checkId(wanted[seen].get('id')), Number(wanted[seen].get('n'))];
    const [chunks, { read }] = [chunksOf(c), access.to(c)];
    const [file] = chunks && read ? await reader.find(c, [{ _id: is(id) }, read.query]) : [];
    if (!chunks || !file) continue;
    const { length, chunkSize } = deserialize(file, { bsonRegExp: true });
    const count = Math.ceil(Number(length) / Number(chunkSize)) || 0;
    const limit = Math.min(Math.ceil(REPLY_BYTES / Number(chunkSize)), count - n, 10_000);
    const range = { files_id: is(id), n: { $gte: n, $lt: n + limit } };
    const found = limit > 0 ? await reader.find(chunks, [range], { sort: { n: 1 } }, REPLY_BYTES) : [];
    const gap = found.findIndex((chunk, i) => Number(deserialize(chunk, { bsonRegExp: true }).n) !== n + i);
    const docs = gap < 0 ? found : found.slice(0, gap);
    const isWhole = n + docs.length >= count;
    if (isWhole || docs.length > 0) sections.push(section({ c, file: exact(file), n, isWhole }, docs));
  }
  return { seen, sections };
}
