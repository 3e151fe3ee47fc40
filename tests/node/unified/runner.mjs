// Runs one case of MongoDB's unified test format. There is no wire protocol, so `expectEvents` is not checked.
import assert from 'node:assert/strict';
import { GridFSBucket, MongoServerError, open } from 'satcheldb';
import { match } from './match.mjs';
import { OPERATIONS } from './operations.mjs';

const SERVER_VERSION = '8.3.7';

const compareVersions = (a, b) => a.localeCompare(b, 'en', { numeric: true });

/** Whether a replica set of the version that satcheldb follows would run the case. */
export const applies = (requirements) =>
  !requirements ||
  requirements.some(
    ({ minServerVersion = '0', maxServerVersion = '999', topologies = ['replicaset'], serverless }) =>
      compareVersions(minServerVersion, SERVER_VERSION) <= 0 &&
      compareVersions(maxServerVersion, SERVER_VERSION) >= 0 &&
      topologies.includes('replicaset') &&
      serverless !== 'require',
  );

function checkError(error, expected, entities) {
  const { isError, isClientError, errorCode, errorContains, errorResponse, expectResult, ...unknown } = expected;
  assert.deepEqual(unknown, {});
  if (!/^(Mongo|BSON)/.test(error.name)) throw error;
  if (isClientError !== undefined) assert.equal(error instanceof MongoServerError, !isClientError, error.message);
  if (errorCode) assert.equal(error.code, Number(errorCode), error.message);
  if (errorContains) assert.ok(error.message.toLowerCase().includes(errorContains.toLowerCase()), error.message);
  if (errorResponse) match(errorResponse, error.errorResponse, 'errorResponse', entities, true);
  if (expectResult) match(expectResult, error.result, 'result', entities, true);
}

async function perform(operation, entities) {
  const { name, object, expectError, expectResult, saveResultAsEntity, ignoreResultAndError } = operation;
  const outcome = (async () => OPERATIONS[name](entities[object], operation.arguments ?? {}))();
  if (ignoreResultAndError) return Promise.allSettled([outcome]);
  if (expectError) {
    return outcome.then(
      () => assert.fail(`${name} did not fail`),
      (error) => checkError(error, expectError, entities),
    );
  }
  const result = await outcome;
  if (expectResult !== undefined) match(expectResult, result, name, entities, true);
  if (saveResultAsEntity) entities[saveResultAsEntity] = result;
}

export async function runCase(t, file, { operations, outcome = [] }) {
  const database = (name) => {
    const db = open(name, { storage: 'memory' });
    t.after(() => db.close());
    return db;
  };
  const entities = { testRunner: { database } };
  for (const { database: db, collection, bucket } of file.createEntities) {
    if (db) entities[db.id] = database(db.databaseName);
    if (bucket) entities[bucket.id] = new GridFSBucket(entities[bucket.database], bucket.bucketOptions);
    if (collection) {
      const { id, collectionName, collectionOptions } = collection;
      const writeConcern = collectionOptions?.writeConcern && { w: Number(collectionOptions.writeConcern.w) };
      entities[id] = entities[collection.database].collection(collectionName, { ...collectionOptions, writeConcern });
    }
  }
  for (const { databaseName, collectionName, documents } of file.initialData ?? []) {
    const collection = await database(databaseName).createCollection(collectionName);
    if (documents.length > 0) await collection.insertMany(documents);
  }
  for (const operation of operations) await perform(operation, entities);
  for (const { databaseName, collectionName, documents } of outcome) {
    const stored = await database(databaseName).collection(collectionName).find().sort('_id').toArray();
    match(documents, stored, collectionName, entities, false);
  }
}
