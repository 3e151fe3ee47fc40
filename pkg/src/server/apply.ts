// Makes a client's writes inside a transaction, each held to the user's filters before and after.

import type { Document } from 'bson';
import { filesOf } from '../sync/protocol.js';
import type { Access, Filter } from './access.js';
import type { Outcome } from './counter.js';
import { Buckets } from './files.js';
import { is, type Reader } from './mongo.js';
import { bufferOf, type Exact, identityOf } from './raw.js';
import { checkId, forbidden, Rejection, type Write } from './writes.js';

/** An error of one statement, as MongoDB gave it. */
export class StatementError extends Error {
  constructor(
    readonly collection: string,
    readonly details: Document,
  ) {
    super(details.errmsg);
  }
}

const INSERT_BYTES = 4 << 20;
const NOTHING = { $expr: false };

const conflict = (message: string) => new Rejection(112, message);
const missing = () => new Rejection(47, 'the document was deleted, or this user can no longer see it');

export class Applier {
  /** Inserts that the user may write but not read. */
  readonly hidden: Outcome[] = [];
  /** How many documents it has written, so that a caller can tell whether a rejected write left a trace. */
  written = 0;
  private readonly buckets: Buckets;

  constructor(
    private readonly reader: Reader,
    private readonly access: Access,
    private readonly isSharded: boolean,
  ) {
    this.buckets = new Buckets(reader, access, (command) => this.run(command));
  }

  /** Gives how many documents the command matched. */
  async run(command: Document): Promise<number> {
    const { n, writeErrors } = await this.reader.command(command);
    if (writeErrors) throw new StatementError(command.insert ?? command.update ?? command.delete, writeErrors[0]);
    this.written += n;
    return n;
  }

  /** With `joinsInserts`, neighbouring inserts share their commands, and a failure does not say which one failed. */
  async apply(writes: Write[], joinsInserts: boolean): Promise<void> {
    for (const write of writes) write.check();
    for (let at = 0; at < writes.length;) {
      const first = writes[at++];
      if (!this.access.to(first.collection).write) throw forbidden();
      if (first.kind !== 'insert') {
        await (filesOf(first.collection) ? this.buckets.remove(first) : this.change(first));
        continue;
      }
      const run = [first];
      let bytes = first.raw('insert').length;
      for (; joinsInserts && writes[at]?.kind === 'insert' && writes[at].collection === first.collection; at++) {
        bytes += writes[at].raw('insert').length;
        if (bytes > INSERT_BYTES) break;
        run.push(writes[at]);
      }
      await this.insert(first.collection, run);
    }
  }

  private async insert(name: string, all: Write[]): Promise<void> {
    const { read, write } = this.access.to(name) as { read?: Filter; write: Filter };
    const isChunks = Boolean(filesOf(name));
    let readable: object = read?.query ?? NOTHING;
    if (isChunks) {
      const owners = all.map((chunk) => checkId(chunk.document('insert')?.get('files_id') ?? undefined));
      await this.buckets.admitChunks(name, owners);
      readable = { files_id: { $in: owners } };
    }
    const writes = await this.withoutKnown(name, all, readable);
    if (writes.length === 0) return;
    const byId = { _id: { $in: writes.map(({ id }) => id) } };
    // MongoDB keeps an _id unique only within each shard.
    if (this.isSharded && (await this.reader.has(name, [byId]))) {
      throw new StatementError(name, { code: 11000, keyValue: { _id: writes[0].id } });
    }
    for (const { id } of writes) await this.buckets.admitFile(name, id);
    await this.run({ insert: name, documents: writes.map((it) => it.document('insert')) });
    if (isChunks) return;
    const satisfying = (filter: object) => this.reader.find(name, [byId, filter], { projection: { _id: 1 } });
    if (!write.matchesAll || this.isSharded) {
      if (new Set((await satisfying(write.query)).map(identityOf)).size !== writes.length) throw forbidden();
    }
    if (read?.matchesAll || read?.digest === write.digest) return;
    const shown = new Set((await satisfying(readable)).map(identityOf));
    for (const it of writes) {
      if (!shown.has(identityOf(it.raw('insert')))) this.hidden.push({ first: it.seq, last: it.seq });
    }
  }

  /** A document that a device had before it synced is no conflict if the server has the very same. */
  private async withoutKnown(name: string, writes: Write[], readable: object): Promise<Write[]> {
    const ids = writes.filter((write) => write.fields.has('adopt')).map(({ id }) => id);
    if (ids.length === 0) return writes;
    const stored = await this.reader.find(name, [{ _id: { $in: ids } }, readable]);
    const known = new Map(stored.map((doc) => [identityOf(doc), bufferOf(doc)]));
    const isKnown = (doc: Uint8Array) => known.get(identityOf(doc))?.equals(doc);
    return writes.filter((write) => !(write.fields.has('adopt') && isKnown(write.raw('insert'))));
  }

  private async change(write: Write): Promise<void> {
    const { collection: name, kind } = write;
    const rule = this.access.to(name) as { read?: Filter; write: Filter };
    const byId = { _id: is(write.id) };
    // A document that the user cannot read is treated as one that is not there.
    const readable = [byId, rule.read?.query ?? NOTHING];
    const writable = [...readable, rule.write.query];
    if (kind === 'discard') throw forbidden();
    if (kind === 'delete') {
      if (await this.run({ delete: name, deletes: [{ q: { $and: writable }, limit: 1 }] })) {
        return this.buckets.deleteChunks(name, write.id);
      }
      if (await this.reader.has(name, readable)) throw forbidden();
      return;
    }
    if (kind === 'replace') {
      const [current] = await this.reader.find(name, readable);
      if (!current) throw missing();
      if (!bufferOf(current).equals(write.raw('base')))
        throw conflict('the document was changed before this replacement arrived');
    }
    // A filter that matches an array would give `$` its own position, so with a `match` the filters are asked apart.
    const match = write.document('match');
    const guards = match ? [byId, match] : writable;
    if (match) {
      if (!(await this.reader.has(name, writable)))
        throw (await this.reader.has(name, readable)) ? forbidden() : missing();
      if (this.isSharded && (await this.reader.find(name, [byId], { projection: { _id: 1 } })).length > 1)
        throw forbidden();
    }
    const arrayFilters = write.fields.get('arrayFilters');
    const u = (write.document('update') ?? write.document('replace')) as Exact;
    if (
      !(await this.run({
        update: name,
        updates: [{ q: { $and: guards }, u, ...(arrayFilters ? { arrayFilters } : {}) }],
      }))
    ) {
      if (match) throw conflict('the array item that this update names is gone');
      if (await this.reader.has(name, readable)) throw forbidden();
      if (kind === 'upsert') return this.insert(name, [write]);
      throw missing();
    }
    if (!rule.write.matchesAll && !(await this.reader.has(name, [byId, rule.write.query]))) throw forbidden();
  }
}
