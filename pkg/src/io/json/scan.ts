// Finds where a JSON value ends, and respells the few things that JSON.parse would lose or refuse:
//
//   2.0, 9007199254740993      as {"$numberDouble": "2.0"} and {"$numberLong": "9007199254740993"}
//   a name such as "7"         with LITERAL before it, since an object would list it first
//   NaN, ObjectId("…"), …      which old versions of mongoexport wrote, as Extended JSON
//
// Whether the text is JSON at all is left to JSON.parse.

import { BadInput } from '../errors.js';
import { fitsInt64, isPrintedDouble, NOT_FINITE, SAFE_DIGITS } from '../scalars.js';

/** Marks a name as no keyword of Extended JSON. No name in BSON can hold this character. */
export const LITERAL = '\0';

const MAX_DEPTH = 200;

// biome-ignore lint/suspicious/noConstEnum: it never leaves the bundle
export const enum Char {
  Newline = 0x0a,
  Space = 0x20,
  Quote = 0x22,
  Dollar = 0x24,
  Plus = 0x2b,
  Comma = 0x2c,
  Minus = 0x2d,
  Point = 0x2e,
  Zero = 0x30,
  Nine = 0x39,
  Colon = 0x3a,
  UpperA = 0x41,
  UpperZ = 0x5a,
  OpenBracket = 0x5b,
  Backslash = 0x5c,
  CloseBracket = 0x5d,
  LowerE = 0x65,
  OpenBrace = 0x7b,
  CloseBrace = 0x7d,
}

const isDigit = (code: number) => code >= Char.Zero && code <= Char.Nine;

const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?$/i;
const COLON_AHEAD = /\s*:/y;
const CALL = /(\w+)\( *(?:(\d+) *, *)?"?([\w+/=:.-]*)"? *\)|[+-]?\w+/y;

const SHELL_KEYWORDS = new Map([
  ['ObjectId', '$oid'],
  ['ISODate', '$date'],
  ['NumberInt', '$numberInt'],
  ['NumberLong', '$numberLong'],
  ['NumberDecimal', '$numberDecimal'],
  ['UUID', '$uuid'],
]);

/** The keyword that keeps a number's type and digits, if JSON.parse would not. */
function keywordFor(token: string): string | undefined {
  if (!NUMBER.test(token)) return undefined;
  if (/[.e]/i.test(token)) return Number(token) % 1 ? undefined : '$numberDouble';
  if (fitsInt64(token)) return '$numberLong';
  return isPrintedDouble(token) ? '$numberDouble' : '$numberDecimal';
}

export class Scanner {
  /** The value that was scanned last, for JSON.parse. */
  json = '';
  /** How many fields `json` spells out. If its parsed form has fewer, a name was repeated. */
  fields = 0;
  /** How many line breaks the value holds, or came before its fault. */
  newlines = 0;
  private copied = 0;
  private nextNewline = -1;

  constructor(private readonly text: string) {}

  /** Returns the end of the object or array at `start`, or -1 if the text ends first. */
  scan(start: number): number {
    const { text } = this;
    this.json = '';
    this.copied = start;
    this.fields = this.newlines = 0;
    let depth = 0;
    let previous: number = Char.Colon;
    for (let at = start; at < text.length;) {
      const code = text.charCodeAt(at++);
      if (code <= Char.Space) {
        if (code === Char.Newline) this.newlines++;
        continue;
      }
      if (code === Char.Quote) at = this.string(at);
      else if (code === Char.Colon) this.fields++;
      else if (isDigit(code)) at = this.number(at - 1);
      else if (code === Char.OpenBrace || code === Char.OpenBracket) {
        if (previous !== Char.Colon && previous !== Char.Comma && previous !== Char.OpenBracket) {
          throw new BadInput('the document is not closed, or lacks a comma or a colon');
        }
        if (++depth > MAX_DEPTH) throw new BadInput('the document is nested past the limit of 100 levels');
      } else if (code === Char.CloseBrace || code === Char.CloseBracket) {
        if (--depth === 0) {
          this.json += text.slice(this.copied, at);
          return at;
        }
      } else if (code === Char.Minus && isDigit(text.charCodeAt(at))) at = this.number(at - 1);
      else if (code === Char.Minus || code === Char.Plus || (code >= Char.UpperA && code <= Char.UpperZ)) {
        at = this.word(at - 1);
      }
      previous = code;
    }
    return -1;
  }

  private respell(start: number, end: number, spelling: string, fields: number): void {
    this.json += this.text.slice(this.copied, start) + spelling;
    this.copied = end;
    this.fields += fields;
  }

  private string(start: number): number {
    const { text } = this;
    let end = text.indexOf('"', start);
    for (; end >= 0; end = text.indexOf('"', end + 1)) {
      let before = end - 1;
      while (text.charCodeAt(before) === Char.Backslash) before--;
      if ((end - before) % 2 === 1) break;
    }
    if (end < 0) end = text.length;
    if (this.nextNewline < start) this.nextNewline = text.indexOf('\n', start) >>> 0;
    if (this.nextNewline < end) throw new BadInput('a string is not closed on its line');
    const first = text.charCodeAt(start);
    if (isDigit(first) || first === Char.Backslash) {
      COLON_AHEAD.lastIndex = end + 1;
      if (COLON_AHEAD.test(text)) this.respell(start, start, '\\u0000', 0);
    }
    return end + 1;
  }

  private number(start: number): number {
    const { text } = this;
    let end = start + 1;
    let hasPoint = false;
    let hasExponent = false;
    for (; end < text.length; end++) {
      const code = text.charCodeAt(end);
      if (code === Char.Point) hasPoint = true;
      else if ((code | 0x20) === Char.LowerE) hasExponent = true;
      else if (!isDigit(code) && code !== Char.Minus && code !== Char.Plus) break;
    }
    if (hasExponent || end - start > SAFE_DIGITS || (hasPoint && text.charCodeAt(end - 1) === Char.Zero)) {
      const token = text.slice(start, end);
      const keyword = keywordFor(token);
      if (keyword) this.respell(start, end, `{"${keyword}":"${token}"}`, 1);
    }
    return end;
  }

  private word(start: number): number {
    CALL.lastIndex = start;
    const [token = ' ', name, first, last] = CALL.exec(this.text) ?? [];
    const end = start + token.length;
    const keyword = first === undefined && SHELL_KEYWORDS.get(name);
    if (NOT_FINITE.test(token)) this.respell(start, end, `{"$numberDouble":"${token}"}`, 1);
    else if (keyword) this.respell(start, end, `{"${keyword}":"${last}"}`, 1);
    else if (name === 'Timestamp' && first) this.respell(start, end, `{"$timestamp":{"t":${first},"i":${last}}}`, 3);
    else if (name === 'BinData' && first) {
      this.respell(start, end, `{"$binary":"${last}","$type":"${Number(first).toString(16)}"}`, 2);
    }
    return end;
  }
}
