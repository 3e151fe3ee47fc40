// What one client has open in the engine, told from the commands and replies that pass.

import type { Document } from 'bson';
import { Caller } from '../caller.js';
import type { Connection } from '../connection.js';
import type { Attachment } from '../engine/transport.js';
import { fieldsOf, pick } from './pick.js';

export class Holdings {
  /** For each thing, the command that frees it. */
  private readonly releases = new Map<string, Document>();

  constructor(private readonly connection: Connection) {}

  get size(): number {
    return this.releases.size;
  }

  execute(command: Uint8Array, attachments: Attachment[] | undefined): Uint8Array | Promise<Uint8Array> {
    const fields = fieldsOf(command);
    const field = (name: string) => pick(command, fields.get(name));
    this.noteCommand(fields.keys().next().value, field);
    const noteReply = (reply: Uint8Array) => {
      const cursor = fieldsOf(reply).get('cursor');
      const id = cursor && pick(reply, fieldsOf(reply, cursor.value).get('id'));
      if (Number(id) > 0) this.releases.set(`cursor ${id}`, { killCursors: 'any', cursors: [id] });
      else if (cursor && fields.has('getMore')) this.releases.delete(`cursor ${field('getMore')}`);
      return reply;
    };
    const reply = this.connection.execute(command, attachments);
    return reply instanceof Uint8Array ? noteReply(reply) : reply.then(noteReply);
  }

  private noteCommand(name: string | undefined, field: (name: string) => Document[string]): void {
    const note = (key: string, isOver: boolean, release: Document) =>
      isOver ? this.releases.delete(key) : this.releases.set(key, release);

    const live = field('live') ?? field('awaitLive') ?? field('stopLive');
    if (live !== undefined) note(`live ${live}`, name === 'stopLive', { stopLive: live });

    const stream = field('openStream') ?? field('closeStream');
    if (stream !== undefined) note(`stream ${stream}`, name === 'closeStream', { closeStream: stream });

    const txnNumber = field('txnNumber');
    if (txnNumber !== undefined) {
      const lsid = field('lsid');
      const isOver = name === 'commitTransaction' || name === 'abortTransaction';
      note(`transaction ${lsid?.id} ${txnNumber}`, isOver, { abortTransaction: 1, lsid, txnNumber, autocommit: false });
    } else if (name === 'putFilePart' || name === 'abortUpload') {
      const upload = field('upload');
      const isOver = name === 'abortUpload' || Boolean(field('file'));
      note(`upload ${upload}`, isOver, { abortUpload: field(name), id: field('id'), upload });
    }

    if (name === 'killCursors') for (const id of [field('cursors')].flat()) this.releases.delete(`cursor ${id}`);
  }

  release(): void {
    for (const command of this.releases.values()) new Caller(this.connection).tell(command);
    this.releases.clear();
  }
}
