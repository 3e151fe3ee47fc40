// For what is typed into forms, such as a filter or a document. It has its own variables, apart from the editor's.

import type { Document } from 'satcheldb';
import { isPlain, Shell } from 'satcheldb/shell';
import { database } from './databases';

export const shellOn = (name: string): Shell => new Shell({ open: database, database: name, print() {} });

/** The document that some text spells; an empty text is `{}`. */
export async function documentFrom(text: string, databaseName: string): Promise<Document> {
  const value = await shellOn(databaseName).evaluate(`(${text.trim() || '{}'}\n)`);
  if (!isPlain(value)) throw new TypeError('This must be a document, such as { total: 1 }');
  return value;
}
