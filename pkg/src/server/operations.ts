// The three things that a client may ask for. Each is safe to repeat, or to run twice at once.

import type { Document } from 'bson';
import { chunksOf, filesOf } from '../sync/protocol.js';
import type { Exact } from './base/raw.js';
import { Reader } from './mongo/mongo.js';
import { readChunks } from './pull/downloads.js';
import { pull } from './pull/pull.js';
import { Push } from './push/push.js';
import { sweepIfDue } from './push/sweep.js';
import { checkVersion } from './records/schema.js';
import { type Call, count, list, unitsOf } from './request/request.js';

export interface Reply {
  header: Document;
  sections?: Uint8Array[];
}

async function push({ db, feeds, access, client, confirmed, schemaVersion, header, writes, due, onError }: Call) {
  const [after, units] = [count(header, 'after'), unitsOf(writes)];
  const written = new Set(writes.map(({ collection }) => filesOf(collection) ?? collection));
  const feed = await feeds.covering([...written].filter((name) => access.to(name).write));
  // A push without writes asks for the counter, and whether writes would be taken.
  if (units.length === 0) await checkVersion(new Reader(db), schemaVersion);
  const counter = await new Push(db, feed, access, client, confirmed, schemaVersion).run(after, units, due);
  // The writes have been committed, whatever becomes of the sweep.
  if (feed.collections.some(chunksOf) && !due.aborted) await sweepIfDue(db, feed).catch(onError);
  return { header: counter };
}

async function chunks({ db, access, header, due }: Call) {
  const files = list<Exact>(header, 'files', (file) => file instanceof Map && count(file, 'n') >= 0);
  const { seen, sections } = await readChunks(db, access, files, due);
  return { header: { seen }, sections };
}

export const OPERATIONS = new Map<unknown, (call: Call) => Promise<Reply>>(Object.entries({ pull, push, chunks }));
