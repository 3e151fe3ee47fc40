// Stores documents in batches. One batch is committed while the next is being read.
//
// A batch is sent only after the one before has succeeded, so what is stored is always the start of the file.

import type { Document } from 'bson';
import { Encoder } from '../bson/encoder.js';
import { Place } from '../bson/place.js';
import { Tag } from '../bson/tags.js';
import { Refusal } from '../bson/writer.js';
import type { Caller } from '../caller.js';
import { MongoServerError } from '../errors.js';
import { BadInput } from './errors.js';
import { Fields, MAX_DOCUMENT_BYTES, nest } from './raw.js';

const BATCH_BYTES = 2 * 1024 * 1024;
/** Overflow and InvalidBSON: the engine refuses the whole command for the sake of one document. */
const MALFORMED = [15, 22];

/** Documents end to end. */
class Batch {
  readonly out = new Encoder();
  readonly starts = [0];
  readonly lines: number[] = [];

  document(index: number): Uint8Array {
    return this.out.bytes.subarray(this.starts[index], this.starts[index + 1]);
  }

  clear(): void {
    this.out.at = this.lines.length = 0;
    this.starts.length = 1;
  }
}

export interface LoaderOptions {
  upsert?: boolean;
  bypassDocumentValidation?: boolean;
  /** Takes ids that are equal only under the collation of the collection. */
  lenient?: boolean;
  /** Takes the records that fail; without it the first is thrown. */
  skip?: (fault: BadInput) => void;
  /** Called whenever more has been read or stored. */
  report(): void;
}

export class Loader {
  stored = 0;
  private filling = new Batch();
  private sending = new Batch();
  private commit: Promise<void> | undefined;
  private readonly command = new Encoder();
  private readonly caller: Caller;

  constructor(
    caller: Caller,
    private readonly collection: string,
    private readonly options: LoaderOptions,
  ) {
    this.caller = caller.acknowledged ? caller : caller.with({ writeConcern: { w: 1, j: false } });
  }

  /** Takes the document that `write` writes. */
  add(line: number, write: (out: Encoder) => void): void {
    const { out, starts, lines } = this.filling;
    const start = out.at;
    out.itemStart = start;
    try {
      write(out);
      this.identify(out, start);
      if (out.at - start > MAX_DOCUMENT_BYTES) throw new BadInput('the document is over the limit of 16 MiB');
    } catch (error) {
      out.at = start;
      const fault = error instanceof Refusal ? new BadInput(`a field ${error.reason}`) : error;
      if (!(fault instanceof BadInput)) throw fault;
      fault.line ??= line;
      this.reject(fault);
      return;
    }
    starts.push(out.at);
    lines.push(line);
  }

  reject(fault: BadInput): void {
    if (!this.options.skip) throw fault;
    this.options.skip(fault);
  }

  /** Gives the newest document an `_id` from the handle's pkFactory if it has none. The engine moves it to the front. */
  private identify(out: Encoder, start: number): void {
    if (new Fields(out.bytes, start).find('_id')) return;
    out.at--;
    out.tag(out.name('_id'), out.value(this.caller.settings.pkFactory.createPk(), Place.Data, 0));
    out.close(start);
  }

  /** To be awaited between chunks of input. */
  async pace(): Promise<void> {
    if (this.filling.out.at >= BATCH_BYTES) await this.flush();
    this.options.report();
  }

  private async flush(): Promise<void> {
    await this.commit;
    [this.filling, this.sending] = [this.sending, this.filling];
    this.filling.clear();
    this.commit = this.store(this.sending, 0, this.sending.lines.length);
    // It is awaited later; until then its failure must not count as unhandled.
    this.commit.catch(() => {});
  }

  /** Stores all that was added. */
  async finish(): Promise<void> {
    await this.flush();
    await this.commit;
    this.options.report();
  }

  /** Waits for the batch that is on its way, and sends no more. */
  async settle(): Promise<void> {
    await this.commit?.catch(() => {});
  }

  private async store(batch: Batch, from: number, to: number): Promise<void> {
    if (from === to) return;
    const inHalves = async () => {
      await this.store(batch, from, (from + to) >> 1);
      await this.store(batch, (from + to) >> 1, to);
    };
    if (to - from > 1 && batch.starts[to] - batch.starts[from] > MAX_DOCUMENT_BYTES) return inHalves();
    let reply: Document;
    try {
      reply = await this.caller.send(this.encode(batch, from, to));
    } catch (error) {
      if (!(error instanceof MongoServerError && MALFORMED.includes(error.code))) throw error;
      return to - from > 1 ? inHalves() : this.reject(new BadInput(error.message, batch.lines[from], error));
    }
    this.stored += Number(reply.n);
    for (const error of reply.writeErrors ?? []) {
      this.reject(new BadInput(error.errmsg, batch.lines[from + Number(error.index)], new MongoServerError(error)));
    }
  }

  private encode(batch: Batch, from: number, to: number): Uint8Array {
    const { command: out, collection } = this;
    const { upsert, skip, bypassDocumentValidation, lenient } = this.options;
    // A file's values are stored as they are, even an empty Timestamp.
    const options = { ordered: !skip, bypassDocumentValidation, lenient, bypassEmptyTsReplacement: true };
    const head = { [upsert ? 'update' : 'insert']: collection, ...options };
    out.at = 0;
    const start = out.open();
    out.fields(this.caller.asWrite(head), Place.Options, 0, undefined);
    nest(out, upsert ? 'updates' : 'documents', Tag.Array, () => {
      for (let i = from; i < to; i++) {
        if (upsert) nest(out, i - from, Tag.Document, () => writeUpsert(out, batch.document(i)));
        else {
          out.tag(out.index(i - from), Tag.Document);
          out.raw(batch.document(i));
        }
      }
    });
    out.close(start);
    return out.bytes.subarray(0, out.at);
  }
}

function writeUpsert(out: Encoder, document: Uint8Array): void {
  const id = new Fields(document);
  id.find('_id');
  // `$eq`, and `_id` first in the replacement, so that nothing in a file is ever taken for an operator.
  nest(out, 'q', Tag.Document, () => nest(out, '_id', Tag.Document, () => id.copyTo(out, '$eq')));
  nest(out, 'u', Tag.Document, () => {
    id.copyTo(out);
    out.raw(document.subarray(4, id.nameAt - 1));
    out.raw(document.subarray(id.end, -1));
  });
  out.fields({ upsert: true }, Place.Options, 0, undefined);
}
