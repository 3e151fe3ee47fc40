// Messages, progress and the passphrase prompt. All go to standard error, which leaves standard output to the data.

import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';

const REDRAW_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

/** Spells out what a terminal would obey, or what would reverse the text around it. Line breaks and tabs stay. */
export const printable = (text: string): string =>
  text.replace(
    /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** `printable`, for a cell of a table. */
export const oneLine = (text: string): string => printable(text).replaceAll('\n', '\\n').replaceAll('\t', '\\t');

export class Terminal {
  isQuiet = false;
  private drawnAt: number | undefined;

  /** Shows how far the work is, if someone is watching. */
  progress(label: string, { loaded, total }: { loaded: number; total: number | undefined }): void {
    const { stderr } = process;
    if (this.isQuiet || !stderr.isTTY || performance.now() - (this.drawnAt ?? -REDRAW_MS) < REDRAW_MS) return;
    this.drawnAt = performance.now();
    const amount = total ? `${Math.floor((100 * loaded) / total)}%`.padStart(4) : `${(loaded / 1e6).toFixed(1)} MB`;
    // Half the width, since a character may take two columns and a line that wraps cannot be redrawn.
    stderr.write(CLEAR_LINE + `${amount}  ${oneLine(label)}`.slice(0, (stderr.columns || 80) / 2));
  }

  clearProgress(): void {
    if (this.drawnAt !== undefined) process.stderr.write(CLEAR_LINE);
    this.drawnAt = undefined;
  }

  tell(message: string): void {
    this.clearProgress();
    if (!this.isQuiet) process.stderr.write(`${oneLine(message)}\n`);
  }

  warn(message: string): void {
    this.clearProgress();
    process.stderr.write(`satcheldb: ${oneLine(message)}\n`);
  }

  get canAsk(): boolean {
    return process.stdin.isTTY && process.stderr.isTTY;
  }

  /** Reads a line without showing it. */
  async askSecret(question: string): Promise<string> {
    const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
    const lines = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
    process.stderr.write(question);
    try {
      return await new Promise((resolve, reject) => {
        lines.once('line', resolve);
        lines.once('close', () => reject(new Error('no passphrase was given')));
      });
    } finally {
      lines.close();
      process.stderr.write('\n');
    }
  }
}
