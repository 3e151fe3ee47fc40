#!/usr/bin/env node
// `npx satcheldb`: finds the command, checks its arguments, and turns its outcome into an exit status.

/// <reference types="node" />

import { createRequire } from 'node:module';
import { constants } from 'node:os';
import { parseArgs } from 'node:util';
import { COMMON_FLAGS, type Command, Exit, type Invocation, UsageError } from './command.js';
import { exportCommand, importCommand } from './documents.js';
import { dumpCommand, restoreCommand } from './dumps.js';
import { getCommand, listCommand, putCommand } from './files.js';
import { helpFor, overview } from './help.js';
import { shellCommand } from './shell.js';
import { Terminal } from './terminal.js';

const COMMANDS: Command[] = [
  importCommand,
  exportCommand,
  dumpCommand,
  restoreCommand,
  putCommand,
  getCommand,
  listCommand,
  shellCommand,
];

function parse(command: Command, args: string[]): Pick<Invocation, 'operands' | 'flags'> {
  const options = Object.entries({ ...command.flags, ...COMMON_FLAGS }).map(([name, { value, multiple = false }]) => [
    name,
    { type: value ? 'string' : 'boolean', multiple },
  ]);
  try {
    const { positionals, values } = parseArgs({ args, options: Object.fromEntries(options), allowPositionals: true });
    return { operands: positionals, flags: values as Invocation['flags'] };
  } catch (error) {
    throw new UsageError((error as Error).message.replace(/\. To specify a positional.*/s, ''));
  }
}

function checkOperands({ operands: usage }: Command, given: string[]): void {
  const names = usage.split(' ');
  const missing = names[given.length];
  if (missing && !missing.startsWith('[')) throw new UsageError(`${missing.replace('...', '')} is missing`);
  if (given.length > names.length && !usage.includes('...')) {
    throw new UsageError(`there is one argument too many: '${given[names.length]}'`);
  }
  if (given.includes('')) throw new UsageError('an argument is empty');
}

/** The first such signal stops the work in good order, and a second one ends the process. */
function abortOnSignals(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.once(name, () => {
      controller.abort(Object.assign(new Error('interrupted'), { status: 128 + constants.signals[name] }));
    });
  }
  return controller.signal;
}

async function main(args: string[], terminal: Terminal): Promise<number> {
  const wantsHelp = args[0] === 'help' || args.some((arg) => arg === '--help' || arg === '-h');
  const words = args[0] === 'help' ? args.slice(1) : args;
  const command = COMMANDS.find(({ name }) => name.split(' ').every((word, i) => word === words[i]));
  if (wantsHelp) {
    console.log(command ? helpFor(command) : overview(COMMANDS));
    return Exit.Done;
  }
  if (args.length === 0) {
    console.error(overview(COMMANDS));
    return Exit.Usage;
  }
  if (args[0] === '--version') {
    console.log(createRequire(import.meta.url)('../../package.json').version);
    return Exit.Done;
  }
  let signal: AbortSignal | undefined;
  try {
    if (args[0] === 'files' && !command) throw new UsageError('files must be followed by put, get or list');
    if (!command) throw new UsageError(`there is no command '${args[0]}'`);
    const { operands, flags } = parse(command, args.slice(command.name.split(' ').length));
    checkOperands(command, operands);
    terminal.isQuiet = flags.quiet === true;
    signal = abortOnSignals();
    return (await command.run({ operands, flags, terminal, signal })) ?? Exit.Done;
  } catch (thrown) {
    const error = signal?.aborted ? signal.reason : thrown;
    // The reader has seen enough, as `head` does.
    if (error?.code === 'EPIPE') return 128 + constants.signals.SIGPIPE;
    terminal.warn(error?.message ?? String(error));
    if (!(error instanceof UsageError)) return error?.status ?? Exit.Failed;
    console.error(`See 'satcheldb ${command ? `${command.name} ` : ''}--help'.`);
    return Exit.Usage;
  }
}

// A write's own callback reports its failure.
process.stdout.on('error', () => {});
process.exitCode = await main(process.argv.slice(2), new Terminal());
