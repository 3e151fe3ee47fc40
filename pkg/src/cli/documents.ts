// `import` and `export`.

import type { Document } from 'bson';
import { DEFAULT_DECODING, decode } from '../bson/decode.js';
import { Encoder } from '../bson/encoder.js';
import { COLUMN_TYPES } from '../io/csv/header.js';
import { FORMATS, formatOfName } from '../io/detect.js';
import { counted, messageOf } from '../io/errors.js';
import { exportStream, type Format, type ImportOptions, importFile } from '../io/index.js';
import { parseWhole, writeParsed } from '../io/json/encode.js';
import { type Command, ENCRYPT, Exit, FORCE, type Invocation, PARTIAL, UsageError, wholeNumber } from './command.js';
import { withDatabase } from './database.js';
import { closeInput, inputFrom, isStandard, Output } from './streams.js';

function formatFrom({ format }: Invocation['flags']): Format | undefined {
  if (format === undefined || FORMATS.includes(format)) return format;
  throw new UsageError(`--format must be one of ${FORMATS.join(', ')}, not '${format}'`);
}

const namesFrom = (list: string | undefined) => list?.split(',').map((name) => name.trim());

function typeFrom(pair: string): [string, string] {
  const [, name, type] = /^(.+)=(\w+)$/s.exec(pair) ?? [];
  if (COLUMN_TYPES.some((known) => known === type)) return [name, type];
  throw new UsageError(`--type must be a column's name, '=' and one of ${COLUMN_TYPES.join(', ')}, not '${pair}'`);
}

function documentFrom(text: string | undefined, flag: string): Document | undefined {
  if (text === undefined) return undefined;
  const parsed = text.trim().startsWith('{') ? parseWhole(text.trim()) : undefined;
  if (!parsed) throw new UsageError(`--${flag} must be a JSON object with its names in quotes, like '{"total": 1}'`);
  const out = new Encoder();
  try {
    writeParsed(out, parsed.value, parsed.fields, true);
  } catch (error) {
    throw new UsageError(`--${flag}: ${messageOf(error)}`);
  }
  return decode(out.bytes, { ...DEFAULT_DECODING, bsonRegExp: true });
}

function importOptions({ flags, signal }: Invocation): ImportOptions {
  return {
    format: formatFrom(flags),
    mode: flags.upsert ? 'upsert' : 'insert',
    encoding: flags.encoding,
    delimiter: ['tab', '\\t'].includes(flags.delimiter) ? '\t' : flags.delimiter,
    decimal: flags.decimal,
    fields: namesFrom(flags.fields),
    types: flags.type && Object.fromEntries(flags.type.map(typeFrom)),
    skipLines: wholeNumber(flags['skip-lines'], 'skip-lines'),
    signal,
  };
}

export const importCommand: Command = {
  name: 'import',
  operands: 'PATH COLLECTION [FILE...]',
  summary: 'add the documents of JSON, CSV or BSON files',
  details: `Adds the documents of each FILE, or of standard input, to a collection, and makes
the database if there is none. It stops at the first record that fails.`,
  flags: {
    format: { value: 'NAME', help: `${FORMATS.join(', ')}; told from the content unless given` },
    upsert: { help: 'replace stored documents that have the same _id' },
    'skip-errors': { help: 'report the records that fail, and go on without them' },
    encoding: { value: 'NAME', help: 'such as windows-1252; UTF-8 unless given' },
    delimiter: { value: 'CHAR', help: "CSV: what separates the columns; 'tab' for a tab" },
    decimal: { value: 'CHAR', help: "CSV: the decimal mark, '.' or ','" },
    fields: { value: 'A,B', help: 'CSV: the names of the columns, if there is no header' },
    type: { value: 'A=TYPE', multiple: true, help: `CSV: ${COLUMN_TYPES.join(', ')}` },
    'skip-lines': { value: 'N', help: 'CSV: the number of lines above the header' },
    encrypt: ENCRYPT,
  },
  async run(invocation) {
    const { operands, flags, terminal, signal } = invocation;
    const [, name, ...paths] = operands;
    if (paths.length === 0 && formatOfName(name) && process.stdin.isTTY) {
      throw new UsageError(`the collection's name must come before '${name}'`);
    }
    const options = importOptions(invocation);
    const inputs = (paths.length > 0 ? paths : [undefined]).map((path) => ({ path, source: inputFrom(path) }));
    let skipped = 0;
    await withDatabase(invocation, 'create', async ({ db }) => {
      for (const { path, source } of inputs) {
        const label = isStandard(path) ? 'standard input' : path;
        let stored = 0;
        const result = await importFile(db.collection(name), source, {
          ...options,
          onError: flags['skip-errors'] && ((error) => terminal.warn(`${label}: ${error.message}`)),
          onProgress(progress) {
            stored = progress.documents;
            terminal.progress(counted(stored, 'document'), progress);
          },
        }).catch((error) => {
          if (signal.aborted) error.message += `, with ${counted(stored, 'document')} stored`;
          throw Object.assign(error, { message: `${label}: ${error.message}` });
        });
        for (const warning of result.warnings) terminal.warn(`${label}: ${warning}`);
        const rest = result.skipped > 0 ? `, and skipped ${result.skipped}` : '';
        terminal.tell(`Imported ${counted(result.documents, 'document')} from ${label} into ${name}${rest}.`);
        skipped += result.skipped;
      }
    }).finally(() => {
      for (const { source } of inputs) closeInput(source);
    });
    return skipped > 0 ? Exit.SkippedSome : Exit.Done;
  },
};

export const exportCommand: Command = {
  name: 'export',
  operands: 'PATH COLLECTION [FILE]',
  summary: 'write a collection as JSON, CSV or BSON',
  details: `Writes a collection to FILE, or to standard output. The end of FILE's name, such as
.csv or .json.gz, chooses the format; otherwise it is JSON Lines.`,
  flags: {
    format: { value: 'NAME', help: FORMATS.join(', ') },
    filter: { value: 'JSON', help: 'only the documents that match' },
    fields: { value: 'A,B.C', help: 'only these fields' },
    sort: { value: 'JSON', help: 'such as \'{"total": -1}\'' },
    skip: { value: 'N', help: 'leave out the first N documents' },
    limit: { value: 'N', help: 'at most N documents' },
    canonical: { help: 'JSON: spell out the type of every number' },
    bom: { help: 'CSV: start with the byte-order mark that Excel needs' },
    gzip: { help: 'compress' },
    'allow-partial-results': PARTIAL,
    force: FORCE,
  },
  async run(invocation) {
    const { operands, flags, terminal, signal } = invocation;
    const [path, name, file] = operands;
    const format = formatFrom(flags) ?? formatOfName(file ?? '') ?? 'jsonl';
    const gzip = flags.gzip ?? /\.gz$/i.test(file ?? '');
    const fields = namesFrom(flags.fields);
    const keepsId = fields?.some((field) => /^_id(?:\.|$)/.test(field));
    const query = {
      filter: documentFrom(flags.filter, 'filter'),
      projection:
        fields && Object.fromEntries([...(keepsId ? [] : [['_id', 0]]), ...fields.map((field) => [field, 1])]),
      sort: documentFrom(flags.sort, 'sort'),
      skip: wholeNumber(flags.skip, 'skip'),
      limit: wholeNumber(flags.limit, 'limit'),
    };
    const output = new Output(file, !gzip && format !== 'bson', invocation);
    await withDatabase(invocation, 'existing', async ({ db, isEncrypted }) => {
      const names = (await db.collections()).map(({ collectionName }) => collectionName);
      if (!names.includes(name)) {
        throw new Error(`'${path}' has no collection '${name}'; it has ${names.join(', ') || 'none'}`);
      }
      let written = 0;
      const stream = exportStream(db.collection(name), {
        ...query,
        format,
        gzip,
        canonical: flags.canonical,
        bom: flags.bom,
        allowPartialResults: flags['allow-partial-results'],
        signal,
        onProgress(progress) {
          written = progress.documents;
          terminal.progress(counted(written, 'document'), progress);
        },
      });
      await output.write(stream, isEncrypted);
      terminal.tell(`Exported ${counted(written, 'document')}${isEncrypted ? ', not encrypted' : ''}.`);
    });
    return Exit.Done;
  },
};
