// What sync could not keep in a message: changes that the server refused, and text that a change overwrote unseen.
// Sync holds both until they are dismissed. This turns them into one list, with the text that the user may want back.
//
// There is no `resolve` here, since only a person can merge two versions of a letter.

import { useSyncExternalStore } from 'react';
import type { ObjectId } from 'satcheldb';
import type { Conflict as Overwrite, RejectedWrite, Sync } from 'satcheldb/sync';
import { DRAFT_FIELDS, type DraftFields, startDraft } from './actions.js';
import { type Attachment, attachments, link, type Message, messages } from './database.js';
import { subjectOf } from './format.js';
import { announce, notify } from './notices.js';

export interface Conflict {
  /** The ids of the entries in sync's lists that this stands for. */
  entries: number[];
  at: Date;
  messageId: ObjectId;
  subject: string;
  explanation: string;
  /** The version that is no longer in the message. A refused delete has none. */
  text?: DraftFields;
  /** Files that this device attached too late. They are stored, but belong to no message. */
  files: Attachment[];
}

/** By the code of a rejection. For any other, the server's own message is shown. */
const REASONS: Record<number, string> = {
  47: 'the message had been deleted for good.',
  112: 'another device had sent, moved or edited the message.',
};

const textOf = ({ to, subject, body }: DraftFields): DraftFields => ({ to, subject, body });

async function fromRejection(entry: RejectedWrite, all: RejectedWrite[]): Promise<Conflict> {
  const [messageId, mine] = [entry.documentId as ObjectId, entry.document as Message | null];
  const files = all.filter(({ document }) => messageId.equals(document?.metadata?.messageId));
  const named = mine ?? (await messages.findOne({ _id: messageId })) ?? { subject: '' };
  const refused = mine ? 'Your change was not saved' : 'It was not deleted';
  return {
    entries: [entry, ...files].map(({ id }) => id),
    at: entry.at,
    messageId,
    subject: subjectOf(named),
    explanation: `${refused}: ${REASONS[entry.code] ?? entry.message}`,
    text: mine ? textOf(mine) : undefined,
    files: files.map(({ document }) => document as Attachment),
  };
}

/** Undefined if no text was lost, as when two devices set a flag or a folder. */
function fromOverwrite({ id, at, documentId, base, mine, theirs }: Overwrite): Conflict | undefined {
  if (DRAFT_FIELDS.every((name) => theirs[name] === base?.[name] || theirs[name] === mine?.[name])) return undefined;
  return {
    entries: [id],
    at,
    messageId: documentId as ObjectId,
    subject: subjectOf(theirs as Message),
    explanation: `Another device had written this, and you ${mine ? 'wrote over' : 'deleted'} it before it arrived here.`,
    text: textOf(theirs as Message),
    files: [],
  };
}

/** Also dismisses the entries that hold nothing to show, such as the files of a message whose delete was refused. */
async function read(sync: Sync): Promise<Conflict[]> {
  const [rejected, overwrites] = await Promise.all([sync.rejected(), sync.conflicts()]);
  const isMessage = ({ collection }: { collection: string }) => collection === 'messages';
  const conflicts = [
    ...(await Promise.all(rejected.filter(isMessage).map((entry) => fromRejection(entry, rejected)))),
    ...overwrites.filter(isMessage).flatMap((entry) => fromOverwrite(entry) ?? []),
  ];
  const shown = new Set(conflicts.flatMap(({ entries }) => entries));
  const empty = [...rejected, ...overwrites].map(({ id }) => id).filter((id) => !shown.has(id));
  if (empty.length > 0) await sync.dismiss(empty);
  return conflicts.sort((a, b) => b.entries[0] - a.entries[0]);
}

let current: Conflict[] = [];
const listeners = new Set<() => void>();

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Newest first. */
export const useConflicts = (): Conflict[] => useSyncExternalStore(subscribe, () => current);

async function refresh(sync: Sync): Promise<void> {
  const known = current.map(({ entries }) => entries[0]);
  current = await read(sync);
  for (const listener of listeners) listener();
  const fresh = current.find(({ entries }) => !known.includes(entries[0]));
  if (fresh) notify({ text: `“${fresh.subject}” has a conflict.`, isError: true, view: 'conflicts' });
}

/** Keeps the list up to date, with one reading at a time. */
export function watchConflicts(sync: Sync): void {
  let reading: Promise<unknown> = Promise.resolve();
  sync.subscribe(({ rejected, conflicts }) => {
    reading = reading.then(() => rejected + conflicts + current.length > 0 && announce(refresh(sync)));
  });
}

/** Forgets a conflict, and deletes those of its files that no message has taken. */
export async function dismiss({ entries, files }: Conflict): Promise<void> {
  const unattached = attachments.find({ _id: { $in: files.map(({ _id }) => _id) }, metadata: { $exists: false } });
  for (const { _id } of await unattached.toArray()) await attachments.delete(_id);
  await link?.dismiss(entries);
}

/** The draft is stored first, so that the text is never in neither place. */
export async function keepAsDraft(conflict: Conflict): Promise<ObjectId> {
  const fileIds = conflict.files.map(({ _id }) => _id);
  const id = await startDraft(conflict.text, fileIds);
  await dismiss(conflict);
  return id;
}
