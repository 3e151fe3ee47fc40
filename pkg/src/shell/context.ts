import type { ClientSession, Db } from '../index.js';
import type { Variables } from './variables.js';

/** What the objects of typed code, such as `db` and cursors, need from their shell. */
export interface Context {
  variables: Variables;
  /** Aborts at the next interruption. */
  signal(): AbortSignal;
  /** The one handle on a database. */
  open(name: string): Db;
  databaseNames(): Promise<string[]>;
  /** The value of some text, such as a function that came as a string. */
  evaluate(source: string): Promise<unknown>;
}

/** One database, as one session sees it. */
export interface Target {
  context: Context;
  name: string;
  session?: ClientSession;
}

/** The options of every call. As in mongosh, a 64-bit number is read as a Long, so that saving it keeps its type. */
export const callOptions = ({ context, session }: Target) => ({
  promoteLongs: false,
  signal: context.signal(),
  session,
});
