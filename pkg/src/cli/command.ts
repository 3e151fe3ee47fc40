// What a command of the command line is made of.

import type { Terminal } from './terminal.js';

export const Exit = { Done: 0, Failed: 1, Usage: 2, SkippedSome: 3 } as const;

/** The command line itself is wrong. */
export class UsageError extends Error {}

export interface Flag {
  /** The name of its value, if it takes one. */
  value?: string;
  multiple?: boolean;
  help: string;
}

export interface Invocation {
  operands: string[];
  // biome-ignore lint/suspicious/noExplicitAny: each is a boolean, a string or strings, as its Flag says
  flags: Record<string, any>;
  terminal: Terminal;
  signal: AbortSignal;
}

export interface Command {
  name: string;
  /** As in a synopsis: `PATH [FILE...]`. */
  operands: string;
  summary: string;
  details: string;
  flags: Record<string, Flag>;
  /** Gives the exit status, unless that is 0. */
  run(invocation: Invocation): Promise<number | undefined>;
}

export const COMMON_FLAGS: Record<string, Flag> = { quiet: { help: 'print only warnings and errors' } };

export const FORCE: Flag = { help: 'replace FILE if it exists' };
export const PARTIAL: Flag = { help: 'leave out what a damaged database cannot read' };
export const ENCRYPT: Flag = { help: 'ask for a passphrase, and encrypt the new database with it' };

export function wholeNumber(text: string | undefined, flag: string): number | undefined {
  if (text === undefined || /^\d{1,15}$/.test(text)) return text === undefined ? text : Number(text);
  throw new UsageError(`--${flag} must be a whole number, not '${text}'`);
}
