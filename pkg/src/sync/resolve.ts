// Hands conflicts to the app's `resolve`, and stores what it gives as a new write.

import type { Document } from 'bson';
import { requireDocument } from '../arguments.js';
import { spelling } from '../bson/encode.js';
import type { Caller } from '../caller.js';
import { Db } from '../db.js';
import { MongoInvalidArgumentError } from '../errors.js';
import { entriesOf } from './kept.js';
import { chunksOf, filesOf } from './protocol.js';
import type { Resolver } from './types.js';

/** Thrown to abort the transaction when the app gives no merge. */
const DECLINED = Symbol('declined');

export class Resolvers {
  private readonly byCollection: Map<string, Resolver>;
  /** The last conflict that has had its turn. Asking again about one that stayed listed would give the same answer. */
  private last = { client: '', number: 0 };
  private latest: Promise<unknown> = Promise.resolve();
  private queued: Promise<void> | undefined;
  /** How many merges it has stored. */
  merges = 0;

  constructor(
    private readonly caller: Caller,
    resolve: Record<string, Resolver>,
  ) {
    requireDocument(resolve, "'resolve'");
    this.byCollection = new Map(Object.entries(resolve));
    for (const [name, resolver] of this.byCollection) {
      if (typeof resolver !== 'function') throw new MongoInvalidArgumentError(`resolve.${name} must be a function`);
      if (chunksOf(name) ?? filesOf(name))
        throw new MongoInvalidArgumentError(`the files of '${name}' cannot be merged`);
    }
  }

  /** Resolves when every conflict that is listed now has had its turn. */
  run(): Promise<void> {
    this.queued ??= this.latest.then(() => {
      this.queued = undefined;
      return this.byCollection.size > 0 ? this.mergeAll() : undefined;
    });
    this.latest = this.queued.catch(() => {});
    return this.queued;
  }

  private async mergeAll(): Promise<void> {
    const { client, schemaVersion } = await this.caller.run({ syncState: 1 });
    // After storage was cleared, the numbers start again.
    const after = client === this.last.client ? this.last.number : 0;
    for await (const entry of entriesOf(this.caller, 'conflicts', after)) {
      this.last = { client, number: entry.number };
      const resolver = this.byCollection.get(entry.c);
      // The app's function is not written for the shape that documents had before a migration.
      if (!resolver || entry.schemaVersion !== schemaVersion) continue;
      await this.merge(entry, resolver).catch((error) => {
        if (error === DECLINED || this.caller.connection.isClosed) return;
        console.error(`satcheldb: resolve.${entry.c} failed, so its conflict stays listed`, error);
      });
    }
  }

  /** One commit dismisses the conflict and stores the merge, so of several tabs only one merges it. */
  private async merge({ number, c, id, base, mine, theirs }: Document, resolver: Resolver): Promise<void> {
    await new Db(this.caller).transaction(async (tx) => {
      if ((await tx.command({ dismissSync: [number] })).n === 0) return;
      const [collection, filter] = [tx.collection<Document>(c), { _id: { $eq: id } }];
      const current = await collection.findOne(filter);
      // It has expired or was deleted since, which the app would take for this device's own delete.
      if (mine && !current) throw DECLINED;
      const given = new Map(Object.entries(current ?? {}).map(([name, value]) => [name, spelling(value)]));
      const merged = await resolver({ base, mine: current, theirs });
      if (merged === undefined) throw DECLINED;
      if (merged === null) return void (await collection.deleteOne(filter));
      // A field that the app has only passed on keeps its stored type, such as a Long that it was given as a number.
      const exact = await collection.findOne(filter, { promoteValues: false, bsonRegExp: true });
      requireDocument(merged, 'the merged document');
      const fields = new Map<string, unknown>(merged instanceof Map ? merged : Object.entries(merged));
      for (const [name, value] of fields) if (given.get(name) === spelling(value)) fields.set(name, exact?.[name]);
      await collection.replaceOne(filter, fields, { upsert: true });
    });
    this.merges++;
  }
}
