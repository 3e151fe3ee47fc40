// A database's folder: the LevelDB in it, and the lock that lets one engine at a time use it.
//
// LevelDB locks its own folder, but when a second thread of the same process is refused, it closes the lock file and
// the first thread's lock goes with it (a POSIX rule). So threads contend for an empty LevelDB beside the real one.

import type { ClassicLevel } from 'classic-level';
import { STORAGE_CODES, type StorageCodeName } from '../../faults.js';
import { builtin, requirePackage } from './modules.js';

export type Level = ClassicLevel<Uint8Array, Uint8Array>;

/** LevelDB starts a new log file once its latest writes take this much memory. */
export const WRITE_BUFFER_BYTES = 4 * 1024 * 1024;

export const SUFFIX = '.satchel';
const RECORDS = 'records';
const LOCK = 'lock';
const DELETED = 'deleted';

/** An error with one of the engine's codes. */
export function fault(thrown: unknown, action: 'open' | 'read' | 'write' | 'delete', path: string): Error {
  const { code, message } = ((thrown as Error).cause ?? thrown) as Error & { code?: string };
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
  return Object.assign(new Error(text), { code: STORAGE_CODES[codeName], codeName });
}

async function openLevel(path: string, part: string): Promise<Level> {
  const { ClassicLevel } = requirePackage<typeof import('classic-level')>('classic-level');
  const level: Level = new ClassicLevel(builtin('node:path').join(path, part), {
    keyEncoding: 'view',
    valueEncoding: 'view',
    // The engine has compressed its pages, and keeps its own cache.
    compression: false,
    cacheSize: 0,
    writeBufferSize: WRITE_BUFFER_BYTES,
    // Open tables are mapped into memory.
    maxOpenFiles: 64,
  });
  await level.open();
  return level;
}

export class Folder {
  private constructor(
    private readonly lock: Level,
    readonly records: Level,
  ) {}

  /** Makes the folder if it is missing. */
  static async open(given: string): Promise<Folder> {
    const { mkdir, realpath } = builtin('node:fs/promises');
    await mkdir(given, { recursive: true });
    // Threads are told apart by the lock's path, so it must have one spelling.
    const path = await realpath(given);
    const lock = await openLevel(path, LOCK);
    try {
      // Without this, LevelDB would take a folder that has lost the file for a new one, and delete its tables.
      const names = await builtin('node:fs/promises')
        .readdir(builtin('node:path').join(path, RECORDS))
        .catch((): string[] => []);
      if (!names.includes('CURRENT') && names.some((name) => /\.(ldb|log)$/.test(name))) {
        throw Object.assign(new Error(`${RECORDS}/CURRENT is missing`), { code: 'LEVEL_CORRUPTION' });
      }
      return new Folder(lock, await openLevel(path, RECORDS));
    } catch (error) {
      await lock.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    await this.records.close();
    await this.lock.close();
  }
}

export const holdsDatabase = (path: string): boolean =>
  [RECORDS, DELETED].some((part) => builtin('node:fs').existsSync(builtin('node:path').join(path, part))) &&
  builtin('node:fs').existsSync(builtin('node:path').join(path, LOCK, 'LOCK'));

export const pathOf = (name: string, given: string | undefined): string =>
  builtin('node:path').resolve(given ?? name + SUFFIX);

/** Removes only what is ours, whatever else the folder holds. */
export async function removeFolder(given: string): Promise<void> {
  if (!holdsDatabase(given)) return;
  const { realpath, rename, rm, rmdir } = builtin('node:fs/promises');
  const path = await realpath(given);
  const inside = (part: string) => builtin('node:path').join(path, part);
  const remove = (part: string) => rm(inside(part), { recursive: true, force: true });
  try {
    const lock = await openLevel(path, LOCK);
    try {
      await remove(DELETED);
      if (builtin('node:fs').existsSync(inside(RECORDS))) {
        // Another process may hold this lock alone. A damaged database can still be deleted.
        await openLevel(path, RECORDS).then(
          (records) => records.close(),
          (error) => (error.cause?.code === 'LEVEL_LOCKED' ? Promise.reject(error) : undefined),
        );
        // In one step, so that a crash leaves all of the database or none.
        await rename(inside(RECORDS), inside(DELETED));
      }
      await remove(DELETED);
    } finally {
      await lock.close();
    }
    await remove(LOCK);
  } catch (error) {
    throw fault(error, 'delete', given);
  }
  await rmdir(path).catch(() => {});
}

/** The names of the databases that lie in a folder as `<name>.satchel`. */
export async function namesIn(folder = '.'): Promise<string[]> {
  const names = builtin('node:fs').existsSync(folder) ? await builtin('node:fs/promises').readdir(folder) : [];
  return names
    .filter((name) => name.endsWith(SUFFIX) && holdsDatabase(builtin('node:path').join(folder, name)))
    .map((name) => name.slice(0, -SUFFIX.length))
    .sort();
}
