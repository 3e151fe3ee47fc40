import type { Document } from 'bson';
import { refuseOptions } from '../arguments.js';
import type { Collection } from '../collection.js';
import { MongoInvalidArgumentError } from '../errors.js';
import { checkCsvOptions, readCsv } from './csv/read.js';
import { detectFormat, FORMATS, isArchive, markedEncoding } from './detect.js';
import { BadInput, counted, ImportError, messageOf, requireOneOf } from './errors.js';
import { callerOfCollection } from './handles.js';
import { Input } from './input.js';
import { JsonReader } from './json/read.js';
import { Loader } from './loader.js';
import { framesOf } from './raw.js';
import { parseText } from './text.js';
import type { ImportOptions, ImportResult, Source } from './types.js';

async function readBson(input: Input, loader: Loader): Promise<void> {
  let count = 0;
  for await (const documents of framesOf(input.chunks())) {
    for (const document of documents) loader.add(++count, (out) => out.raw(document));
    await loader.pace();
  }
}

/** Adds a file's documents to a collection, in their order. It stops at the first that fails, unless `onError` is given. */
export async function importFile<T extends Document>(
  collection: Collection<T>,
  source: Source,
  options?: ImportOptions,
): Promise<ImportResult> {
  const { format, mode, encoding: givenEncoding, onError, signal, onProgress, ...csv } = options ?? {};
  requireOneOf(format, FORMATS, 'format');
  requireOneOf(mode, ['insert', 'upsert'], 'mode');
  checkCsvOptions(csv);
  const defaultEncoding = knownEncoding(givenEncoding);
  const result: ImportResult = { format: format ?? 'json', documents: 0, skipped: 0, warnings: [] };

  const describe = (error: unknown, outcome: string) => {
    const { line, cause } = error instanceof BadInput ? error : { line: undefined, cause: error };
    const place = line ? `${result.format === 'bson' ? 'document' : 'line'} ${line}: ` : '';
    return new ImportError(place + messageOf(error) + outcome, { line, stored: loader.stored, cause });
  };
  const skip = (fault: BadInput) => {
    result.skipped++;
    onError?.(describe(fault, ''));
  };
  const input = new Input(source, signal);
  const report = () => onProgress?.({ loaded: input.loaded, total: input.total, documents: loader.stored });
  const loader: Loader = new Loader(callerOfCollection(collection), collection.collectionName, {
    upsert: mode === 'upsert',
    skip: onError && skip,
    report,
  });

  const read = async () => {
    await input.open();
    if (isArchive(input)) throw new BadInput('this is a mongodump archive of a whole database; restore it instead');
    const encoding = markedEncoding(input) ?? defaultEncoding;
    result.format = format === 'jsonl' ? 'json' : (format ?? detectFormat(input, encoding));
    if (result.format === 'csv' || result.format === 'tsv') {
      return readCsv(input, encoding, loader, csv, result);
    }
    refuseOptions(csv, `an import of ${result.format.toUpperCase()}`);
    if (result.format === 'bson') return readBson(input, loader);
    return parseText(input.chunks(), encoding, new JsonReader(loader), () => loader.pace());
  };

  try {
    await read().catch(async (error) => {
      // What comes before a bad record is stored, and may hold an earlier fault.
      if (error instanceof BadInput) await loader.finish();
      throw error;
    });
    await loader.finish();
    // A failed download may be empty, or one line that passes for a header.
    if (loader.stored + result.skipped === 0) result.warnings.push('there are no documents in it');
    return { ...result, documents: loader.stored };
  } catch (error) {
    await loader.settle();
    if (signal?.aborted && error === signal.reason) report();
    else if (!(error instanceof MongoInvalidArgumentError)) throw describe(error, `. ${whatWasStored(loader.stored)}`);
    throw error;
  } finally {
    await input.close();
  }
}

function whatWasStored(count: number): string {
  if (count === 0) return 'Nothing was stored.';
  return `Before that, ${counted(count, 'document')} ${count === 1 ? 'was' : 'were'} stored.`;
}

function knownEncoding(label: string | undefined): string {
  try {
    return new TextDecoder(label).encoding;
  } catch {
    throw new MongoInvalidArgumentError(`there is no encoding '${label}'`);
  }
}
