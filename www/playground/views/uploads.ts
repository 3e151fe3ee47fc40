// Uploads in progress. They go on while another view is open.

import { GridFSBucket } from 'satcheldb';
import { database, refreshNames } from '../state/databases';
import { messageOf, report } from '../state/notices';
import { currentDatabase } from '../state/session';
import { Store } from '../state/store';

export interface Upload {
  id: number;
  file: File;
  loaded: number;
  controller: AbortController;
}

export const uploads = new Store<Upload[]>([]);
let nextId = 0;
/** One at a time, so that many large files do not fill the memory. */
let queue = Promise.resolve();

export const USUAL_BUCKET = 'fs';
/** The bucket that is shown, by database. */
export const bucketNames = new Store<ReadonlyMap<string, string>>(new Map());

export const bucketOf = (db: string): GridFSBucket =>
  new GridFSBucket(database(db), { bucketName: bucketNames.get().get(db) ?? USUAL_BUCKET });

async function send(bucket: GridFSBucket, { id, file, controller: { signal } }: Upload): Promise<void> {
  const onProgress = ({ loaded }: { loaded: number }) =>
    uploads.set(uploads.get().map((other) => (other.id === id ? { ...other, loaded } : other)));
  try {
    await bucket.upload(file.name, file, { signal, onProgress });
    await refreshNames();
  } catch (error) {
    if (!signal.aborted) report(`${file.name} was not stored: ${messageOf(error)}`);
  }
  uploads.set(uploads.get().filter((other) => other.id !== id));
}

export function upload(files: File[]): void {
  const bucket = bucketOf(currentDatabase.get());
  for (const file of files) {
    const added = { id: nextId++, file, loaded: 0, controller: new AbortController() };
    uploads.set([...uploads.get(), added]);
    queue = queue.then(() => send(bucket, added));
  }
}
