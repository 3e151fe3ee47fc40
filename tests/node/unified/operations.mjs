// The unified test format's operations, as calls to the public API. Each takes its entity and its arguments.
import assert from 'node:assert/strict';

const bytesOf = async (stream) => new Uint8Array(await new Response(stream).arrayBuffer());

/** Calls the method with the named arguments in order, and the remaining ones as its options. */
const positional =
  (method, ...names) =>
  (entity, args) => {
    const options = Object.fromEntries(Object.entries(args).filter(([name]) => !names.includes(name)));
    if (options.returnDocument) options.returnDocument = options.returnDocument.toLowerCase();
    const result = entity[method](...names.map((name) => args[name]), options);
    return result?.toArray?.() ?? result;
  };

const SIGNATURES = {
  aggregate: ['pipeline'],
  bulkWrite: ['requests'],
  count: ['filter'],
  countDocuments: ['filter'],
  createCollection: ['collection'],
  createIndex: ['keys'],
  delete: ['id'],
  deleteByName: ['filename'],
  deleteMany: ['filter'],
  deleteOne: ['filter'],
  distinct: ['fieldName', 'filter'],
  dropCollection: ['collection'],
  dropIndex: ['name'],
  abortTransaction: [],
  commitTransaction: [],
  endSession: [],
  startTransaction: [],
  estimatedDocumentCount: [],
  find: ['filter'],
  findOne: ['filter'],
  findOneAndDelete: ['filter'],
  findOneAndReplace: ['filter', 'replacement'],
  findOneAndUpdate: ['filter', 'update'],
  insertMany: ['documents'],
  insertOne: ['document'],
  listCollections: ['filter'],
  listIndexes: [],
  renameByName: ['filename', 'newFilename'],
  replaceOne: ['filter', 'replacement'],
  updateMany: ['filter', 'update'],
  updateOne: ['filter', 'update'],
};

const hasCollection = (runner, { databaseName, collectionName }) =>
  runner.database(databaseName).listCollections({ name: collectionName }).hasNext();

const hasIndex = async (runner, names) =>
  (await hasCollection(runner, names)) &&
  runner.database(names.databaseName).collection(names.collectionName).indexExists(names.indexName);

export const OPERATIONS = {
  ...Object.fromEntries(Object.entries(SIGNATURES).map(([method, names]) => [method, positional(method, ...names)])),
  rename: (entity, { id, newFilename, to, ...options }) =>
    to ? entity.rename(to, options) : entity.rename(id, newFilename),
  runCommand: (db, { command, commandName, ...options }) => db.command(command, options),
  createChangeStream: (watched, { pipeline, ...options }) => watched.watch(pipeline, options).ready(),
  iterateUntilDocumentOrError: (stream) => stream.next(),
  withTransaction: (session, { callback, ...options }, runner) =>
    session.withTransaction(() => runner.perform(callback), options),
  createEntities: (runner, { entities }) => runner.create(entities),
  assertSessionTransactionState: (_, { session, state }) => assert.equal(session.transaction.state, state),
  modifyCollection: (db, { collection, ...options }) => db.command({ collMod: collection, ...options }),
  download: (bucket, { id }) => bytesOf(bucket.openDownloadStream(id)),
  downloadByName: (bucket, { filename, ...options }) => bytesOf(bucket.openDownloadStreamByName(filename, options)),
  // No MD5 is ever written, so there is none to disable.
  upload: (bucket, { filename, source, disableMD5, ...options }) =>
    bucket.upload(filename, Buffer.from(source.$$hexBytes, 'hex'), options),
  assertCollectionExists: async (runner, names) => assert.ok(await hasCollection(runner, names)),
  assertCollectionNotExists: async (runner, names) => assert.ok(!(await hasCollection(runner, names))),
  assertIndexExists: async (runner, names) => assert.ok(await hasIndex(runner, names)),
  assertIndexNotExists: async (runner, names) => assert.ok(!(await hasIndex(runner, names))),
};
