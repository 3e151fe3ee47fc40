// What the views show. Each is live, so a change in any tab reaches them all.

import type { Filter, ObjectId } from 'satcheldb';
import { db, type Message } from './database.js';
import type { MailView } from './route.js';

const filterOf = (view: MailView): Filter<Message> =>
  view === 'starred' ? { starred: true, folder: { $ne: 'bin' } } : { folder: view };

/** A folder's newest messages, or the best matches for some words. A search covers the bin only from inside it. */
export const listing = (view: MailView, words: string, limit: number) =>
  db.live(async (db) => {
    const messages = db.collection('messages');
    const filter: Filter<Message> = words && view !== 'bin' ? { folder: { $ne: 'bin' } } : filterOf(view);
    // One more than is shown, to learn whether there are more.
    const found = words
      ? await messages.search(words, { prefix: true, filter, limit: limit + 1 })
      : await messages.find(filter, { sort: { date: -1 }, limit: limit + 1 }).toArray();
    const rows = found.slice(0, limit);
    const withFiles = await db
      .collection('attachments.files')
      .distinct('metadata.messageId', { 'metadata.messageId': { $in: rows.map(({ _id }) => _id) } });
    return { words, rows, hasMore: found.length > limit, withFiles: withFiles.map(String) };
  });

export const messageById = (_id: ObjectId) => db.live((db) => db.collection('messages').findOne({ _id }));

export const filesOf = (messageId: ObjectId) =>
  db.collection('attachments.files').find({ 'metadata.messageId': messageId }).sort({ uploadDate: 1 });

/** The number beside each folder that has one. */
export const badges = db.live(async (db) => {
  const count = (filter: Filter<Message>) => db.collection('messages').countDocuments(filter);
  return {
    inbox: await count({ folder: 'inbox', unread: true }),
    drafts: await count({ folder: 'drafts' }),
    bin: await count({ folder: 'bin' }),
  };
});

export const recentActivity = () => db.collection('activity').find().sort({ $natural: -1 });
