// Handing files to the user.

import type { Document } from 'satcheldb';
import { dump, exportCollection, type Format } from 'satcheldb/io';
import { database } from './databases';
import { report, tell } from './notices';

const DOWNLOAD_PATIENCE_MS = 60_000;

export function save(content: Blob, name: string): void {
  // Without a type of its own, a stored page cannot be opened as a page of this origin.
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_PATIENCE_MS);
}

export function saveCollection(
  db: string,
  name: string,
  format: Format,
  query: { filter: Document; sort: Document },
): void {
  tell(`Exporting ${name}…`);
  exportCollection(database(db).collection(name), { format, ...query, bom: format === 'csv' || undefined }).then(
    (blob) => save(blob, `${name}.${format}`),
    report,
  );
}

export function saveDump(db: string): void {
  tell(`Dumping ${db}…`);
  dump(database(db), { gzip: true }).then((blob) => save(blob, `${db}.archive.gz`), report);
}
