import type { Document } from 'bson';
import { refuseOptions } from '../arguments.js';
import { concat } from '../bytes.js';
import type { Collection } from '../collection.js';
import { CsvWriter } from './csv/write.js';
import { FORMATS } from './detect.js';
import { requireOneOf } from './errors.js';
import { callerOfCollection, inSnapshot, RAW, rawDocuments } from './handles.js';
import { stringifyDocument } from './json/stringify.js';
import { Fields } from './raw.js';
import { type Bytes, type Chunks, gzipped, toBlob, toStream } from './streams.js';
import type { ExportOptions, Format } from './types.js';

const MEDIA_TYPES: Record<Format, string> = {
  json: 'application/json',
  jsonl: 'application/x-ndjson',
  csv: 'text/csv',
  tsv: 'text/tab-separated-values',
  bson: 'application/bson',
};

const utf8 = /* @__PURE__ */ new TextEncoder();

type Groups = AsyncGenerator<Bytes[]>;

async function* asBson(groups: Groups): Chunks {
  for await (const documents of groups) yield concat(documents);
}

async function* asJson(groups: Groups, isArray: boolean, canonical: boolean): Chunks {
  let isEmpty = true;
  for await (const documents of groups) {
    const lines = documents.map((document) => stringifyDocument(new Fields(document), canonical));
    yield utf8.encode(isArray ? `${isEmpty ? '[' : ','}\n${lines.join(',\n')}` : `${lines.join('\n')}\n`);
    isEmpty = false;
  }
  if (isArray) yield utf8.encode(isEmpty ? '[]\n' : '\n]\n');
}

/** The header must name every field, so the documents are read twice. */
async function* asCsv(firstPass: Groups, groups: Groups, delimiter: string, bom: boolean): Chunks {
  const writer = new CsvWriter(delimiter);
  for await (const documents of firstPass) for (const document of documents) writer.survey(document);
  yield utf8.encode((bom ? '\ufeff' : '') + writer.header());
  for await (const documents of groups) yield utf8.encode(documents.map((document) => writer.row(document)).join(''));
}

function exported<T extends Document>(collection: Collection<T>, options: ExportOptions<T> | undefined): Chunks {
  const { format = 'jsonl', canonical, bom, gzip, signal, onProgress, ...query } = options ?? {};
  const { filter = {}, projection, sort, skip, limit, collation, allowPartialResults, ...unknown } = query;
  const isTable = format === 'csv' || format === 'tsv';
  requireOneOf(format, FORMATS, 'format');
  refuseOptions(unknown, 'an export');
  if (canonical && !format.startsWith('json')) refuseOptions({ canonical }, `an export as ${format}`);
  if (bom && !isTable) refuseOptions({ bom }, `an export as ${format}`);

  const chunks = inSnapshot(callerOfCollection(collection), async function* (db) {
    signal?.throwIfAborted();
    const source = db.collection(collection.collectionName);
    const counting = { skip, limit: limit || undefined, collation };
    // A damaged collection may refuse to count.
    const total = onProgress && !allowPartialResults ? await source.countDocuments(filter, counting) : undefined;
    const reading = { projection, sort, skip, limit, collation, allowPartialResults, ...RAW };
    let [read, written] = [0, 0];
    async function* groups(isFirstPass = false): Groups {
      for await (const documents of rawDocuments(source.find(filter, reading), signal)) {
        yield documents;
        read += documents.length;
        if (!isFirstPass) written += documents.length;
        onProgress?.({ loaded: isTable ? Math.floor(read / 2) : read, total, documents: written });
      }
    }
    onProgress?.({ loaded: 0, total, documents: 0 });
    if (isTable) yield* asCsv(groups(true), groups(), format === 'csv' ? ',' : '\t', bom === true);
    else yield* format === 'bson' ? asBson(groups()) : asJson(groups(), format === 'json', canonical === true);
  });
  return gzip ? gzipped(chunks) : chunks;
}

/** A collection as a file, as it was at one moment. */
export async function exportCollection<T extends Document>(
  collection: Collection<T>,
  options?: ExportOptions<NoInfer<T>>,
): Promise<Blob> {
  const type = options?.gzip ? 'application/gzip' : MEDIA_TYPES[options?.format ?? 'jsonl'];
  return toBlob(exported(collection, options), type);
}

/** `exportCollection` for a file too large to hold. The moment is that of the first read. */
export function exportStream<T extends Document>(
  collection: Collection<T>,
  options?: ExportOptions<NoInfer<T>>,
): ReadableStream<Uint8Array<ArrayBuffer>> {
  return toStream(exported(collection, options));
}
