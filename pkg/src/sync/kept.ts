// Rejections and conflicts, from the engine's entries to what the app sees.

import type { Document } from 'bson';
import type { Caller } from '../caller.js';
import type { Conflict, RejectedWrite } from './types.js';

/** The parts of a write that say what the app did. The others are bookkeeping. */
const WRITE_FIELDS = ['insert', 'update', 'arrayFilters', 'match', 'replace', 'delete', 'discard', 'filter', 'base'];

/** Oldest first, and only those with a higher number than `after`. */
export async function* entriesOf(caller: Caller, list: 'rejected' | 'conflicts', after = 0): AsyncGenerator<Document> {
  const from = new Uint8Array(8);
  new DataView(from.buffer).setBigUint64(0, BigInt(after + 1));
  for (let page = await caller.run({ listSync: list, from }); page.entries;) {
    yield* page.entries;
    page = await caller.run({ listSync: list, from: page.next });
  }
}

export function rejectedFrom(entry: Document): RejectedWrite {
  const { number, at, c, id, code, message } = entry;
  const fields = Object.entries(entry).filter(([name]) => name === 'received' || WRITE_FIELDS.includes(name));
  // An entry that 0.1.0 stored has no `document`.
  const { document = entry.replace ?? entry.insert ?? null } = entry;
  return { id: number, at, collection: c, documentId: id, write: Object.fromEntries(fields), document, code, message };
}

export function conflictFrom({ number, at, c, id, base, mine, theirs }: Document): Conflict {
  return { id: number, at, collection: c, documentId: id, base, mine, theirs };
}
