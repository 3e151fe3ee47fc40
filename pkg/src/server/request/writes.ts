// A client's write, and the check that it is only known operators on one id.

import { crc32 } from 'node:zlib';
import { deserialize, Long } from 'bson';
import { checkId, checkNewId, documentKey } from '../base/ids.js';
import { type Exact, exact, payloadOf } from '../base/raw.js';
import { invalid } from '../base/rejection.js';
import { checkConditions, checkFilter, checkUpdate } from './operators.js';

export type Kind = 'skip' | 'upsert' | 'insert' | 'update' | 'replace' | 'delete' | 'discard';

/** The driver would store such a date as 1970. */
function holdsInvalidDate(value: unknown): boolean {
  if (value instanceof Map || Array.isArray(value)) return [...value.values()].some(holdsInvalidDate);
  return value instanceof Date && Number.isNaN(value.getTime());
}

export class Write {
  readonly fields: Exact;
  readonly collection: string;
  readonly id: unknown;
  /** Equal for writes to the same document. */
  readonly key: string;
  readonly kind: Kind | undefined;
  /** Why the driver could not pass it on unchanged. */
  private readonly defect: string | undefined;

  constructor(
    private readonly bytes: Uint8Array,
    readonly seq: number,
  ) {
    try {
      this.fields = exact(bytes);
    } catch (error) {
      // A device may hold a server's document that `bson` cannot decode. A write that quotes it must not fail the
      // request, which the device would repeat for ever.
      this.fields = new Map(Object.entries(deserialize(bytes, { raw: true, validation: { utf8: false } })));
      this.defect = (error as Error).message;
    }
    this.collection = String(this.fields.get('c'));
    // What is checked must be what is stored.
    const inserted = this.document('insert');
    this.id = inserted ? inserted.get('_id') : this.fields.get('id');
    this.key = documentKey(this.collection, this.id);
    this.kind = this.findKind();
  }

  private findKind(): Kind | undefined {
    if (this.fields.has('skip')) return 'skip';
    if (this.document('insert') && (this.document('update') || this.fields.has('overwrite'))) return 'upsert';
    const withDocument = (['insert', 'update', 'replace'] as const).find((name) => this.document(name));
    return withDocument ?? (['delete', 'discard'] as const).find((name) => this.fields.has(name));
  }

  get size(): number {
    return this.bytes.length;
  }

  /** Whether the device made a new document with it. */
  get inserts(): boolean {
    return this.fields.has('insert');
  }

  /** The whole document that it stores in place of one that is there. */
  get replacement(): Exact | undefined {
    return this.document('update') ? undefined : (this.document('replace') ?? this.document('insert'));
  }

  document(name: 'insert' | 'update' | 'replace' | 'match' | 'filter' | 'base'): Exact | undefined {
    const value = this.fields.get(name);
    return value instanceof Map ? value : undefined;
  }

  raw(name: 'insert' | 'base'): Uint8Array {
    return payloadOf(this.bytes, name) ?? new Uint8Array();
  }

  /** Whether the device made it on this very version of the document. */
  saw(document: Uint8Array): boolean {
    const digest = this.fields.get('saw');
    return digest instanceof Long && digest.equals(Long.fromBits(crc32(document), document.length));
  }

  check(): void {
    if (this.kind === 'skip') return;
    if (this.defect) throw invalid(`this write cannot be synced: ${this.defect}`);
    if (!this.kind) throw invalid('this is not a write that the server knows');
    if (this.inserts) checkNewId(this.id);
    else checkId(this.id);
    for (const whole of [this.document('insert'), this.document('replace')]) {
      // This also keeps a replacement from being read as operators.
      if (whole && whole.keys().next().value !== '_id') throw invalid('a document must start with its _id');
    }
    if (holdsInvalidDate(['insert', 'replace', 'update', 'filter'].map((name) => this.fields.get(name)))) {
      throw invalid("a date beyond JavaScript's range cannot be synced");
    }
    const update = this.document('update');
    if (update) checkUpdate(update);
    const arrayFilters = this.fields.get('arrayFilters') ?? [];
    if (!Array.isArray(arrayFilters) || !arrayFilters.every((filter) => filter instanceof Map)) {
      throw invalid('arrayFilters must be a list of filters');
    }
    checkConditions([arrayFilters, this.document('match')]);
    if (this.fields.has('filter')) checkFilter(this.fields.get('filter'));
  }
}
