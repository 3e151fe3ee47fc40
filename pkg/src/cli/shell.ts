// `satcheldb shell PATH`: the shell at a prompt, or on a script.

import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { constants, homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { addAbortSignal } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
/// <reference types="node" />
import { SUFFIX } from '../engine/node/folder.js';
import { type Db, listDatabases, open } from '../entries/node.js';
import { describe } from '../shell/error.js';
import { Interrupted, isUnfinished, Shell, type ShellError } from '../shell/index.js';
import { type Command, ENCRYPT, Exit, type Invocation } from './command.js';
import { type Opened, withDatabase } from './database.js';
import { printable } from './terminal.js';

export const shellCommand: Command = {
  name: 'shell',
  operands: 'PATH',
  summary: "run MongoDB's shell on the database",
  details: `Gives a prompt, or runs standard input as if it were typed there: an error ends only its own statement,
and makes the exit status 1. 'use NAME' opens NAME.satchel beside PATH.`,
  flags: { eval: { value: 'CODE', help: 'run this instead of standard input' }, encrypt: ENCRYPT },
  run: (invocation) => withDatabase(invocation, 'create', (opened) => runShell(opened, invocation)),
};

const HISTORY_LINES = 1000;
const TIMER_POLL_MS = 50;

/** The codes with which values are coloured. Stored text may send a terminal nothing else. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they begin with Escape
const COLOUR = /(\x1b\[(?:1|22|3[1-69]|90)m)/;

function write(stream: NodeJS.WriteStream, text: string): void {
  const safe = () => text.split(COLOUR).map((part, index) => (index % 2 ? part : printable(part)));
  stream.write(`${stream.isTTY ? safe().join('') : text}\n`);
}

const report = (error: ShellError) =>
  write(process.stderr, error.cause instanceof Interrupted ? error.message : `${error.message}\n${error.excerpt}`);

async function runShell({ db, isEncrypted }: Opened, { operands: [path], flags, signal }: Invocation): Promise<number> {
  const code: string | undefined = flags.eval;
  const folder = dirname(resolve(path));
  const others: Db[] = [];
  const leaving = new AbortController();
  const leave = (status = 0) => {
    leaving.abort(status);
    shell.interrupt();
  };
  const shell: Shell = new Shell({
    database: db.databaseName,
    open(name) {
      if (name === db.databaseName) return db;
      // What was copied there would lie unprotected.
      if (isEncrypted) throw new Error(`'${path}' is encrypted, so this shell opens no other database`);
      others.push(open(name, { path: join(folder, name + SUFFIX) }));
      return others[others.length - 1];
    },
    databaseNames: async () =>
      isEncrypted ? [] : (await listDatabases({ path: folder })).databases.map(({ name }) => name),
    print: (text) => write(process.stdout, text),
    colors: process.stdout.isTTY && process.stdout.hasColors(),
    globals: {
      exit: leave,
      cls: () => console.clear(),
      async load(file: string) {
        await shell.evaluate(readFileSync(file, 'utf8'));
        return true;
      },
    },
  });
  const run = (source: string) => shell.run(source, (error) => leaving.signal.aborted || report(error));

  signal.addEventListener('abort', () => leave(signal.reason.status));
  // The reader has seen enough, as `head` does.
  process.stdout.once('error', () => leave(128 + constants.signals.SIGPIPE));
  // Node would end the process over a promise that typed code has left alone.
  let hasRejected = false;
  process.on('unhandledRejection', (cause) => {
    if (cause instanceof Interrupted) return;
    hasRejected = true;
    write(process.stderr, `In a promise: ${describe(cause)}`);
  });

  try {
    if (code === undefined && process.stdin.isTTY) {
      // What is typed into an encrypted database stays out of a plain file.
      await prompt(shell, run, leaving.signal, isEncrypted ? undefined : join(homedir(), '.satcheldb_history'));
      return leaving.signal.aborted ? leaving.signal.reason : Exit.Done;
    }
    const source = code ?? (await readText(addAbortSignal(signal, process.stdin)));

    const succeeded = await run(source);
    do await sleep(shell.hasTimers ? TIMER_POLL_MS : 0);
    while (shell.hasTimers);

    return leaving.signal.aborted ? leaving.signal.reason : succeeded && !hasRejected ? Exit.Done : Exit.Failed;
  } finally {
    shell.interrupt();
    await Promise.all(others.map((other) => other.close()));
  }
}

/** Earlier lines, newest first. A home folder that cannot be written only costs the history. */
function history(file: string | undefined): { lines: string[]; add(line: string): void } {
  try {
    if (!file) return { lines: [], add() {} };
    const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean).slice(-HISTORY_LINES) : [];
    writeFileSync(file, lines.map((line) => `${line}\n`).join(''), { mode: 0o600 });
    return { lines: lines.reverse(), add: (line) => appendFileSync(file, `${line}\n`) };
  } catch {
    return history(undefined);
  }
}

async function prompt(shell: Shell, run: (source: string) => Promise<unknown>, left: AbortSignal, file?: string) {
  /** The lines of an input that is not finished. */
  let begun = '';
  let isBusy = false;
  const past = history(file);
  const lines = createInterface({
    input: process.stdin,
    output: process.stdout,
    history: past.lines,
    historySize: HISTORY_LINES,
    signal: left,
    async completer(line: string, answer: (error: null, result: [string[], string]) => void) {
      const { from, options } = await shell.complete(begun + line);
      const typed = (begun + line).slice(from);
      // Readline can only add to what is there.
      const texts = options.map(({ label, text = label }) => text).filter((text) => text.startsWith(typed));
      answer(null, [texts.map(printable), typed]);
    },
  });
  let isOpen = true;
  lines.once('close', () => {
    isOpen = false;
  });
  const ask = () => {
    lines.setPrompt(begun ? '... ' : `${shell.database}> `);
    if (isOpen) lines.prompt();
  };
  lines.on('SIGINT', () => {
    const wasActive = isBusy || shell.hasTimers;
    shell.interrupt();
    if (isBusy) return;
    const hint = wasActive || begun || lines.line ? '' : '(To leave, type exit or press Ctrl+D)\n';
    lines.write(null, { ctrl: true, name: 'e' });
    lines.write(null, { ctrl: true, name: 'u' });
    process.stdout.write(`\n${hint}`);
    begun = '';
    ask();
  });

  write(process.stdout, 'satcheldb shell. Type help for the commands; Tab completes, and Ctrl+C interrupts.');
  ask();
  for await (const line of lines) {
    if (left.aborted) break;
    if (line.trim()) past.add(line);
    begun += `${line}\n`;
    if (!isUnfinished(begun)) {
      isBusy = true;
      await run(begun);
      isBusy = false;
      begun = '';
    }
    ask();
  }
}
