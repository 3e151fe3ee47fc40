// `files put`, `files get` and `files list`, for GridFS.

import { basename, join } from 'node:path';
import { type Db, GridFSBucket } from '../entries/node.js';
import { counted } from '../io/errors.js';
import { Input } from '../io/input.js';
import { toStream } from '../io/streams.js';
import { type Command, ENCRYPT, Exit, type Flag, FORCE, type Invocation, UsageError } from './command.js';
import { withDatabase } from './database.js';
import { closeInput, inputFrom, isFolder, isStandard, Output, print } from './streams.js';
import { oneLine } from './terminal.js';

const BUCKET: Flag = { value: 'NAME', help: "the bucket; 'fs' unless given" };

const bucketOf = (db: Db, { flags }: Invocation) => new GridFSBucket(db, { bucketName: flags.bucket });

/** A stored name may hold anything, so only its last part ever names a file here. */
function localName(stored: string): string {
  const name = stored.split(/[/\\]/).pop() as string;
  if (/^\.*$|[\p{Cc}:]/u.test(name)) throw new UsageError(`'${stored}' cannot name a file here; give FILE a name`);
  return name;
}

export const putCommand: Command = {
  name: 'files put',
  operands: 'PATH FILE...',
  summary: 'store files in GridFS',
  details: `Stores each FILE under the last part of its path, and prints its id. '-' is standard
input, and needs --name. A name that is already stored gets a new revision.`,
  flags: {
    name: { value: 'NAME', help: 'the name to store one FILE under' },
    type: { value: 'TYPE', help: 'the content type, such as image/png' },
    bucket: BUCKET,
    encrypt: ENCRYPT,
  },
  async run(invocation) {
    const { operands, flags, terminal, signal } = invocation;
    const paths = operands.slice(1);
    if (flags.name !== undefined && paths.length > 1) throw new UsageError('--name is for one file');
    if (flags.name === undefined && paths.some(isStandard)) throw new UsageError('standard input needs --name');
    const inputs = paths.map((path) => ({ name: flags.name ?? basename(path), source: inputFrom(path) }));
    await withDatabase(invocation, 'create', async ({ db }) => {
      for (const { name, source } of inputs) {
        const input = new Input(source, signal);
        const id = await bucketOf(db, invocation).upload(name, toStream(input.chunks()), {
          contentType: flags.type,
          signal,
          onProgress: ({ loaded }) => terminal.progress(name, { loaded, total: input.total }),
        });
        terminal.tell(`Stored ${name}, ${counted(input.loaded, 'byte')}.`);
        await print(`${id}\n`);
      }
    }).finally(() => {
      for (const { source } of inputs) closeInput(source);
    });
    return Exit.Done;
  },
};

export const getCommand: Command = {
  name: 'files get',
  operands: 'PATH NAME [FILE]',
  summary: 'write out a stored file',
  details: `Writes the file called NAME to FILE, or to standard output. If FILE is a folder, the
last part of NAME names the file in it.`,
  flags: {
    revision: { value: 'N', help: '0 for the first file of that name; --revision=-2 for the last but one' },
    bucket: BUCKET,
    force: FORCE,
  },
  async run(invocation) {
    const { operands, flags, terminal, signal } = invocation;
    const [, name, file] = operands;
    if (!/^-?\d{1,9}$/.test(flags.revision ?? '0')) throw new UsageError('--revision must be an integer');
    const output = new Output(isFolder(file) ? join(file, localName(name)) : file, false, invocation);
    await withDatabase(invocation, 'existing', ({ db, isEncrypted }) => {
      const content = bucketOf(db, invocation).openDownloadStreamByName(name, {
        revision: Number(flags.revision ?? -1),
        signal,
        onProgress: (progress) => terminal.progress(name, progress),
      });
      return output.write(content, isEncrypted);
    });
    return Exit.Done;
  },
};

export const listCommand: Command = {
  name: 'files list',
  operands: 'PATH [PREFIX]',
  summary: 'list the stored files',
  details: `Prints the id, size, date and name of each file, with tabs between them. With PREFIX,
only the files whose names start with it.`,
  flags: { bucket: BUCKET },
  async run(invocation) {
    const [, prefix] = invocation.operands;
    await withDatabase(invocation, 'existing', async ({ db }) => {
      const filter =
        prefix === undefined ? {} : { filename: { $regex: `^${prefix.replace(/[!-/:-@[-^{-~]/g, '\\$&')}` } };
      const options = { sort: { filename: 1, uploadDate: 1 }, signal: invocation.signal } as const;
      for await (const { _id, length, uploadDate, filename } of bucketOf(db, invocation).find(filter, options)) {
        const cells = [_id, length, uploadDate?.toJSON?.(), filename];
        await print(`${cells.map((cell) => oneLine(String(cell ?? ''))).join('\t')}\n`);
      }
    });
    return Exit.Done;
  },
};
