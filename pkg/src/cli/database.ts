// Opens the database that a command names, and closes it afterwards.

import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { holdsDatabase, SUFFIX } from '../engine/node/folder.js';
import { type Db, deleteDatabase, MongoKeyRequiredError, open } from '../entries/node.js';
import { type Invocation, UsageError } from './command.js';
import type { Terminal } from './terminal.js';

/** Never an argument, which other users could read in the list of processes. */
export const PASSPHRASE_VARIABLE = 'SATCHEL_PASSPHRASE';

const MAX_NAME = 63;

export interface Opened {
  db: Db;
  isEncrypted: boolean;
}

const nameOf = (path: string) =>
  basename(resolve(path), SUFFIX)
    .replace(/[^\w-]/g, '_')
    .slice(0, MAX_NAME) || 'db';

function requirePlace(path: string, mayCreate: boolean): void {
  if (holdsDatabase(path + SUFFIX)) throw new Error(`there is no database at '${path}'; is it '${path}${SUFFIX}'?`);
  if (!mayCreate) throw new Error(`there is no database at '${path}'`);
  if (existsSync(path) && !(statSync(path).isDirectory() && readdirSync(path).length === 0)) {
    throw new Error(`'${path}' is not a database, and a new one needs a folder of its own`);
  }
}

async function ask(terminal: Terminal, question: string, why: string): Promise<string> {
  if (terminal.canAsk) return terminal.askSecret(question);
  throw new Error(`${why}, and there is no terminal to ask on; set ${PASSPHRASE_VARIABLE}`);
}

async function newPassphrase(terminal: Terminal): Promise<string> {
  const passphrase = await ask(terminal, 'New passphrase: ', '--encrypt needs a passphrase');
  if (passphrase !== (await terminal.askSecret('Once more: '))) throw new Error('the two passphrases differ');
  return passphrase;
}

async function connect(path: string, passphrase: string | undefined, terminal: Terminal): Promise<Opened> {
  const db = open(nameOf(path), { path, ...(passphrase !== undefined && { passphrase }) });
  try {
    return { db: await db.ready(), isEncrypted: passphrase !== undefined };
  } catch (error) {
    await db.close();
    if (passphrase !== undefined || !(error instanceof MongoKeyRequiredError)) throw error;
    return connect(path, await ask(terminal, 'Passphrase: ', `'${path}' is encrypted`), terminal);
  }
}

/** The database is the first operand. One that is made for `work` is removed again if that leaves it empty. */
export async function withDatabase<T>(
  { operands: [path], flags, terminal }: Invocation,
  access: 'existing' | 'create',
  work: (opened: Opened) => Promise<T>,
): Promise<T> {
  const isNew = !holdsDatabase(path);
  if (isNew) requirePlace(path, access === 'create');
  else if (flags.encrypt) throw new UsageError(`--encrypt is for a new database, and '${path}' exists`);
  const given = process.env[PASSPHRASE_VARIABLE];
  // Most likely a script's own variable was unset, and a new database would be left open to anyone.
  if (given === '') throw new Error(`${PASSPHRASE_VARIABLE} is empty; give it the passphrase, or unset it`);
  const opened = await connect(path, given ?? (flags.encrypt ? await newPassphrase(terminal) : undefined), terminal);
  const { db } = opened;
  db.on('error', (error) => terminal.warn(error.message));
  if (isNew) terminal.tell(`There is no database at '${path}', so this starts a new one.`);
  let hasFailed = true;
  try {
    const outcome = await work(opened);
    hasFailed = false;
    return outcome;
  } finally {
    terminal.clearProgress();
    const stats = isNew ? await db.stats().catch(() => undefined) : undefined;
    const isUnused = hasFailed ? stats?.objects === 0 : stats?.collections === 0 && !flags.encrypt;
    await db.close();
    if (isUnused) await deleteDatabase(db.databaseName, { path, force: true });
  }
}
