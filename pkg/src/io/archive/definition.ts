// A dumped collection's options and indexes, as the commands that make them. They stay BSON all the way.

import type { Document } from 'bson';
import { Encoder } from '../../bson/encoder.js';
import { Place } from '../../bson/place.js';
import { Tag } from '../../bson/tags.js';
import type { Caller } from '../../caller.js';
import { BadInput } from '../errors.js';
import { parseWhole, writeParsed } from '../json/encode.js';
import { Fields, nest } from '../raw.js';

/** These tune a server's storage or its index builds, and change no answer. */
const SERVER_OPTIONS = ['storageEngine', 'indexOptionDefaults', 'autoIndexId', 'flags', 'recordIdsReplicated'];
const SERVER_INDEX_OPTIONS = ['v', 'ns', 'storageEngine', 'dropDups', 'safe'];

function fieldOf(document: Uint8Array | undefined, name: string, tag: Tag): Fields | undefined {
  const fields = document && new Fields(document);
  return fields?.find(name) && fields.tag === tag ? fields : undefined;
}

function copyExcept(out: Encoder, document: Uint8Array, omitted: string[]): void {
  for (const fields = new Fields(document); fields.next();) if (!omitted.includes(fields.name)) fields.copyTo(out);
}

async function send(caller: Caller, head: Document, writeRest: (out: Encoder) => void): Promise<void> {
  const out = new Encoder();
  const start = out.open();
  out.fields(caller.asWrite(head), Place.Options, 0, undefined);
  writeRest(out);
  out.close(start);
  await caller.send(out.bytes.subarray(0, out.at));
}

const nameOf = (index: Uint8Array) => fieldOf(index, 'name', Tag.String)?.string;

export class Definition {
  /** 'collection', 'view' or 'timeseries'. */
  readonly type: string;
  private readonly options: Uint8Array | undefined;
  private readonly indexes: Uint8Array[] = [];
  /** How many of them came from the dump. */
  private readonly dumpedIndexes: number;

  constructor(metadata: string) {
    const parsed = parseWhole(metadata.trim() || '{}');
    if (!parsed) throw new BadInput('the metadata is not valid JSON');
    const out = new Encoder();
    writeParsed(out, parsed.value, parsed.fields, true);
    this.options = fieldOf(out.bytes, 'options', Tag.Document)?.value;
    const isView = fieldOf(this.options, 'viewOn', Tag.String) !== undefined;
    this.type = fieldOf(out.bytes, 'type', Tag.String)?.string || (isView ? 'view' : 'collection');
    for (const indexes = fieldOf(out.bytes, 'indexes', Tag.Array)?.inside(); indexes?.next();) {
      if (indexes.tag !== Tag.Document) throw new BadInput('the metadata has an index that is not a document');
      this.addIndex(indexes.value);
    }
    this.dumpedIndexes = this.indexes.length;
  }

  get isView(): boolean {
    return this.type === 'view';
  }

  /** Does nothing if there is one of that name. */
  addIndex(index: Uint8Array): void {
    const name = nameOf(index);
    if (
      name !== '_id_' &&
      !fieldOf(index, 'clustered', Tag.Boolean) &&
      !this.indexes.some((known) => nameOf(known) === name)
    )
      this.indexes.push(index);
  }

  create(caller: Caller, name: string): Promise<void> {
    return send(caller, { create: name }, (out) => this.options && copyExcept(out, this.options, SERVER_OPTIONS));
  }

  /**
   * A dump that `isOurs` is of one moment, when its indexes stood beside its documents. So a duplicate, or a document
   * that an index cannot hold, came in by sync and is let in again.
   */
  async createIndexes(caller: Caller, name: string, isOurs = false): Promise<void> {
    const lenient = isOurs ? this.dumpedIndexes : 0;
    await this.build(caller, name, this.indexes.slice(0, lenient), true);
    await this.build(caller, name, this.indexes.slice(lenient), false);
  }

  private async build(caller: Caller, name: string, indexes: Uint8Array[], lenient: boolean): Promise<void> {
    if (indexes.length === 0) return;
    const hasCollation = (document: Uint8Array | undefined) => fieldOf(document, 'collation', Tag.Document);
    const write = (out: Encoder, index: Uint8Array) => {
      copyExcept(out, index, SERVER_INDEX_OPTIONS);
      // An index that lists no collation has none, but made so it would take its collection's.
      if (hasCollation(this.options) && !hasCollation(index)) {
        out.fields({ collation: { locale: 'simple' } }, Place.Options, 0, undefined);
      }
    };
    await send(caller, { createIndexes: name, lenient }, (out) =>
      nest(out, 'indexes', Tag.Array, () => {
        for (const [i, index] of indexes.entries()) nest(out, i, Tag.Document, () => write(out, index));
      }),
    );
  }
}
