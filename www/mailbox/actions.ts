// Everything that changes the mailbox. A change and its line in the activity log are one transaction.
//
// With sync, a write may reach the server long after another device has sent, moved or edited its message. The server
// checks each filter again, and refuses the whole transaction if one fails. So every filter here says what must still
// be true for the write to make sense.

import { type Filter, ObjectId } from 'satcheldb';
import { BIN_MS } from './bin.js';
import {
  type Activity,
  attachments,
  attachmentsOf,
  db,
  type Folder,
  link,
  type Mailbox,
  type Message,
  messages,
} from './database.js';
import { ME, type Sample, sampleAt, sampleMailbox } from './samples.js';

const LOGGED_SUBJECT_LENGTH = 200;

export const DRAFT_FIELDS = ['to', 'subject', 'body'] as const;
export type DraftFields = Pick<Message, (typeof DRAFT_FIELDS)[number]>;

/** Matches a message only while nobody has moved, edited or sent it. */
const unchanged = ({ _id, folder, revision }: Message): Filter<Message> => ({
  _id,
  folder,
  revision: revision ?? { $exists: false },
});

/** Matches a draft until it is sent, even if another device has put it in the bin. */
const unsent = (_id: ObjectId): Filter<Message> => ({ _id, $or: [{ folder: 'drafts' }, { 'binned.from': 'drafts' }] });

/** An update for work on a draft. It takes the draft out of the bin, where that work would soon be deleted. */
const revise = (fields: Partial<Message> = {}) =>
  ({ $set: { folder: 'drafts', ...fields }, $unset: { binned: 1 }, $inc: { revision: 1 } }) as const;

const log = (tx: Mailbox, action: Activity['action'], subject: string) =>
  tx.collection('activity').insertOne({ at: new Date(), action, subject: subject.slice(0, LOGGED_SUBJECT_LENGTH) });

async function store(tx: Mailbox, samples: Sample[]): Promise<void> {
  for (const { message, file } of samples) {
    const { insertedId } = await tx.collection('messages').insertOne({ _id: new ObjectId(), ...message });
    if (file) await attachmentsOf(tx).upload(file.name, file, { metadata: { messageId: insertedId } });
  }
}

/** Fills a mailbox that has never held anything. Of two tabs that try at once, one runs again and finds the mark. */
export const addSamplesOnce = () =>
  db.transaction(async (tx) => {
    if (await tx.collection('settings').findOne({ _id: 'samples' })) return;
    await tx.collection('settings').insertOne({ _id: 'samples' });
    if (!(await tx.collection('messages').findOne())) await store(tx, sampleMailbox());
  });

export const receive = () =>
  db.transaction(async (tx) => {
    const sample = sampleAt(Math.floor(Math.random() * 10_000), new Date());
    await store(tx, [sample]);
    await log(tx, 'received', sample.message.subject);
  });

export const mark = (_id: ObjectId, flags: Partial<Pick<Message, 'unread' | 'starred'>>) =>
  messages.updateOne({ _id }, { $set: flags });

/** Does nothing if the message has left `from`, as it may have by the time of an Undo. */
export const move = (_id: ObjectId, from: Folder, to: Exclude<Folder, 'bin'>) =>
  db.transaction(async (tx) => {
    const message = await tx.collection('messages').findOne({ _id, folder: from });
    if (!message) return;
    await tx.collection('messages').updateOne(unchanged(message), { $set: { folder: to }, $unset: { binned: 1 } });
    await log(tx, to === 'archive' ? 'archived' : 'restored', message.subject);
  });

export const moveToBin = (_id: ObjectId, from: Exclude<Folder, 'bin'>) =>
  db.transaction(async (tx) => {
    const message = await tx.collection('messages').findOne({ _id, folder: from });
    if (!message) return;
    // With sync, the server sets the time. This clock may be wrong, and the write may take days to arrive.
    const time = link ? {} : { 'binned.until': new Date(Date.now() + BIN_MS) };
    await tx
      .collection('messages')
      .updateOne(unchanged(message), { $set: { folder: 'bin', 'binned.from': from, ...time } });
    await log(tx, 'binned', message.subject);
  });

async function deleteAttachments(tx: Mailbox, messageIds: ObjectId[]): Promise<void> {
  const bucket = attachmentsOf(tx);
  const files = await bucket.find({ 'metadata.messageId': { $in: messageIds } }).toArray();
  for (const file of files) await bucket.delete(file._id);
}

/** Deletes messages in the bin now. Each has its own transaction, since the server may refuse one and not another. */
export async function deleteForGood(filter: Filter<Message> = {}): Promise<void> {
  for (const { _id } of await messages.find({ $and: [filter, { folder: 'bin' }] }).toArray()) {
    await db.transaction(async (tx) => {
      const message = await tx.collection('messages').findOne({ _id, folder: 'bin' });
      if (!message) return;
      await tx.collection('messages').deleteOne(unchanged(message));
      await deleteAttachments(tx, [_id]);
      await log(tx, 'deleted', message.subject);
    });
  }
}

/** The TTL index removes a message and leaves its attachments. Not for a synced mailbox, whose copy may be old. */
export const removeExpiredAttachments = () =>
  db.transaction(async (tx) => {
    const owners = (await tx.collection('attachments.files').distinct('metadata.messageId')) as ObjectId[];
    const present = new Set((await tx.collection('messages').distinct('_id', { _id: { $in: owners } })).map(String));
    const expired = owners.filter((_id) => !present.has(String(_id)));
    await deleteAttachments(tx, expired);
  });

export const removeAttachment = (messageId: ObjectId, _id: ObjectId) =>
  db.transaction(async (tx) => {
    if (!(await tx.collection('attachments.files').findOne({ _id }))) return;
    const { matchedCount } = await tx.collection('messages').updateOne(unsent(messageId), revise());
    if (matchedCount > 0) await attachmentsOf(tx).delete(_id);
  });

/** Stores the file first, and then gives it to the draft, which may have been sent or deleted during a long upload. */
export async function attach(messageId: ObjectId, file: File, onProgress: (fraction: number) => void): Promise<void> {
  const _id = await attachments.upload(file.name, file, {
    onProgress: ({ loaded }) => onProgress(loaded / (file.size || 1)),
  });
  await db.transaction(async (tx) => {
    const { matchedCount } = await tx.collection('messages').updateOne(unsent(messageId), revise());
    if (matchedCount === 0) return attachmentsOf(tx).delete(_id);
    await tx.collection('attachments.files').updateOne({ _id }, { $set: { metadata: { messageId } } });
    await log(tx, 'attached', file.name);
  });
}

/** `fileIds` name stored files that belong to no message. */
export const startDraft = (fields?: DraftFields, fileIds: ObjectId[] = []): Promise<ObjectId> =>
  db.transaction(async (tx) => {
    const blank = { to: '', subject: '', body: '', unread: false, starred: false };
    const draft: Message = { _id: new ObjectId(), folder: 'drafts', from: ME, date: new Date(), ...blank, ...fields };
    await tx.collection('messages').insertOne(draft);
    await tx
      .collection('attachments.files')
      .updateMany(
        { _id: { $in: fileIds }, metadata: { $exists: false } },
        { $set: { metadata: { messageId: draft._id } } },
      );
    return draft._id;
  });

export const replyTo = ({ from, to, subject, body }: Message) =>
  startDraft({
    to: from.address === ME.address ? to : from.address,
    subject: subject.startsWith('Re: ') ? subject : `Re: ${subject}`,
    body: `\n\n${from.name} wrote:\n${body.replace(/^/gm, '> ')}`,
  });

/** Gives the draft as it was before. */
export const editDraft = (_id: ObjectId, fields: Partial<DraftFields>) =>
  messages.findOneAndUpdate(unsent(_id), revise(fields));

/**
 * There is no mail server, so this only files the message under Sent. It stores the text again, so that what is sent
 * is what the sender saw. If that overwrites another device's edit, sync keeps the edit as a conflict.
 */
export const send = (_id: ObjectId, fields: DraftFields) =>
  db.transaction(async (tx) => {
    const update = revise({ ...fields, folder: 'sent', date: new Date() });
    const { matchedCount } = await tx.collection('messages').updateOne(unsent(_id), update);
    if (matchedCount > 0) await log(tx, 'sent', fields.subject);
  });
