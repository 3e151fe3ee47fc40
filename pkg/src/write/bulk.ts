// insertMany and bulkWrite: everything is encoded at the call, then sent in as few commands as will hold it.

import type { Document } from 'bson';
import { modifierFrom, replacementFrom, requireArray, requireDocument } from '../arguments.js';
import { type Batch, encodeBatches, type Items } from '../bson/encode.js';
import type { Encoder } from '../bson/encoder.js';
import { Place } from '../bson/place.js';
import { Tag } from '../bson/tags.js';
import type { Caller } from '../caller.js';
import { MongoInvalidArgumentError, MongoServerError } from '../errors.js';
import type { Filter } from '../types/filter.js';
import type { BulkWriteOptions, MatchOptions, Sort } from '../types/options.js';
import type { InsertManyResult } from '../types/results.js';
import type { OptionalUnlessRequiredId, WithoutId } from '../types/schema.js';
import type { Update } from '../types/update.js';
import { BulkWriteResult, MongoBulkWriteError, WriteError } from './bulk-result.js';
import { deleteStatement, type Split, updateStatement, writeInserted } from './statements.js';

interface DeleteModel<T> extends MatchOptions {
  filter: Filter<T>;
}

interface UpdateModel<T> extends DeleteModel<T> {
  update: Update<T>;
  upsert?: boolean;
  arrayFilters?: Document[];
}

export type AnyBulkWriteOperation<T = Document> =
  | { insertOne: { document: OptionalUnlessRequiredId<T> } }
  | { updateOne: UpdateModel<T> & { sort?: Sort } }
  | { updateMany: UpdateModel<T> }
  | { replaceOne: DeleteModel<T> & { replacement: WithoutId<T>; upsert?: boolean; sort?: Sort } }
  | { deleteOne: DeleteModel<T> }
  | { deleteMany: DeleteModel<T> };

/** What is known of a bulk write before it is sent. */
interface Bulk {
  caller: Caller;
  ordered: boolean;
  operations: readonly Document[];
  /** The `_id` of each insert, by the index of its operation. */
  ids: Record<number, unknown>;
}

function begin(parent: Caller, operations: readonly Document[], what: string, options?: BulkWriteOptions): Bulk {
  requireArray(operations, what);
  if (operations.length === 0) throw new MongoInvalidArgumentError('Invalid BulkOperation, Batch cannot be empty');
  return { caller: parent.with(options), ordered: options?.ordered !== false, operations, ids: {} };
}

export async function insertMany<T>(
  parent: Caller,
  collection: string,
  documents: readonly Document[],
  options: BulkWriteOptions | undefined,
): Promise<InsertManyResult<T>> {
  const bulk = begin(parent, documents, "insertMany's documents", options);
  const { caller, ids } = bulk;
  const { pkFactory } = caller.settings;
  const { insertedCount, insertedIds } = await execute(bulk, { insert: collection }, 'documents', (encoder, i) => {
    ids[i] = writeInserted(encoder, documents[i], pkFactory);
  });
  return { acknowledged: caller.acknowledged, insertedCount, insertedIds };
}

export function bulkWrite(
  parent: Caller,
  collection: string,
  operations: readonly Document[],
  options: BulkWriteOptions | undefined,
): BulkWriteResult | Promise<BulkWriteResult> {
  const bulk = begin(parent, operations, "bulkWrite's operations", options);
  return execute(bulk, { batchWrite: collection }, 'ops', (encoder, i) => writeOperation(encoder, bulk, i));
}

function writeOperation(encoder: Encoder, { operations, ids, caller }: Bulk, index: number): void {
  const operation = operations[index];
  requireDocument(operation, `operation ${index}`);
  const kinds = Object.keys(operation);
  if (kinds.length !== 1) throw new MongoInvalidArgumentError(`operation ${index} must have one key, like insertOne`);
  const [kind] = kinds;
  const model = operation[kind];
  requireDocument(model, `${kind} in operation ${index}`);
  if (kind !== 'insertOne') {
    const [statement, unknown] = statementFor(kind, model, caller.settings.ignoreUndefined);
    const field = kind.startsWith('delete') ? 'delete' : 'update';
    encoder.document({ [field]: { ...unknown, ...statement } }, Place.Operation, 0);
    return;
  }
  const start = encoder.open();
  encoder.tag(encoder.name('insert'), Tag.Document);
  ids[index] = writeInserted(encoder, model.document, caller.settings.pkFactory);
  encoder.close(start);
}

function statementFor(kind: string, { filter, ...model }: Document, ignoreUndefined: boolean): Split {
  switch (kind) {
    case 'updateOne':
    case 'updateMany': {
      const { update, ...options } = model;
      return updateStatement(filter, modifierFrom(update, ignoreUndefined), kind === 'updateMany', options);
    }
    case 'replaceOne': {
      const { replacement, ...options } = model;
      return updateStatement(filter, replacementFrom(replacement), false, options);
    }
    case 'deleteOne':
    case 'deleteMany':
      return deleteStatement(filter, kind === 'deleteOne' ? 1 : 0, model);
    default:
      throw new MongoInvalidArgumentError(
        `bulkWrite has no '${kind}', only insertOne, updateOne, updateMany, replaceOne, deleteOne and deleteMany`,
      );
  }
}

function execute(bulk: Bulk, head: Document, field: string, write: Items['write']) {
  const { caller, operations, ids } = bulk;
  const items = { field, count: operations.length, write };
  const batches = encodeBatches(caller.asWrite(head), items, caller.settings.ignoreUndefined);
  const fresh = () => Object.assign(new BulkWriteResult(), { insertedIds: ids });
  // The first is sent here, so that a closed handle or a bad option is an error even under { w: 0 }.
  const first = caller.send(batches[0].command);
  return caller.outcome(collect(bulk, batches, first, fresh()), fresh);
}

async function collect(bulk: Bulk, batches: Batch[], first: Document | Promise<Document>, result: BulkWriteResult) {
  const { length } = bulk.operations;
  const errors = result.getWriteErrors();
  /** Throws, having forgotten the ids of the inserts that failed or were not tried. */
  const fail = (report: Document, firstUntried: number) => {
    for (let index = length - 1; index >= firstUntried; index--) delete result.insertedIds[index];
    for (const { index } of errors) delete result.insertedIds[index];
    throw new MongoBulkWriteError(report, result);
  };
  for (const { command, offset } of batches) {
    try {
      add(result, await (offset === 0 ? first : bulk.caller.send(command)), offset, bulk.operations);
    } catch (error) {
      if (offset > 0 && error instanceof MongoServerError) fail(error.errorResponse, offset);
      throw error;
    }
    if (bulk.ordered && errors.length > 0) fail(errors[0].err, errors[0].index);
  }
  if (errors.length > 0) fail(errors[0].err, length);
  return result;
}

/** Takes the reply of an `insert` or of a `batchWrite`. */
function add(result: BulkWriteResult, reply: Document, offset: number, operations: readonly Document[]): void {
  result.insertedCount += Number(reply.nInserted ?? reply.n);
  result.matchedCount += Number(reply.nMatched ?? 0);
  result.modifiedCount += Number(reply.nModified ?? 0);
  result.deletedCount += Number(reply.nRemoved ?? 0);
  for (const { index, _id } of reply.upserted ?? []) {
    result.upsertedIds[offset + Number(index)] = _id;
    result.upsertedCount++;
  }
  for (const error of reply.writeErrors ?? []) {
    const index = offset + Number(error.index);
    result.getWriteErrors().push(new WriteError({ ...error, index, op: operations[index] }));
  }
}
