// Everything that changes the mailbox. A change and its line in the activity log are one transaction.

import { type Filter, MongoError, ObjectId } from 'satcheldb';
import {
  type Activity,
  attachments,
  attachmentsOf,
  BIN_MINUTES,
  db,
  type Folder,
  type Mailbox,
  type Message,
  messages,
} from './database.js';
import { ME, type Sample, sampleAt, sampleMailbox } from './samples.js';

const MINUTE_MS = 60_000;
const LOGGED_SUBJECT_LENGTH = 200;

export type DraftFields = Pick<Message, 'to' | 'subject' | 'body'>;

const log = (tx: Mailbox, action: Activity['action'], subject: string) =>
  tx.collection('activity').insertOne({ at: new Date(), action, subject: subject.slice(0, LOGGED_SUBJECT_LENGTH) });

async function store(tx: Mailbox, samples: Sample[]): Promise<void> {
  await tx.collection('messages').insertMany(samples.map(({ message }) => message));
  for (const { message, file } of samples) {
    if (file) await attachmentsOf(tx).upload(file.name, file, { metadata: { messageId: message._id } });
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

export const move = ({ _id, subject }: Message, folder: Exclude<Folder, 'bin'>) =>
  db.transaction(async (tx) => {
    await tx.collection('messages').updateOne({ _id }, { $set: { folder }, $unset: { binned: 1 } });
    await tx
      .collection('attachments.files')
      .updateMany({ 'metadata.messageId': _id }, { $unset: { 'metadata.expiresAt': 1 } });
    await log(tx, folder === 'archive' ? 'archived' : 'restored', subject);
  });

export const moveToBin = ({ _id, subject, folder }: Message) =>
  db.transaction(async (tx) => {
    if (folder === 'bin') return;
    const until = new Date(Date.now() + BIN_MINUTES * MINUTE_MS);
    await tx.collection('messages').updateOne({ _id }, { $set: { folder: 'bin', binned: { from: folder, until } } });
    await tx
      .collection('attachments.files')
      .updateMany({ 'metadata.messageId': _id }, { $set: { 'metadata.expiresAt': until } });
    await log(tx, 'binned', subject);
  });

/** Deletes messages in the bin now, with their attachments. */
export const deleteForGood = (filter: Filter<Message> = {}) =>
  db.transaction(async (tx) => {
    const bucket = attachmentsOf(tx);
    const doomed = tx.collection('messages').find({ $and: [filter, { folder: 'bin' }] });
    for (const { _id, subject } of await doomed.toArray()) {
      for (const file of await bucket.find({ 'metadata.messageId': _id }).toArray()) await bucket.delete(file._id);
      await tx.collection('messages').deleteOne({ _id });
      await log(tx, 'deleted', subject);
    }
  });

/** A TTL index would remove a file's record and leave its chunks, so the attachments of expired mail are swept. */
export async function removeExpiredAttachments(): Promise<void> {
  for (const { _id } of await attachments.find({ 'metadata.expiresAt': { $lte: new Date() } }).toArray()) {
    await removeAttachment(_id);
  }
}

export async function removeAttachment(id: ObjectId): Promise<void> {
  try {
    await attachments.delete(id);
  } catch (error) {
    const isGoneAlready = error instanceof MongoError && error.code === 'ENOENT';
    if (!isGoneAlready) throw error;
  }
}

export async function attach(messageId: ObjectId, file: File, onProgress: (fraction: number) => void): Promise<void> {
  const _id = await attachments.upload(file.name, file, {
    metadata: { messageId },
    onProgress: ({ loaded }) => onProgress(loaded / (file.size || 1)),
  });
  await db.transaction(async (tx) => {
    // The draft may have been deleted during a long upload.
    const message = await tx.collection('messages').findOne({ _id: messageId });
    if (!message) return attachmentsOf(tx).delete(_id);
    const until = message.binned?.until;
    if (until) await tx.collection('attachments.files').updateOne({ _id }, { $set: { 'metadata.expiresAt': until } });
    await log(tx, 'attached', file.name);
  });
}

export async function startDraft(fields?: DraftFields): Promise<ObjectId> {
  const blank = { to: '', subject: '', body: '', unread: false, starred: false };
  const draft: Message = { _id: new ObjectId(), folder: 'drafts', from: ME, date: new Date(), ...blank, ...fields };
  return (await messages.insertOne(draft)).insertedId;
}

export const replyTo = ({ from, to, subject, body }: Message) =>
  startDraft({
    to: from.address === ME.address ? to : from.address,
    subject: subject.startsWith('Re: ') ? subject : `Re: ${subject}`,
    body: `\n\n${from.name} wrote:\n${body.replace(/^/gm, '> ')}`,
  });

export const editDraft = (_id: ObjectId, fields: Partial<DraftFields>) =>
  messages.updateOne({ _id, folder: 'drafts' }, { $set: fields });

/** There is no mail server, so this only files the message under Sent. */
export const send = (_id: ObjectId) =>
  db.transaction(async (tx) => {
    const sent = await tx
      .collection('messages')
      .findOneAndUpdate({ _id, folder: 'drafts' }, { $set: { folder: 'sent', date: new Date() } });
    if (sent) await log(tx, 'sent', sent.subject);
  });
