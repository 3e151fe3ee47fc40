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
  const { isError, isClientError, errorCode, errorContains, errorResponse, expectResult, ...more } = expected;
  const { errorCodeName, errorLabelsContain = [], errorLabelsOmit = [], ...unknown } = more;
  assert.deepEqual(unknown, {});
  if (!/^(Mongo|BSON)/.test(error.name)) throw error;
  if (isClientError !== undefined) assert.equal(error instanceof MongoServerError, !isClientError, error.message);
  if (errorCode) assert.equal(error.code, Number(errorCode), error.message);
  if (errorCodeName) assert.equal(error.codeName, errorCodeName, error.message);
  for (const label of errorLabelsContain) assert.ok(error.hasErrorLabel(label), `no label ${label}`);
  for (const label of errorLabelsOmit) assert.ok(!error.hasErrorLabel(label), `the label ${label}`);
  if (errorContains) assert.ok(error.message.toLowerCase().includes(errorContains.toLowerCase()), error.message);
  if (errorResponse) match(errorResponse, error.errorResponse, 'errorResponse', entities, true);
  if (expectResult) match(expectResult, error.result, 'result', entities, true);
}

async function perform(operation, entities) {
  const { name, object, expectError, expectResult, saveResultAsEntity, ignoreResultAndError } = operation;
  const args = { ...operation.arguments };
  if (args.session) args.session = entities[args.session];
  const outcome = (async () => OPERATIONS[name](entities[object], args, entities.testRunner))();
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
  const create = (list) => {
    for (const { database: db, collection, bucket, session } of list) {
      if (db) entities[db.id] = database(db.databaseName);
      if (bucket) entities[bucket.id] = new GridFSBucket(entities[bucket.database], bucket.bucketOptions);
      // A session belongs to a database here, and these files use only their first.
      if (session) entities[session.id] = database(firstDatabase).startSession(session.sessionOptions);
      if (collection) {
        const { id, collectionName, collectionOptions } = collection;
        entities[id] = entities[collection.database].collection(collectionName, collectionOptions);
      }
    }
  };
  const performAll = async (list) => {
    for (const operation of list) await perform(operation, entities);
  };
  const entities = { testRunner: { database, create, perform: performAll } };
  const firstDatabase = file.createEntities.find((entity) => entity.database).database.databaseName;
  create(file.createEntities);
  for (const { databaseName, collectionName, documents } of file.initialData ?? []) {
    const collection = await database(databaseName).createCollection(collectionName);
    if (documents.length > 0) await collection.insertMany(documents);
  }
  await performAll(operations);
  for (const { databaseName, collectionName, documents } of outcome) {
    const stored = await database(databaseName).collection(collectionName).find().sort('_id').toArray();
    match(documents, stored, collectionName, entities, false);
  }
}
