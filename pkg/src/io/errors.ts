import { MongoDriverError, MongoInvalidArgumentError } from '../errors.js';

/** An import or a restore failed, or one record of an import did. */
export class ImportError extends MongoDriverError {
  override name = 'ImportError';
  /** From 1. In a .bson file, the number of the document. */
  readonly line: number | undefined;
  /** How many documents had been stored. */
  readonly stored: number;

  constructor(message: string, details: { line?: number; stored: number; cause?: unknown }) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.line = details.line;
    this.stored = details.stored;
    const code = (details.cause as { code?: number | string } | undefined)?.code;
    if (code !== undefined) this.code = code;
  }
}

/** What is wrong with the input. It becomes an ImportError where it is known what was stored. */
export class BadInput {
  /** The field that it concerns, collected as it unwinds. */
  readonly path: (string | number)[] = [];

  constructor(
    readonly reason: string,
    public line?: number,
    readonly cause?: unknown,
  ) {}

  get message(): string {
    return this.path.length > 0 ? `in ${quoted(this.path.join('.'))}, ${this.reason}` : this.reason;
  }
}

export const messageOf = (error: unknown): string => (error as Error | undefined)?.message ?? String(error);

const MAX_QUOTED = 60;

/** Some of the input, to show in a message. */
export function quoted(text: string): string {
  const shown = JSON.stringify(text.slice(0, MAX_QUOTED)).slice(1, -1).replaceAll('\\"', '"');
  return `'${shown}${text.length > MAX_QUOTED ? '…' : ''}'`;
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export function requireOneOf(value: unknown, choices: readonly string[], what: string): void {
  if (value === undefined || choices.includes(value as string)) return;
  const listed = choices.map((choice) => `'${choice}'`).join(', ');
  throw new MongoInvalidArgumentError(`${what} is ${quoted(String(value))}, and must be one of ${listed}`);
}
