// The files that commands read and write. `-`, or no name at all, is standard input or output.

import { randomUUID } from 'node:crypto';
import { accessSync, constants, createReadStream, lstatSync, realpathSync, statSync } from 'node:fs';
import { link, open, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { ByteStream, FileLike } from '../io/types.js';
import { type Invocation, UsageError } from './command.js';
import { printable } from './terminal.js';

export const isStandard = (path: string | undefined): path is '-' | '/dev/stdout' | undefined =>
  path === undefined || path === '-' || path === '/dev/stdout';

const stat = (path: string) => statSync(path, { throwIfNoEntry: false });

export const isFolder = (path: string | undefined): path is string =>
  !isStandard(path) && stat(path)?.isDirectory() === true;

export function fileAt(path: string): FileLike {
  return { name: basename(path), size: statSync(path).size, stream: () => createReadStream(path) };
}

/** Checks an input before a database is made for it. */
export function inputFrom(path: string | undefined): FileLike | ByteStream {
  if (isStandard(path)) {
    if (path === undefined && process.stdin.isTTY) throw new UsageError('name a file to read, or pipe one in');
    return process.stdin;
  }
  const found = stat(path);
  if (!found) throw new Error(`there is no file '${path}'`);
  if (found.isDirectory()) throw new Error(`'${path}' is a folder, not a file`);
  accessSync(path, constants.R_OK);
  // A pipe can be read only once.
  return found.isFile() ? fileAt(path) : createReadStream(path);
}

/** A stream that is still open, as after a failure, would keep the process alive. */
export function closeInput(input: FileLike | ByteStream): void {
  if ('destroy' in input) (input as NodeJS.ReadStream).destroy();
}

type Content = AsyncIterable<Uint8Array>;

/** Where a command writes. It is checked when made, before any work is done. */
export class Output {
  constructor(
    private readonly path: string | undefined,
    private readonly isText: boolean,
    private readonly invocation: Invocation,
  ) {
    if (isStandard(path)) {
      if (!isText && process.stdout.isTTY) throw new UsageError('this is not for a terminal; name a file, or redirect');
      return;
    }
    if (isFolder(path)) throw new Error(`'${path}' is a folder, not a file`);
    if (!isFolder(dirname(path))) throw new Error(`there is no folder '${dirname(path)}'`);
    if (!this.isDevice(path)) this.requireFree(path);
  }

  /** Such as /dev/null or a named pipe, which must be written to, not replaced. */
  private isDevice(path: string): boolean {
    return stat(path)?.isFile() === false;
  }

  private requireFree(path: string): void {
    if (this.invocation.flags.force || !lstatSync(path, { throwIfNoEntry: false })) return;
    throw new Error(`'${path}' exists; use --force to replace it`);
  }

  /** What comes out of an encrypted database goes to a file that only its owner can read. */
  async write(stream: ReadableStream<Uint8Array>, isPrivate: boolean): Promise<void> {
    const { path } = this;
    const content = stream as unknown as Content;
    if (isStandard(path)) return this.print(content);
    if (!this.isDevice(path)) return this.save(stat(path) ? realpathSync(path) : path, content, isPrivate);
    const device = await open(path, 'w');
    try {
      for await (const chunk of content) await device.appendFile(chunk);
    } finally {
      await device.close();
    }
  }

  private async print(content: Content): Promise<void> {
    const decoder = this.isText && process.stdout.isTTY ? new TextDecoder() : undefined;
    for await (const chunk of content) {
      if (decoder) this.invocation.terminal.clearProgress();
      await print(decoder ? printable(decoder.decode(chunk, { stream: true })) : chunk);
    }
  }

  /** The file gets its name only when it is whole and on disk. */
  private async save(path: string, content: Content, isPrivate: boolean): Promise<void> {
    const partial = join(dirname(path), `.satcheldb-${randomUUID()}.part`);
    const file = await open(partial, 'wx', (stat(path)?.mode ?? 0o666) & (isPrivate ? 0o600 : 0o777)).catch((error) => {
      throw new Error(`cannot write '${path}' (${error.code})`);
    });
    try {
      for await (const chunk of content) await file.appendFile(chunk);
      await file.sync();
      await file.close();
      // Unlike a rename, a link fails if the name has been taken meanwhile. Some file systems have no links.
      await link(partial, path).catch(() => {
        this.requireFree(path);
        return rename(partial, path);
      });
    } finally {
      await file.close();
      await rm(partial, { force: true });
    }
  }
}

export const print = (data: string | Uint8Array): Promise<void> =>
  new Promise((resolve, reject) => process.stdout.write(data, (error) => (error ? reject(error) : resolve())));
