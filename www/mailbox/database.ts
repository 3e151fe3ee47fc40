// The mailbox's database: what it holds, and the one place that opens it.

import { type Db, GridFSBucket, type GridFSFile, type ObjectId, open } from 'satcheldb';
import { sync } from 'satcheldb/sync';

export type Folder = 'inbox' | 'drafts' | 'sent' | 'archive' | 'bin';

export interface Message {
  _id: ObjectId;
  folder: Folder;
  from: { name: string; address: string };
  to: string;
  subject: string;
  body: string;
  date: Date;
  unread: boolean;
  starred: boolean;
  /** Counts the edits of a draft, and its sending, so that a filter can ask for the version that a device saw. */
  revision?: number;
  /** Only in the bin: where it was before, and when it is deleted. With sync, the server sets that time. */
  binned?: { from: Exclude<Folder, 'bin'>; until?: Date };
}

export interface Activity {
  at: Date;
  action: 'received' | 'sent' | 'archived' | 'binned' | 'restored' | 'deleted' | 'attached';
  subject: string;
}

export interface Attachment extends GridFSFile {
  /** Absent between a file's upload and the transaction that gives it to a draft. */
  metadata?: { messageId: ObjectId };
}

interface Schema {
  messages: Message;
  activity: Activity;
  settings: { _id: string };
  'attachments.files': Attachment;
}

export type Mailbox = Db<Schema>;

export const ACTIVITY_ENTRIES = 50;

/** `npm run demo:sync` links here with `?sync=NAME`. Each name has a database of its own, as a device would. */
export const device = new URLSearchParams(location.search).get('sync');

export const db: Mailbox = open<Schema>(device ? `mailbox-${device}` : 'mailbox', {
  collections: {
    messages: {
      indexes: [
        { key: { folder: 1, date: -1 } },
        { key: { 'binned.until': 1 }, expireAfterSeconds: 0 },
        {
          name: 'search',
          key: { subject: 'text', 'from.name': 'text', 'from.address': 'text', to: 'text', body: 'text' },
          weights: { subject: 5, 'from.name': 3 },
          // No stop words, since "the" may be the start of "theme".
          default_language: 'none',
        },
      ],
    },
    activity: { capped: true, size: 100_000, max: ACTIVITY_ENTRIES },
    'attachments.files': { indexes: [{ key: { 'metadata.messageId': 1 } }] },
  },
});

export const link = device ? sync(db, { url: '/sync', collections: ['messages', 'attachments.files'] }) : undefined;

export const messages = db.collection('messages');
export const attachmentsOf = (handle: Mailbox) => new GridFSBucket(handle, { bucketName: 'attachments' });
export const attachments = attachmentsOf(db);
