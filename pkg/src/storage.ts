// `db.storage`: the browser's StorageManager, with one answer where a host lacks part of it.

import { MongoCompatibilityError } from './errors.js';

export interface OriginStorage {
  /** Rough figures in bytes, for everything that this origin stores. */
  estimate(): Promise<{ usage: number; quota: number }>;
  /** Asks the browser not to evict this origin, and says whether it agreed. Firefox asks the user first. */
  persist(): Promise<boolean>;
  persisted(): Promise<boolean>;
}

const manager = (): Partial<StorageManager> | undefined => globalThis.navigator?.storage;

export const originStorage: OriginStorage = {
  async estimate() {
    const estimate = await manager()?.estimate?.();
    if (estimate) return { usage: estimate.usage ?? 0, quota: estimate.quota ?? 0 };
    throw new MongoCompatibilityError('there is no navigator.storage.estimate here; it needs https or localhost');
  },
  // Only pages may ask.
  persist: async () => (await manager()?.persist?.()) ?? originStorage.persisted(),
  persisted: async () => (await manager()?.persisted?.()) ?? false,
};
