// `dump` and `restore`.

import { readdirSync, statSync } from 'node:fs';
import { join, resolve, sep } from 'node:path';
import { counted } from '../io/errors.js';
import { dumpStream, type FileLike, type Progress, restore } from '../io/index.js';
import { type Command, ENCRYPT, Exit, type Flag, FORCE, type Invocation, PARTIAL } from './command.js';
import { withDatabase } from './database.js';
import { closeInput, fileAt, inputFrom, isFolder, Output } from './streams.js';

const SELECTION: Record<string, Flag> = {
  collection: { value: 'NAME', multiple: true, help: 'only this collection; may be repeated' },
  exclude: { value: 'NAME', multiple: true, help: 'not this collection; may be repeated' },
};

const sharedOptions = ({ flags, signal }: Invocation) => ({
  collections: flags.collection,
  exclude: flags.exclude,
  signal,
});

/** The files of a dump's folder, which has a folder for each database, or of one of those. */
function filesIn(folder: string): FileLike[] {
  const entries = (path: string) => readdirSync(path).map((name) => join(path, name));
  return entries(resolve(folder))
    .flatMap((path) => (isFolder(path) ? entries(path) : path))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .map((path) => ({ ...fileAt(path), webkitRelativePath: path.split(sep).slice(-2).join('/') }));
}

export const dumpCommand: Command = {
  name: 'dump',
  operands: 'PATH [FILE]',
  summary: 'write the database as a mongodump archive',
  details: `Writes every collection, with its options and indexes, to FILE or to standard output.
'satcheldb restore' and 'mongorestore --archive' read it.`,
  flags: {
    gzip: { help: "compress, as is done anyway if FILE's name ends in .gz" },
    ...SELECTION,
    as: { value: 'NAME', help: "the database's name in the archive" },
    'allow-partial-results': PARTIAL,
    force: FORCE,
  },
  async run(invocation) {
    const { operands, flags, terminal } = invocation;
    const [, file] = operands;
    const output = new Output(file, false, invocation);
    await withDatabase(invocation, 'existing', async ({ db, isEncrypted }) => {
      let written = 0;
      const onProgress = (progress: Progress) => {
        written = progress.documents;
        terminal.progress(counted(written, 'document'), progress);
      };
      const gzip = flags.gzip ?? /\.gz$/i.test(file ?? '');
      const options = { gzip, as: flags.as, allowPartialResults: flags['allow-partial-results'], onProgress };
      await output.write(dumpStream(db, { ...sharedOptions(invocation), ...options }), isEncrypted);
      terminal.tell(`Dumped ${counted(written, 'document')}${isEncrypted ? ', not encrypted' : ''}.`);
    });
    return Exit.Done;
  },
};

export const restoreCommand: Command = {
  name: 'restore',
  operands: 'PATH [DUMP]',
  summary: 'bring in a mongodump archive or folder',
  details: `Brings in the collections of DUMP, an archive or a folder of mongodump's, or of an archive
on standard input. It makes the database if there is none, and restores all or nothing.`,
  flags: {
    drop: { help: 'replace collections that already hold documents' },
    ...SELECTION,
    from: { value: 'NAME', help: 'the database to take, if the dump holds several' },
    'any-version': { help: 'even if the dump is of another schema version' },
    encrypt: ENCRYPT,
  },
  async run(invocation) {
    const { operands, flags, terminal } = invocation;
    const [, dump] = operands;
    const source = isFolder(dump) ? filesIn(dump) : inputFrom(dump);
    const { documents, collections, warnings } = await withDatabase(invocation, 'create', ({ db }) =>
      restore(db, source, {
        ...sharedOptions(invocation),
        drop: flags.drop,
        from: flags.from,
        anyVersion: flags['any-version'],
        onProgress: (progress) => terminal.progress(counted(progress.documents, 'document'), progress),
      }),
    ).finally(() => Array.isArray(source) || closeInput(source));
    for (const warning of warnings) terminal.warn(warning);
    terminal.tell(`Restored ${counted(documents, 'document')} in ${counted(collections.length, 'collection')}.`);
    return Exit.Done;
  },
};
