import { format } from './format.js';

/** A failure of typed text, with its place. `cause` is what was thrown. */
export class ShellError extends Error {
  override readonly name = 'ShellError';
  /** Counted from 1. */
  readonly line: number;
  readonly column: number;

  constructor(
    cause: unknown,
    readonly source: string,
    readonly from: number,
    readonly to: number,
  ) {
    super(describe(cause), { cause });
    const lines = source.slice(0, from).split('\n');
    this.line = lines.length;
    this.column = lines[lines.length - 1].length + 1;
  }

  /** The line that failed, with a mark under the place. */
  get excerpt(): string {
    const start = Math.max(0, this.column - 1 - EXCERPT_LEAD);
    const text = this.source
      .split('\n')
      [this.line - 1].trimEnd()
      .slice(start, start + EXCERPT_WIDTH);
    const lead = text.slice(0, this.column - 1 - start);
    const marks = '^'.repeat(Math.max(1, Math.min(this.to - this.from, text.length - lead.length)));
    const label = `${this.line} | `;
    return `${label}${text}\n${' '.repeat(label.length)}${lead.replace(/[^\t]/g, ' ')}${marks}`;
  }
}

const EXCERPT_LEAD = 60;
const EXCERPT_WIDTH = 110;

export function describe(thrown: unknown): string {
  if (!(thrown instanceof Error)) return `Uncaught ${format([thrown]).slice(1, -1).trim()}`;
  const { name, message, codeName, errInfo } = thrown as Error & { codeName?: string; errInfo?: object };
  const details = errInfo ? `\nAdditional information: ${format(errInfo)}` : '';
  return `${name}${codeName ? `[${codeName}]` : ''}: ${message}${details}`;
}
