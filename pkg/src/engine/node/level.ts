// LevelDB itself: opening it, its lock, and its errors.

import type { ClassicLevel, OpenOptions } from 'classic-level';
import { STORAGE_CODES, type StorageCodeName } from '../../faults.js';
import { requirePackage } from './modules.js';

export type Level = ClassicLevel<Uint8Array, Uint8Array>;

/** LevelDB starts a new log file once its latest writes take this much memory. */
export const WRITE_BUFFER_BYTES = 4 * 1024 * 1024;

/** An error with one of the engine's codes. */
export const storageFault = (codeName: StorageCodeName, text: string): Error =>
  Object.assign(new Error(text), { code: STORAGE_CODES[codeName], codeName });

/** The engine's error for something that LevelDB or the file system has thrown. */
export function fault(thrown: unknown, action: 'open' | 'read' | 'write' | 'delete', path: string): Error {
  const [code, { message }] = [codeOf(thrown), ((thrown as Error).cause ?? thrown) as Error];
  const failed = `could not ${action} '${path}' (${message})`;
  const [codeName, text]: [StorageCodeName, string] =
    code === 'LEVEL_LOCKED'
      ? ['DatabaseLocked', `'${path}' is locked: it is open in another process or thread, or under another name`]
      : code === 'LEVEL_CORRUPTION'
        ? ['DataCorruption', failed]
        : /no space left|quota exceeded|not enough space/i.test(message)
          ? ['QuotaExceeded', `${failed}; free disk space`]
          : // This has the engine connect again, and look whether the write was stored.
            [action === 'write' ? 'StorageDisconnected' : 'StorageFailure', failed];
  return storageFault(codeName, text);
}

/** The code that classic-level gives a failure. */
export function codeOf(thrown: unknown): string | undefined {
  return (((thrown as Error).cause ?? thrown) as { code?: string }).code;
}

export async function openLevel(path: string, options?: OpenOptions): Promise<Level> {
  const { ClassicLevel } = requirePackage<typeof import('classic-level')>('classic-level');
  const level: Level = new ClassicLevel(path, {
    keyEncoding: 'view',
    valueEncoding: 'view',
    // The engine has compressed its pages, and keeps its own cache.
    compression: false,
    cacheSize: 0,
    writeBufferSize: WRITE_BUFFER_BYTES,
    // Open tables are mapped into memory.
    maxOpenFiles: 64,
    ...options,
  });
  await level.open();
  return level;
}

/** Fails if the LevelDB at `path` is open anywhere. It reads and changes none of its data. */
export async function requireUnlocked(path: string): Promise<void> {
  // LevelDB takes its lock first, and then fails on one of these two.
  await openLevel(path, { createIfMissing: false, errorIfExists: true }).catch((error) => {
    if (codeOf(error) === 'LEVEL_LOCKED') throw error;
  });
}
