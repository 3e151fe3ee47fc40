// Documents in JSON, however they are laid out: one a line, spread over lines, or in an array.

import { BadInput, messageOf, quoted } from '../errors.js';
import type { Loader } from '../loader.js';
import { countOf, type TextParser } from '../text.js';
import { writeParsed } from './encode.js';
import { Char, Scanner } from './scan.js';

const BYTE_ORDER_MARK = 0xfeff;

function parse({ json }: Scanner, line: number): object {
  try {
    return JSON.parse(json);
  } catch (error) {
    // Only the line carries over from the engine's message: its columns count the scanner's spelling.
    const message = messageOf(error);
    const position = /position (\d+)/.exec(message)?.[1];
    const lines = position
      ? countOf('\n', json, 0, Number(position))
      : Number(/line (\d+)/.exec(message)?.[1] ?? 1) - 1;
    const cause = message.replace(
      /^JSON.parse(?: error)?: |(?: in JSON)? at (?:position|line) \d.*| is not valid JSON$/gis,
      '',
    );
    throw new BadInput(`the JSON is not valid: ${cause.replace(/\s+/g, ' ')}`, line + lines);
  }
}

export class JsonReader implements TextParser {
  line = 1;
  private isInArray = false;
  /** After a record with no clear end, what the next one starts with. */
  private resumeAt: string | undefined;

  constructor(private readonly loader: Loader) {}

  take(text: string, isLast: boolean): number {
    let scanner = new Scanner(text);
    let at = 0;
    while (at < text.length) {
      if (this.resumeAt) {
        const next = text.indexOf(this.resumeAt, at);
        const end = next < 0 ? text.length - 1 : next;
        this.line += countOf('\n', text, at, end);
        if (next < 0) return end;
        at = next;
        this.resumeAt = undefined;
        // The old one has looked further ahead than this.
        scanner = new Scanner(text);
      }
      const code = text.charCodeAt(at);
      if (code === Char.OpenBrace) {
        const end = this.document(scanner, text, at, isLast);
        if (end < 0) return at;
        at = end;
      } else if (this.isPunctuation(code)) at++;
      else {
        const found = quoted(text.slice(at, at + 100).split(/[\r\n]/)[0]);
        this.abandon(new BadInput(`a document must start with '{', but here is ${found}`, this.line), '\n');
      }
    }
    if (isLast && this.isInArray) throw new BadInput("the file is cut short: its array has no ']'", this.line);
    return at;
  }

  private isPunctuation(code: number): boolean {
    if (code === Char.Newline) this.line++;
    if (code === (this.isInArray ? Char.CloseBracket : Char.OpenBracket)) {
      this.isInArray = !this.isInArray;
      return true;
    }
    // A mark in the middle comes from joining files.
    return (code <= Char.Space && code > 0) || code === Char.Comma || code === BYTE_ORDER_MARK;
  }

  /** Returns where to go on, or -1 if the document's end is still to come. */
  private document(scanner: Scanner, text: string, start: number, isLast: boolean): number {
    const { line } = this;
    let end: number;
    try {
      end = scanner.scan(start);
      if (end < 0 && isLast) throw new BadInput('the file ends before this document does');
    } catch (fault) {
      if (!(fault instanceof BadInput)) throw fault;
      const isSpread = /^\{\s*\n/.test(text.slice(start, start + 8));
      fault.line = isSpread ? line + scanner.newlines : line;
      this.abandon(fault, isSpread ? '\n{' : '\n');
      return start;
    }
    if (end < 0) return end;
    this.line += scanner.newlines;
    this.loader.add(line, (out) => writeParsed(out, parse(scanner, line), scanner.fields, true));
    return end;
  }

  private abandon(fault: BadInput, resumeAt: string): void {
    // In an array, nothing tells where the next document starts.
    if (this.isInArray) throw fault;
    this.loader.reject(fault);
    this.resumeAt = resumeAt;
  }
}
