// Chooses how many writes go in a batch, so that memory stays bounded, and reads what their plan needs to know.

import { filesOf } from '../../sync/protocol.js';
import type { Access, Filter } from '../base/access.js';
import { storedKey } from '../base/ids.js';
import { takeWithin } from '../base/sizes.js';
import { findGranted } from '../mongo/filters.js';
import type { Reader } from '../mongo/mongo.js';
import { ABSENT, byCollection, type Status, survey } from '../mongo/survey.js';
import type { Transaction } from '../mongo/transaction.js';
import type { Write } from '../request/writes.js';
import { Buckets, isFileInsert } from './buckets.js';
import { type Context, knownRejection } from './context.js';
import { deleteExpired } from './expiry.js';
import type { Pending } from './units.js';

/** A batch holds this much of writes, and this much of stored documents, or else one write. */
const WRITE_BYTES = 4 << 20;
const CONTENT_BYTES = 8 << 20;

export interface Batch {
  writes: Pending[];
  /** What the documents are before the batch, by the keys of the writes. */
  statuses: Map<string, Status>;
  /** Their bytes, where the user may read them and a write has a use for them. */
  contents: Map<string, Uint8Array>;
  buckets: Buckets;
  /** The collections that have a TTL index, among those that the batch inserts into. */
  expiring: Set<string>;
}

/** Whether a write may have to compare the document that it meets, keep it or be tried on a copy of it. */
function needsContents({ kind, fields }: Write): boolean {
  if (kind === 'insert') return fields.has('adopt');
  return kind === 'upsert' || !fields.has('additive') || fields.has('filter') || fields.has('base');
}

const distinct = (writes: Write[]): Write[] => [...new Map(writes.map((write) => [write.key, write])).values()];

export async function readBatch(transaction: Transaction, context: Context, candidates: Pending[]): Promise<Batch> {
  const { access, client, indexes, findings } = context;
  const mayRun = ({ write, unit }: Pending) => write.kind !== 'skip' && !knownRejection(findings, unit);
  const running = (writes: Pending[]) => writes.filter(mayRun).map(({ write }) => write);
  const onDocuments = (writes: Pending[]) => running(writes).filter((write) => !filesOf(write.collection));

  const nextBreak = candidates.findIndex(({ write }, i) => i > 0 && findings.breaks.has(write));
  const unbroken = nextBreak < 0 ? candidates : candidates.slice(0, nextBreak);
  const surveyed = takeWithin(unbroken, WRITE_BYTES, ({ write }) => write.size);
  const inserts = onDocuments(surveyed).filter((write) => write.inserts);
  const expiry = await deleteExpired(transaction.db, indexes, inserts);
  await transaction.run(expiry);
  const statuses = await survey(transaction, access, distinct(onDocuments(surveyed)));

  const sizeToRead = (write: Write) => (needsContents(write) ? (statuses.get(write.key) ?? ABSENT).size : 0);
  const counted = new Set<string>();
  const writes = takeWithin(surveyed, CONTENT_BYTES, (pending) => {
    const size = mayRun(pending) && !counted.has(pending.write.key) ? sizeToRead(pending.write) : 0;
    if (size > 0) counted.add(pending.write.key);
    return size;
  });
  const contents = await readContents(transaction, access, distinct(onDocuments(writes).filter(sizeToRead)));

  // Any unit that begins here may be rejected, and then the chunks of all its files must go.
  const beginning = writes.filter(({ write, unit }) => write.seq === unit.first);
  const files = beginning.flatMap(({ unit }) => unit.writes.filter(isFileInsert));
  const buckets = new Buckets(access, client);
  await buckets.load(transaction, [...running(writes), ...files]);
  return { writes, statuses, contents, buckets, expiring: new Set(expiry.map(({ collection }) => collection)) };
}

async function readContents(reader: Reader, access: Access, writes: Write[]): Promise<Map<string, Uint8Array>> {
  const contents = new Map<string, Uint8Array>();
  for (const [collection, byIds] of byCollection(writes)) {
    const documents = await findGranted(reader, collection, byIds, access.to(collection).read as Filter);
    for (const document of documents) contents.set(storedKey(collection, document), document);
  }
  return contents;
}
