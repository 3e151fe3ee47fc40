// Writes to GridFS buckets. A file's contents are the chunks that one client sent before its document, and are final.
//
// The state of a batch's files is read at once, and changed in memory as its writes are planned. A method that
// rejects a write changes nothing.

import { chunksOf, filesOf } from '../../sync/protocol.js';
import type { Access } from '../base/access.js';
import { checkNewId, documentKey, isNumber, isStorableId, storedKey, valueKey } from '../base/ids.js';
import { type Exact, exact } from '../base/raw.js';
import { forbidden, invalid, Rejection } from '../base/rejection.js';
import { is, UPLOADS } from '../mongo/mongo.js';
import { deleteMany, deleteOne, insertOne, type Statement } from '../mongo/statements.js';
import { ABSENT, type Address, byCollection, type Status, survey } from '../mongo/survey.js';
import type { Transaction } from '../mongo/transaction.js';
import {
  appendReceipts,
  type ChunkReceipt,
  CONTENT_FIELDS,
  chunkCount,
  chunksIn,
  contentKey,
  deleteOwnChunks,
  digestOf,
  forgetUpload,
  hasContentField,
  loadUpload,
  readContentKeys,
  readUploads,
  saveUpload,
  type Upload,
  uploadId,
} from '../records/uploads.js';
import { changesOf } from '../request/operators.js';
import type { Write } from '../request/writes.js';
import type { Unit } from './units.js';

/** With more, the record of an upload might not fit in a document. */
const MAX_CHUNKS = 100_000;
const HEADER = { projection: { files_id: 1, n: 1 } };

/** What is stored under one file id: the document, the upload and the chunks. */
interface FileState {
  chunks: string;
  id: unknown;
  /** The `contentKey` of the file's document, if there is one. */
  content?: string;
  /** What the user could do with that document before the batch. */
  status: Status;
  /** The batch has written that document, so `status` may be out of date. */
  isWritten: boolean;
  upload?: Upload;
  isUploadChanged: boolean;
  /** The receipts that were read, if the batch has read only those under the chunk numbers that it inserts. */
  partial?: ReadonlyMap<number, ChunkReceipt>;
  /** The chunks under this id, whoever stored them, by `documentKey`. */
  stored: Map<string, Chunk>;
}

interface Chunk {
  file: FileState;
  n: number;
  /** Read only where a write adopts the chunk. */
  digest?: string;
}

const final = (what: string) => new Rejection(20, `${what} of a synced file cannot be changed; upload a new file`);

/** The id of the file that a write names, unless it names only a chunk. */
function fileIdOf(write: Write): unknown {
  const isChunk = filesOf(write.collection) && write.kind !== 'discard';
  return isChunk ? write.document('insert')?.get('files_id') : write.id;
}

export const isFileInsert = (write: Write): boolean => write.inserts && chunksOf(write.collection) !== undefined;

function hasOwnChunk(file: FileState, upload: Upload, n: number): boolean {
  const receipt = upload.receipts.get(n);
  return receipt !== undefined && file.stored.get(documentKey(file.chunks, receipt.id))?.n === n;
}

/** MongoDB stores some values as others, an empty Timestamp for one. Such a file would not pass for the device's. */
function checkContentFields(file: Exact): void {
  const [length, chunkSize, uploadDate] = CONTENT_FIELDS.map((name) => file.get(name));
  const areNumbers = [length, chunkSize].every((value) => value == null || isNumber(value));
  if (areNumbers && (uploadDate == null || uploadDate instanceof Date)) return;
  throw invalid("a file's length and chunkSize must be numbers, and its uploadDate a date");
}

export class Buckets {
  private readonly files = new Map<string, FileState>();
  /** By `documentKey`: the file of each chunk that was seen. The chunk is gone if that file no longer lists it. */
  private readonly owners = new Map<string, FileState>();

  constructor(
    private readonly access: Access,
    private readonly client: string,
  ) {}

  async load(transaction: Transaction, writes: Write[]): Promise<void> {
    const isGranted = (write: Write) => this.access.to(write.collection).write && isStorableId(write.id);
    const granted = writes.filter(({ collection }) => filesOf(collection) ?? chunksOf(collection)).filter(isGranted);
    const ofChunks = granted.filter((write) => filesOf(write.collection) && write.kind !== 'discard');
    await this.loadChunks(transaction, byCollection(ofChunks));
    for (const write of granted) {
      if (isStorableId(fileIdOf(write))) this.file(write.collection, fileIdOf(write));
    }
    const files = [...this.files.values()].filter(({ id }) => isStorableId(id));
    if (files.length === 0) return;
    await this.loadFiles(transaction, files);
    await this.loadPartially(transaction, granted);
    await this.loadWhole(
      transaction,
      files.filter((file) => !file.partial),
    );
    const adopted = ofChunks.filter((write) => write.fields.has('adopt') && this.chunk(write.key));
    for (const [chunks, byIds] of byCollection(adopted)) {
      for await (const bytes of transaction.scan(chunks, byIds)) {
        (this.chunk(storedKey(chunks, bytes)) as Chunk).digest = digestOf(bytes);
      }
    }
  }

  /**
   * A large file comes in many pushes, and each must not read all that came before it. So where a batch only inserts
   * chunks, into this client's upload or a finished file, it reads only what is stored under their numbers.
   */
  private async loadPartially(transaction: Transaction, writes: Write[]): Promise<void> {
    const isChunkInsert = (write: Write) => write.kind === 'insert' && filesOf(write.collection) !== undefined;
    const named = (write: Write) => this.file(write.collection, fileIdOf(write));
    const others = writes.filter((write) => !isChunkInsert(write));
    const neededWhole = new Set(others.flatMap((write) => [named(write), this.chunk(write.key)?.file]));
    const ranges = [...Map.groupBy(writes.filter(isChunkInsert), named)]
      .filter(([file]) => isStorableId(file.id) && !neededWhole.has(file))
      .map(([file, inserts]) => {
        const numbers = inserts.map((write) => Number(write.document('insert')?.get('n')) || 0);
        return { file, chunks: file.chunks, id: file.id, from: Math.min(...numbers), to: Math.max(...numbers) + 1 };
      });
    const uploads = await readUploads(transaction, ranges);
    for (const { file } of ranges) {
      file.upload = uploads.get(documentKey(file.chunks, file.id));
      if (file.content || this.ownUpload(file)) file.partial = new Map(file.upload?.receipts);
    }
    await this.loadChunks(transaction, chunksIn(ranges.filter(({ file }) => file.partial)));
  }

  private async loadWhole(transaction: Transaction, files: FileState[]): Promise<void> {
    if (files.length === 0) return;
    const addresses = files.map(({ chunks, id }) => ({ collection: chunks, id }));
    await this.loadChunks(transaction, byCollection(addresses, 'files_id'));
    const records = await transaction.find(UPLOADS, [{ _id: { $in: files.map((it) => uploadId(it.chunks, it.id)) } }]);
    for (const record of records) {
      const upload = await loadUpload(transaction, record);
      this.file(upload.chunks, upload.id).upload = upload;
    }
  }

  private async loadChunks(transaction: Transaction, filters: [string, object][]): Promise<void> {
    for (const [chunks, filter] of filters) {
      for (const header of (await transaction.find(chunks, [filter], HEADER)).map(exact)) {
        const file = this.file(chunks, header.get('files_id'));
        this.store(documentKey(chunks, header.get('_id')), { file, n: Number(header.get('n')) });
      }
    }
  }

  private async loadFiles(transaction: Transaction, files: FileState[]): Promise<void> {
    const contents = await readContentKeys(transaction, files);
    for (const file of files) file.content = contents.get(documentKey(file.chunks, file.id));
    const existing = files.filter((file) => file.content);
    const addressOf = ({ chunks, id }: FileState): Address => ({ collection: filesOf(chunks) as string, id });
    const statuses = await survey(transaction, this.access, existing.map(addressOf));
    for (const file of existing) file.status = statuses.get(documentKey(addressOf(file).collection, file.id)) ?? ABSENT;
  }

  /** `collection` is either of the bucket's two. */
  private file(collection: string, id: unknown): FileState {
    const chunks = chunksOf(collection) ?? collection;
    const key = documentKey(chunks, id);
    const blank = { chunks, id, status: ABSENT, isWritten: false, isUploadChanged: false, stored: new Map() };
    const file = this.files.get(key) ?? blank;
    this.files.set(key, file);
    return file;
  }

  private chunk(key: string): Chunk | undefined {
    return this.owners.get(key)?.stored.get(key);
  }

  private store(key: string, chunk: Chunk): void {
    chunk.file.stored.set(key, chunk);
    this.owners.set(key, chunk.file);
  }

  /** The upload that this client has under way for a file. */
  private ownUpload({ upload }: FileState): Upload | undefined {
    const isOwn = upload?.user === this.access.user && [this.client, ''].includes(upload.client);
    return isOwn && !upload.file ? upload : undefined;
  }

  /** This client's upload, or a new one if the id is free. Chunks that nobody has claimed are another program's. */
  private claim(file: FileState, isTakenOver = false): Upload {
    const own = this.ownUpload(file);
    if (own) return own;
    const isTaken = file.stored.size > 0 || (file.upload && !file.upload.file);
    if (isTaken && !isTakenOver) {
      if (file.upload?.user !== this.access.user || file.upload.file) throw forbidden();
      throw new Rejection(20, 'another device is uploading a file with this id');
    }
    return { chunks: file.chunks, id: file.id, user: this.access.user, client: this.client, receipts: new Map() };
  }

  private record(file: FileState, upload: Upload | undefined): void {
    file.upload = upload;
    file.isUploadChanged = true;
  }

  /** Deletes an upload with its own chunks. */
  private drop(file: FileState): Statement[] {
    const upload = file.upload as Upload;
    for (const { id } of upload.receipts.values()) file.stored.delete(documentKey(file.chunks, id));
    this.record(file, undefined);
    return [deleteOwnChunks(upload)];
  }

  /** Whether a write to a chunk depends on what an earlier write of the batch has made of its file. */
  mustWait(write: Write): boolean {
    if (write.kind === 'discard') return false;
    const file = write.inserts ? this.file(write.collection, fileIdOf(write)) : this.chunk(write.key)?.file;
    return Boolean(file?.isWritten && file.content);
  }

  /** Whether the server has the very chunk that a write adopts, in a file that the user may read or is sending. */
  hasAdopted(write: Write): boolean {
    const chunk = write.fields.has('adopt') ? this.chunk(write.key) : undefined;
    if (!chunk || chunk.digest !== digestOf(write.raw('insert'))) return false;
    const { content, status, upload } = chunk.file;
    const isListed = upload?.receipts.get(chunk.n)?.digest === chunk.digest;
    if (!content) return isListed && Boolean(this.ownUpload(chunk.file));
    return status.isReadable && (isListed || upload?.file !== content);
  }

  /** The statements for a write to a collection of chunks. */
  writeChunk(write: Write, unit: Unit): Statement[] {
    if (write.kind === 'insert') return this.insertChunk(write);
    if (write.kind === 'delete') return this.deleteChunk(write, unit);
    if (write.kind === 'discard') return this.abandon(write);
    throw final('the chunks');
  }

  private insertChunk(write: Write): Statement[] {
    const document = write.document('insert') as Exact;
    const file = this.file(write.collection, checkNewId(document.get('files_id') ?? undefined));
    const n = Number(document.get('n'));
    if (file.content) throw file.status.isReadable && file.status.writable ? final('the chunks') : forbidden();
    // A device that was restored has a new client id. It sends its file again from the start, as adopted chunks.
    const isRestart = write.fields.has('adopt') && n === 0 && file.upload?.user === this.access.user;
    const isTakenOver = isRestart && !file.upload?.file && !this.ownUpload(file);
    const upload = this.claim(file, isTakenOver);
    if (!Number.isInteger(n) || n < 0 || n >= MAX_CHUNKS) {
      throw invalid('the chunks of a synced file are numbered from 0 to 99,999; use a larger chunkSizeBytes');
    }
    const twin = this.chunk(write.key);
    if ((twin && !(isTakenOver && twin.file === file)) || hasOwnChunk(file, upload, n)) throw forbidden();
    const dropped = isTakenOver ? this.drop(file) : [];
    const digest = digestOf(write.raw('insert'));
    upload.receipts.set(n, { id: write.id, digest });
    this.record(file, upload);
    this.store(write.key, { file, n, digest });
    return [...dropped, insertOne(write.collection, document)];
  }

  private deleteChunk(write: Write, unit: Unit): Statement[] {
    const chunk = this.chunk(write.key);
    if (!chunk) return [];
    const { file, n } = chunk;
    if (file.content) {
      if (!file.status.isReadable) return [];
      if (!file.status.writable) throw forbidden();
      // A gap would let another upload's chunk pass as this file's. The file's own delete takes the chunks with it.
      if (unit.lastDeleteOf(documentKey(filesOf(file.chunks) as string, file.id)) > write.seq) return [];
      throw final('the chunks');
    }
    const upload = this.ownUpload(file);
    if (!upload || valueKey(upload.receipts.get(n)?.id) !== valueKey(write.id)) return [];
    upload.receipts.delete(n);
    this.record(file, upload);
    file.stored.delete(write.key);
    return [deleteOne(write.collection, write.id, [{ files_id: is(file.id) }])];
  }

  /** Deletes this client's unfinished upload, after a `discard` or after its file was rejected. */
  abandon(write: Write): Statement[] {
    const file = this.file(write.collection, write.id);
    return this.ownUpload(file) ? this.drop(file) : [];
  }

  /** Checks what a write is about to do to a file's document, and gives the statements that must follow it. */
  writeFile(write: Write, op: Statement['op']): Statement[] {
    const file = this.file(write.collection, write.id);
    let statements: Statement[] = [];
    if (op === 'insert') this.insertFile(file, write.document('insert') as Exact);
    else if (op === 'delete') statements = this.deleteFile(file);
    else if (changesContent(write, file.content as string)) throw final('the length, chunkSize and uploadDate');
    file.isWritten = true;
    return statements;
  }

  private insertFile(file: FileState, document: Exact): void {
    const upload = this.claim(file);
    checkContentFields(document);
    const count = chunkCount(document);
    for (let n = 0; n < count; n++) {
      if (hasOwnChunk(file, upload, n)) continue;
      throw new Rejection(20, `chunk ${n} of this file is not on the server; insert the file again to send it anew`);
    }
    file.content = contentKey(document);
    this.record(file, { ...upload, file: file.content });
  }

  /** The chunks go with the document, since without it no grant would let anyone delete them. */
  private deleteFile(file: FileState): Statement[] {
    const isFromDevice = file.upload?.file === file.content;
    file.content = undefined;
    if (isFromDevice) return this.drop(file);
    file.stored.clear();
    if (file.upload) this.record(file, undefined);
    return [deleteMany(file.chunks, { files_id: is(file.id) })];
  }

  /** Stores what the batch has changed in the records of uploads. */
  save(): Statement[] {
    return [...this.files.values()]
      .filter((file) => file.isUploadChanged)
      .map(({ chunks, id, upload, partial }) => {
        if (!upload) return forgetUpload(chunks, id);
        return partial ? appendReceipts(upload, partial) : saveUpload(upload);
      });
  }
}

function changesContent(write: Write, content: string): boolean {
  if (write.replacement) return contentKey(write.replacement) !== content;
  return [...changesOf(write.document('update') as Exact)].some(
    ({ operator, path, field, operand }) =>
      CONTENT_FIELDS.includes(field) && !(operator === '$set' && hasContentField(content, path, operand)),
  );
}
