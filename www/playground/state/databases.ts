// The databases of this origin: one handle on each, their names, and what they hold.

import { type CollectionInfo, type Db, deleteDatabase, listDatabases, open } from 'satcheldb';
import { useLiveQuery } from 'satcheldb/react';
import { report } from './notices';
import { forgetAll, Store } from './store';

export const BENCHMARK_DATABASE = 'playground-benchmark';
export const PROFILE = 'system.profile';

export interface CollectionSummary {
  name: string;
  count: number;
  size: number;
  totalIndexSize: number;
  indexSizes: Record<string, number>;
  capped: boolean;
  /** Set for a view, which stores nothing. */
  viewOn?: string;
}

async function summarize(db: Db, { name, options }: CollectionInfo): Promise<CollectionSummary> {
  if (!options?.viewOn) return { ...((await db.command({ collStats: name })) as CollectionSummary), name };
  // A view whose pipeline fails says so when it is opened, and must not hide the rest of its database.
  const count = await db
    .collection(name)
    .countDocuments()
    .catch(() => 0);
  return { name, count, size: 0, totalIndexSize: 0, indexSizes: {}, capped: false, viewOn: options.viewOn };
}

const handles = new Map<string, Db>();
const otherTabs = new BroadcastChannel('satcheldb-playground');

/** Undefined until the first listing. */
export const databaseNames = new Store<string[] | undefined>(undefined);

export function database(name: string): Db {
  let db = handles.get(name);
  if (!db) {
    db = open(name).on('error', report);
    handles.set(name, db);
  }
  return db;
}

export async function storedNames(): Promise<string[]> {
  const { databases } = await listDatabases();
  return databases.map(({ name }) => name).filter((name) => name !== BENCHMARK_DATABASE);
}

/** Call it after anything that may have made a database. */
export async function refreshNames(): Promise<void> {
  const names = (await storedNames()).sort();
  const known = databaseNames.get();
  if (known?.join('/') === names.join('/')) return;
  databaseNames.set(names);
  if (known) otherTabs.postMessage('names');
}

/** A database's collections with their sizes, live. */
export const useCollections = (name: string) =>
  useLiveQuery(
    () =>
      database(name).live(async (db): Promise<CollectionSummary[]> => {
        // With the profiler on, following its collection would record these reads, and so repeat them for ever.
        const infos = await db.listCollections({ name: { $ne: PROFILE } }).toArray();
        return Promise.all(infos.map((info) => summarize(db, info)));
      }),
    [name],
  );

const closeAll = () => Promise.allSettled([...handles.values()].map((db) => db.close()));

function startAfresh(): void {
  location.hash = '';
  location.reload();
}

/** Deletes these databases and the playground's settings, and starts every tab afresh. */
export async function reset(names: string[]): Promise<void> {
  await closeAll();
  for (const name of [...names, BENCHMARK_DATABASE]) await deleteDatabase(name);
  forgetAll();
  otherTabs.postMessage('reset');
  startAfresh();
}

otherTabs.onmessage = ({ data }) => (data === 'reset' ? startAfresh() : refreshNames().catch(report));
