import { COMMON_FLAGS, type Command } from './command.js';
import { PASSPHRASE_VARIABLE } from './database.js';

function table(rows: [string, string][]): string {
  const width = Math.max(...rows.map(([left]) => left.length));
  return rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`).join('\n');
}

export const overview = (commands: Command[]): string => `Usage: satcheldb COMMAND PATH ...

${table(commands.map(({ name, operands, summary }) => [`${name} ${operands}`, summary]))}

PATH is the folder of a database on disk, such as ./shop.satchel.
The passphrase of an encrypted one is asked for, or read from ${PASSPHRASE_VARIABLE}.
'satcheldb COMMAND --help' lists a command's options.`;

export function helpFor({ name, operands, details, flags }: Command): string {
  const rows = Object.entries({ ...flags, ...COMMON_FLAGS }).map(([flag, { value, help }]): [string, string] => [
    value ? `--${flag} ${value}` : `--${flag}`,
    help,
  ]);
  return `Usage: satcheldb ${name} ${operands} [options]\n\n${details}\n\n${table(rows)}`;
}
