// CSV and TSV come in two passes: one to learn what each column holds, and one to store the rows.

import { refuseOptions } from '../../arguments.js';
import { MongoInvalidArgumentError } from '../../errors.js';
import { BadInput, quoted, requireOneOf } from '../errors.js';
import { EndOfPreview, type Input } from '../input.js';
import type { Loader } from '../loader.js';
import { parseText } from '../text.js';
import type { CsvOptions, ImportResult } from '../types.js';
import type { Column } from './column.js';
import { COLUMN_TYPES, Header, looksLikeValue } from './header.js';
import { Rows } from './rows.js';

const OTHER_HEADER = 'if the header is further down, skip the lines above it; if there is none, name the fields';

export function checkCsvOptions({ delimiter, decimal, fields, types, skipLines, ...unknown }: CsvOptions): void {
  const need = (holds: boolean, message: string) => {
    if (!holds) throw new MongoInvalidArgumentError(message);
  };
  refuseOptions(unknown, 'an import');
  requireOneOf(decimal, ['.', ','], 'decimal');
  for (const [name, type] of Object.entries(types ?? {})) requireOneOf(type, COLUMN_TYPES, `the type of '${name}'`);
  need(delimiter === undefined || /^[^"\r\n\ufeff]$/.test(delimiter), 'delimiter must be one character, and no quote');
  need(fields === undefined || (Array.isArray(fields) && fields.length > 0), 'fields must be an array of names');
  need(skipLines === undefined || (Number.isInteger(skipLines) && skipLines >= 0), 'skipLines must be a whole number');
}

type OnRecord = (header: Header, cells: string[], line: number, fault: string | undefined) => void;

export async function readCsv(
  input: Input,
  encoding: string,
  loader: Loader,
  options: CsvOptions,
  result: ImportResult,
): Promise<void> {
  const { fields, types = {} } = options;
  let header = fields && new Header(fields, types, undefined);

  const rowsFor = (onRecord: OnRecord) => {
    let isFirst = !fields;
    let isPadded = false;
    return new Rows(options, result.format === 'tsv' ? '\t' : ',', (cells, line, fault) => {
      if (header && !isFirst) {
        if (isPadded) cells = cells.map((cell) => cell.trim());
        return onRecord(header, cells, line, fault ?? header.misfit(cells));
      }
      if (fault) throw new BadInput(fault, line);
      header ??= headerFrom(cells, types, line);
      // Where the header is `a, b, c`, the spaces belong to the layout.
      isPadded = cells.length > 1 && cells.slice(1).every((cell) => cell !== cell.trim());
      isFirst = false;
    });
  };

  let fitting = 0;
  let tooWide = 0;
  let firstTooWide: BadInput | undefined;
  const survey = rowsFor(({ columns, namedColumns }, cells, line, fault) => {
    if (!fault) {
      fitting++;
      for (let i = 0; i < cells.length; i++) columns[i]?.survey(cells[i], line);
    } else if (cells.length > namedColumns) {
      tooWide++;
      firstTooWide ??= new BadInput(`${fault}; ${OTHER_HEADER}`, line);
    }
  });
  await parseText(input.preview(), encoding, survey, () => loader.pace()).catch((error) => {
    if (!(error instanceof EndOfPreview)) throw error;
  });

  // Then the fault is the header's, and the few rows that fit it are no data either.
  if (tooWide > fitting) throw firstTooWide;

  const columns = (header?.columns ?? []).filter(Boolean) as Column[];
  const marks = new Set(columns.map((column) => column.provenMark).filter(Boolean));
  const fileMark = marks.size === 1 ? [...marks][0] : undefined;
  for (const column of columns) column.decide(options.decimal, fileMark, survey.delimiter[0]);
  result.format = survey.delimiter === '\t' ? 'tsv' : 'csv';
  result.warnings = columns.flatMap((column) => column.warning ?? []);

  const rows = rowsFor((header, cells, line, fault) => {
    if (fault) loader.reject(new BadInput(fault, line));
    else loader.add(line, (out) => header.writeDocument(out, cells));
  });
  await parseText(input.chunks(), encoding, rows, () => loader.pace());
}

function headerFrom(cells: string[], types: NonNullable<CsvOptions['types']>, line: number): Header {
  const value = cells.find(looksLikeValue);
  if (value) throw new BadInput(`the first row is no header, since it holds ${quoted(value)}; ${OTHER_HEADER}`, line);
  return new Header(cells, types, line);
}
