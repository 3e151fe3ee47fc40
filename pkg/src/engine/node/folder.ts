// A database's folder: finding it, deleting it, and the lock that lets one engine at a time use it.
//
// LevelDB locks its own folder, but when a second thread of the same process is refused, it closes the lock file and
// the first thread's lock goes with it (a POSIX rule). So threads contend for an empty LevelDB beside the real one.

import { codeOf, fault, type Level, openLevel, requireUnlocked } from './level.js';
import { builtin } from './modules.js';
import { Safeguards } from './safeguards.js';

export const SUFFIX = '.satchel';

export const RECORDS = 'records';
export const LOCK = 'lock';
/** What was salvaged, until it is complete and takes the place of the records. */
export const SALVAGED = 'salvaged';
/** With a number: records that were damaged, as they were found. */
export const DAMAGED = 'damaged-';
const DELETED = 'deleted';

/** Takes the lock on a folder. Threads are told apart by the lock's path, so `path` must be the real one. */
export async function lockFolder(path: string): Promise<Level> {
  const { readdir, rm } = builtin('node:fs/promises');
  const { join } = builtin('node:path');
  const lock = await openLevel(join(path, LOCK)).catch(async (error) => {
    if (codeOf(error) === 'LEVEL_LOCKED') throw error;
    // This LevelDB holds nothing, so if it is damaged it can start again. The file that is locked stays.
    const names = await readdir(join(path, LOCK)).catch(() => Promise.reject(error));
    for (const name of names.filter((name) => /^CURRENT$|^MANIFEST-\d+$|^\d+\.log$/.test(name))) {
      await rm(join(path, LOCK, name), { force: true });
    }
    return openLevel(join(path, LOCK));
  });
  try {
    // Another process may hold the lock on the records alone.
    if (builtin('node:fs').existsSync(join(path, RECORDS))) await requireUnlocked(join(path, RECORDS));
    return lock;
  } catch (error) {
    await lock.close();
    throw error;
  }
}

export function holdsDatabase(path: string): boolean {
  const has = (...parts: string[]): boolean => builtin('node:fs').existsSync(builtin('node:path').join(path, ...parts));
  return [RECORDS, SALVAGED, DELETED].some((part) => has(part)) && ['LOCK', 'CURRENT'].some((name) => has(LOCK, name));
}

export const pathOf = (name: string, given: string | undefined): string =>
  builtin('node:path').resolve(given ?? name + SUFFIX);

/** Removes only what is ours, whatever else the folder holds. */
export async function removeFolder(given: string): Promise<void> {
  if (!holdsDatabase(given)) return;
  const { readdir, realpath, rename, rm, rmdir } = builtin('node:fs/promises');
  const path = await realpath(given);
  const inside = (part: string) => builtin('node:path').join(path, part);
  const remove = (part: string) => rm(inside(part), { recursive: true, force: true });
  try {
    const lock = await lockFolder(path);
    try {
      const names = await readdir(path);
      const isCopy = (name: string): boolean => new RegExp(`^${DAMAGED}\\d+$`).test(name);
      for (const name of [DELETED, SALVAGED, ...names.filter(isCopy)]) await remove(name);
      new Safeguards(inside(LOCK)).remove();
      // In one step, so that a crash leaves all of the database or none.
      if (names.includes(RECORDS)) await rename(inside(RECORDS), inside(DELETED));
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
