// Feeds text to a parser that takes whole records, and keeps what is left over for the next round.

import { BadInput } from './errors.js';
import type { Chunks } from './streams.js';

/** Even spelt out as JSON, a document of 16 MiB is shorter than this. */
const MAX_RECORD_CHARS = 128 * 1024 * 1024;

export interface TextParser {
  /** The line on which the unused text starts. */
  readonly line: number;
  /** Takes the records that are whole, and returns how much of the text it has used. */
  take(text: string, isLast: boolean): number;
}

export function countOf(mark: string, text: string, start: number, end: number): number {
  let count = 0;
  // A slice, so that the search cannot run on past `end`.
  const part = text.slice(start, end);
  for (let at = part.indexOf(mark); at >= 0; at = part.indexOf(mark, at + 1)) count++;
  return count;
}

export async function parseText(
  chunks: Chunks,
  encoding: string,
  parser: TextParser,
  afterChunk: () => Promise<void> | void,
): Promise<void> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  let text = '';
  let leftOver = 0;
  const decode = (chunk: Uint8Array | undefined) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      const lenient = new TextDecoder(encoding).decode(chunk);
      // The first three may be the end of a character that began in the chunk before.
      const before = text + lenient.slice(0, Math.max(0, lenient.indexOf('\ufffd', 3)));
      throw new BadInput(
        `the text is not ${decoder.encoding}; save it as UTF-8, or name its encoding, such as windows-1252`,
        parser.line + countOf('\n', before, 0, before.length),
      );
    }
  };
  for await (const chunk of chunks) {
    text += decode(chunk);
    // A long record is tried again only when it has doubled, which keeps the work linear.
    if (text.length >= Math.min(2 * leftOver, MAX_RECORD_CHARS)) {
      text = text.slice(parser.take(text, false));
      leftOver = text.length;
    }
    if (leftOver >= MAX_RECORD_CHARS) {
      throw new BadInput(
        'a record goes on far past the limit of 16 MiB; is a quote or a bracket missing?',
        parser.line,
      );
    }
    await afterChunk();
  }
  parser.take(text + decode(undefined), true);
}
