import { requireArray } from '../../arguments.js';
import { MongoInvalidArgumentError } from '../../errors.js';
import { quoted } from '../errors.js';
import type { Selection } from '../types.js';

/** A restore fills collections with such names, and gives them their real ones when all are whole. */
export const STAGING_PREFIX = 'tmp.restore.';

/** Whether a collection holds an app's data, rather than the database's own. */
export const isOrdinary = (name: string): boolean => !name.startsWith('system.') && !name.startsWith(STAGING_PREFIX);

/** The chosen ones among `all`. A name that matches none is a mistake, and would leave a backup short. */
export function select<T extends { name: string }>(all: T[], { collections, exclude }: Selection, where: string): T[] {
  for (const [option, names] of Object.entries({ collections, exclude })) {
    if (names === undefined) continue;
    requireArray(names, option);
    const unknown = names.find((name) => !all.some((collection) => collection.name === name));
    if (unknown !== undefined)
      throw new MongoInvalidArgumentError(`${where} has no collection ${quoted(String(unknown))}`);
  }
  return all.filter(({ name }) => (collections?.includes(name) ?? true) && !exclude?.includes(name));
}
