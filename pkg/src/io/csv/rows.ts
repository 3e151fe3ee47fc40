// Text to rows of cells, each with its line. Papa Parse does the parsing; this finds out how the file is written.

import Papa from 'papaparse';
import { BadInput } from '../errors.js';
import { countOf, type TextParser } from '../text.js';
import type { CsvOptions } from '../types.js';

/** With a space after the mark, a quote can open a cell only if that space is part of the delimiter. */
const DELIMITERS = [',', ';', '\t', '|', ', ', '; '];
/** The dialect is told from this much of the text. */
const SAMPLE_CHARS = 32 * 1024;
const SAMPLE_ROWS = 20;
/** A line up to its break, passing over breaks in quotes. */
const LINE = /(?:[^"\r\n]+|"[^"]*"|")*(\r\n|\r|\n|$)/y;
const PLAIN_LINE = /[^\r\n]*(?:\r\n|\r|\n|$)/y;

type Newline = '\n' | '\r';

const isBlank = (cells: string[]) => cells.every((cell) => cell.trim() === '');

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray {
  pattern.lastIndex = at;
  return pattern.exec(text) as RegExpExecArray;
}

/** The one that splits the first row; among several, the one that also fits the next rows and makes most columns. */
function findDelimiter(sample: string, newline: Newline, line: number): string | undefined {
  const [best, ...others] = DELIMITERS.map((delimiter) => {
    const parser = new Papa.Parser({ delimiter, newline, preview: SAMPLE_ROWS });
    const { data, errors }: Papa.ParseResult<string[]> = parser.parse(`${sample}${newline}`, 0, true);
    const width = errors[0]?.row === 0 ? 0 : (data[0]?.length ?? 0);
    return { delimiter, width, fitting: data.filter((cells) => cells.length === width).length };
  })
    .filter(({ width }) => width > 1)
    .sort((a, b) => b.fitting - a.fitting || b.width - a.width);
  const second = others.find(({ delimiter }) => delimiter[0] !== best.delimiter[0]);
  if (second && second.fitting === best.fitting && second.width === best.width) {
    const choices = [best, second].map(({ delimiter }) => JSON.stringify(delimiter)).join(' or ');
    throw new BadInput(`the columns could be separated by ${choices}; name the delimiter`, line);
  }
  return best?.delimiter;
}

export class Rows implements TextParser {
  line = 1;
  /** Known from the first row on. */
  delimiter = '';
  private newline: Newline = '\n';
  private isCrlf = false;

  constructor(
    private readonly options: CsvOptions,
    private readonly usualDelimiter: string,
    /** Gets every row that is not blank, with the fault in its quotes if it has one. */
    private readonly onRow: (cells: string[], line: number, fault: string | undefined) => void,
  ) {}

  take(text: string, isLast: boolean): number {
    if (this.delimiter) return this.parse(text, isLast);
    const start = this.findDialect(text, isLast);
    return start < 0 ? 0 : start + this.parse(text.slice(start), isLast);
  }

  /** Returns where the first row starts, or -1 if more text is needed. */
  private findDialect(text: string, isLast: boolean): number {
    let { delimiter } = this.options;
    let start = 0;
    let line = 1;
    for (; start < text.length; line++) {
      const [whole] = matchAt(PLAIN_LINE, text, start);
      // Excel's way for a file to name its delimiter.
      const named = /^"?sep=(.)"?[\r\n]/i.exec(whole)?.[1];
      if (line > (this.options.skipLines ?? 0) && !named && /[^\s,;]/.test(whole)) break;
      delimiter ??= named;
      start += whole.length;
    }
    const [first, lineBreak] = matchAt(LINE, text, start);
    const end = start + first.length + SAMPLE_CHARS;
    if (end > text.length && !isLast) return -1;
    this.line = line;
    this.isCrlf = lineBreak === '\r\n';
    this.newline = lineBreak === '\r' ? '\r' : '\n';
    this.delimiter = delimiter ?? findDelimiter(text.slice(start, end), this.newline, line) ?? this.usualDelimiter;
    return start;
  }

  private parse(text: string, isLast: boolean): number {
    const { delimiter, newline } = this;
    let used = 0;
    const step = ({ data, errors, meta }: Papa.ParseStepResult<string[][]>) => {
      let [cells] = data;
      const { line } = this;
      const lines = countOf(newline, text, used, meta.cursor);
      used = meta.cursor;
      this.line += lines;
      // Rows are split at LF, so that a file may mix it with CRLF.
      if (text.endsWith('\r\n', used) && text[used - 3] !== '"') cells.push((cells.pop() as string).replace(/\r$/, ''));
      if (this.isCrlf && (lines > 1 || isLast)) cells = cells.map((cell) => cell.replaceAll('\r\n', '\n'));
      if (errors.length > 0) this.onRow(cells, line, describeFault(errors, lines));
      else if (!isBlank(cells)) this.onRow(cells, line, undefined);
    };
    new Papa.Parser({ delimiter, newline, step }).parse(text, 0, !isLast);
    return used;
  }
}

function describeFault([{ code }]: Papa.ParseError[], lines: number): string {
  const fault =
    code === 'MissingQuotes' ? 'a quote is never closed' : 'a quoted cell holds a quote that is not doubled';
  return lines > 1 ? `${fault}, which runs ${lines} lines together` : fault;
}
