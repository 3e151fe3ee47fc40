// Writes of one statement: the command, and the driver's result for its reply.

import type { Document } from 'bson';
import { filterFrom, projectionFrom, sortFrom } from '../arguments.js';
import { encodeBatches } from '../bson/encode.js';
import type { Encoder } from '../bson/encoder.js';
import type { Caller } from '../caller.js';
import { MongoInvalidArgumentError, MongoServerError } from '../errors.js';
import type { FindOneAndUpdateOptions } from '../types/options.js';
import type { DeleteResult, InsertOneResult, UpdateResult } from '../types/results.js';
import type { InferIdType, Untyped } from '../types/schema.js';
import { type Split, writeInserted } from './statements.js';

/** Turns a reply into a result, or throws its write error. Under `{ w: 0 }` the result is made from no reply. */
function settle<T>(caller: Caller, sent: Document | Promise<Document>, result: (reply: Document) => T): T | Promise<T> {
  const checked = Promise.resolve(sent).then((reply) => {
    if (reply.writeErrors?.length) throw new MongoServerError(reply.writeErrors[0]);
    return result(reply);
  });
  return caller.outcome(checked, () => result({ n: 0, nModified: 0, value: null, ok: 1 }));
}

export function insertOne<T>(caller: Caller, collection: string, document: unknown) {
  const { pkFactory, ignoreUndefined } = caller.settings;
  const result = { acknowledged: caller.acknowledged } as InsertOneResult<T>;
  const write = (encoder: Encoder) => {
    result.insertedId = writeInserted(encoder, document, pkFactory) as InferIdType<T>;
  };
  const head = caller.asWrite({ insert: collection });
  const [{ command }] = encodeBatches(head, { field: 'documents', count: 1, write }, ignoreUndefined);
  return settle(caller, caller.send(command), () => result);
}

export function update<T>(parent: Caller, collection: string, [statement, options]: Split) {
  const caller = parent.with(options);
  return settle(caller, caller.write({ update: collection, updates: [statement] }), (reply): UpdateResult<T> => {
    const upserted = reply.upserted?.[0];
    return {
      acknowledged: caller.acknowledged,
      matchedCount: upserted ? 0 : Number(reply.n),
      modifiedCount: Number(reply.nModified),
      upsertedCount: upserted ? 1 : 0,
      upsertedId: upserted ? upserted._id : null,
    };
  });
}

export function remove(parent: Caller, collection: string, [statement, options]: Split) {
  const caller = parent.with(options);
  const result = (reply: Document): DeleteResult => ({
    acknowledged: caller.acknowledged,
    deletedCount: Number(reply.n),
  });
  return settle(caller, caller.write({ delete: collection, deletes: [statement] }), result);
}

/** `change` is the update or replacement; without one, the document is removed. */
export function findAndModify(
  parent: Caller,
  collection: string,
  filter: unknown,
  change: unknown,
  options: FindOneAndUpdateOptions | undefined,
): Untyped {
  const { sort, projection, returnDocument = 'before', includeResultMetadata, ...rest } = options ?? {};
  if (returnDocument !== 'before' && returnDocument !== 'after') {
    throw new MongoInvalidArgumentError("returnDocument must be either 'before' or 'after'");
  }
  const caller = parent.with(rest);
  const sent = caller.write({
    findAndModify: collection,
    query: filterFrom(filter),
    sort: sortFrom(sort),
    fields: projectionFrom(projection),
    update: change,
    remove: change === undefined,
    new: returnDocument === 'after',
  });
  return settle(caller, sent, (reply) => (includeResultMetadata ? reply : reply.value));
}
