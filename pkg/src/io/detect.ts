// Tells what a file is from its first bytes, and from its name where they leave it open.

import { MAGIC } from './archive/format.js';
import { BadInput } from './errors.js';
import { type Input, startsWith, startsWithId } from './input.js';
import { int32At } from './raw.js';
import type { Format } from './types.js';

export const FORMATS: readonly Format[] = ['json', 'jsonl', 'csv', 'tsv', 'bson'];

export const isArchive = ({ head }: Input): boolean => int32At(head, 0) === MAGIC;

export function formatOfName(name: string): Format | undefined {
  const extension = /\.(\w+)(?:\.gz)?$/.exec(name.toLowerCase())?.[1];
  return extension === 'ndjson' ? 'jsonl' : FORMATS.find((format) => format === extension);
}

/** The encoding that a byte-order mark names. */
export function markedEncoding({ head }: Input): string | undefined {
  if (startsWith(head, [0xef, 0xbb, 0xbf])) return 'utf-8';
  if (startsWith(head, [0xff, 0xfe])) return 'utf-16le';
  return startsWith(head, [0xfe, 0xff]) ? 'utf-16be' : undefined;
}

export function detectFormat(input: Input, encoding: string): Format {
  const { head } = input;
  const named = formatOfName(input.name);
  if (named === 'bson' || startsWithId(head)) return 'bson';
  if (startsWith(head, [0x50, 0x4b, 3, 4]) || startsWith(head, [0xd0, 0xcf, 0x11, 0xe0])) {
    throw new BadInput('this is a ZIP file or a workbook; unpack it, or save the sheet as CSV');
  }
  const text = new TextDecoder(encoding).decode(head);
  if (text.slice(0, 4).includes('\0')) {
    // The last byte of a document's length is 0, or 1 at the very limit.
    if (!named && head[3] <= 1) return 'bson';
    throw new BadInput(`this is neither ${encoding} text nor BSON; if it is text, name its encoding`);
  }
  if (/^\s*(?:\[\s*)?\{\s*["}]/.test(text) || named === 'json' || named === 'jsonl') return 'json';
  if (named) return named;
  if (/^\s*</.test(text)) throw new BadInput('this is HTML or XML, not JSON, CSV or BSON');
  return /^\s*(?:[[{]|$)/.test(text) ? 'json' : 'csv';
}
