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
    return result.toArray?.() ?? result;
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
  rename: ['id', 'newFilename'],
  renameByName: ['filename', 'newFilename'],
  replaceOne: ['filter', 'replacement'],
  updateMany: ['filter', 'update'],
  updateOne: ['filter', 'update'],
};

export const OPERATIONS = {
  ...Object.fromEntries(Object.entries(SIGNATURES).map(([method, names]) => [method, positional(method, ...names)])),
  modifyCollection: (db, { collection, ...options }) => db.command({ collMod: collection, ...options }),
  download: (bucket, { id }) => bytesOf(bucket.openDownloadStream(id)),
  downloadByName: (bucket, { filename, ...options }) => bytesOf(bucket.openDownloadStreamByName(filename, options)),
  // No MD5 is ever written, so there is none to disable.
  upload: (bucket, { filename, source, disableMD5, ...options }) =>
    bucket.upload(filename, Buffer.from(source.$$hexBytes, 'hex'), options),
  async assertCollectionExists(runner, { databaseName, collectionName }) {
    assert.ok(await runner.database(databaseName).listCollections({ name: collectionName }).hasNext());
  },
};
