// The server's part of a synced mailbox: the jobs that a device must not do, since its copy may be old and its clock
// may be wrong. `db` is a database of the official driver.

import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { GridFSBucket } from 'mongodb';
import { BIN_MS } from './bin.ts';
import { sampleMailbox } from './samples.ts';

/** Fills a new mailbox. If the devices did, two that opened at once would both find it empty. */
export async function addSamples(db) {
  const bucket = new GridFSBucket(db, { bucketName: 'attachments' });
  const samples = sampleMailbox();
  const { insertedIds } = await db.collection('messages').insertMany(samples.map(({ message }) => message));
  for (const [i, { file }] of samples.entries()) {
    if (!file) continue;
    const upload = bucket.openUploadStream(file.name, { metadata: { messageId: insertedIds[i] } });
    await pipeline(Readable.fromWeb(file.stream()), upload);
    // The driver has no option for this field.
    await db.collection('attachments.files').updateOne({ _id: upload.id }, { $set: { contentType: file.type } });
  }
}

/** Starts the time of messages that have reached the bin, and deletes those whose time is up. Call it often. */
export async function emptyBin(db) {
  const messages = db.collection('messages');
  const until = new Date(Date.now() + BIN_MS);
  await messages.updateMany({ folder: 'bin', 'binned.until': { $exists: false } }, { $set: { 'binned.until': until } });

  // A TTL index would leave the attachments behind. With a transaction, a message that is restored just now keeps them.
  const expired = { folder: 'bin', 'binned.until': { $lte: new Date() } };
  for (const _id of await messages.distinct('_id', expired)) {
    await db.client.withSession((session) =>
      session.withTransaction(async () => {
        const { deletedCount } = await messages.deleteOne({ _id, ...expired }, { session });
        if (deletedCount === 0) return;
        const files = db.collection('attachments.files');
        const doomed = await files.find({ 'metadata.messageId': _id }, { session }).toArray();
        const ids = { $in: doomed.map((file) => file._id) };
        await files.deleteMany({ _id: ids }, { session });
        await db.collection('attachments.chunks').deleteMany({ files_id: ids }, { session });
      }),
    );
  }
}
