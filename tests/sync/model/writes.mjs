// The kinds of write. Each has the call that an app makes, and what that call means in plain JavaScript.
//
// A write is plain data: `{ kind, collection, id, token, version }`, some random values, and `before`, the document
// that its author saw. `version` is the schema version of the author's code. The meaning takes the version of the
// documents that it meets, which is higher if the server was migrated while the write waited.
import { CHUNK_BYTES, contentsOf, nameFields, newDocument, priceUnit } from './documents.mjs';

const without = (doc, name) => Object.fromEntries(Object.entries(doc).filter(([key]) => key !== name));
const tagged = (doc, token) => ({ ...doc, tags: [...doc.tags, token] });

const SAME_REVISION = {
  filter: ({ before }) => ({ revision: before.revision }),
  matches: (doc, { before }) => doc.revision === before.revision,
};

/** Sets fields whose values do not depend on the document. */
const setting = (fieldsOf) => ({
  update: (write) => ({ $set: fieldsOf(write, write.version) }),
  apply: (doc, write, version) => ({ ...doc, ...fieldsOf(write, version) }),
});

const setText = setting(({ token }) => ({ text: token }));

const replace = {
  replacement: (write) => newDocument(write, write.version),
  apply: (_, write, version) => newDocument(write, version),
};

const remove = { call: (collection, filter) => collection.deleteOne(filter), apply: () => null, deletes: true };

const sell = {
  update: ({ token }) => ({ $inc: { stock: -1 }, $push: { tags: token } }),
  apply: (doc, { token }) => ({ ...tagged(doc, token), stock: doc.stock - 1 }),
};

/**
 * - `filter` and `matches`: a guard, beside the `_id`.
 * - `update`, `replacement` or `call`: the call.
 * - `apply(doc, write, version)`: the document afterwards, or null.
 * - `create(write, version)`: the document that it makes where there is none. With `apply` too, it is an upsert.
 * - `isComputed`: its result was worked out on the device, so the server may refuse it for a changed document.
 */
export const KINDS = {
  insert: {
    call: (collection, _, write) => collection.insertOne(newDocument(write, write.version)),
    create: newDocument,
  },
  upsert: {
    ...setText,
    update: (write) => ({
      $set: { text: write.token },
      $setOnInsert: without(without(newDocument(write, write.version), '_id'), 'text'),
    }),
    create: newDocument,
  },
  upsertWhole: { ...replace, create: newDocument },
  setText,
  setRemark: setting(({ token }) => ({ remark: token })),
  // Only a large write is merged past the writes to other documents.
  setLongText: setting(({ token }) => ({ longText: token.padEnd(4200) })),
  setName: setting(({ collection, token }, version) => nameFields(collection, token, version)),
  setPrice: setting(({ collection, amount }, version) => ({ price: amount * priceUnit(collection, version) })),
  setCode: setting(({ code }) => ({ code })),
  setSlot: setting(({ slot }) => ({ slot })),
  setExpiry: setting(({ until }) => ({ until })),
  // A text index cannot hold a document in a language that it does not know.
  setLanguage: setting(() => ({ language: 'unknown' })),
  reopen: setting(() => ({ state: 'open' })),
  unsetRemark: { update: () => ({ $unset: { remark: 1 } }), apply: (doc) => without(doc, 'remark') },
  push: { update: ({ token }) => ({ $push: { tags: token } }), apply: (doc, { token }) => tagged(doc, token) },
  addToSet: { update: ({ token }) => ({ $addToSet: { tags: token } }), apply: (doc, { token }) => tagged(doc, token) },
  pop: { update: () => ({ $pop: { tags: 1 } }), apply: (doc) => ({ ...doc, tags: doc.tags.slice(0, -1) }) },
  // It also removes the tags that its author has not seen.
  pull: {
    update: () => ({ $pull: { tags: { $gte: '#b' } } }),
    apply: (doc) => ({ ...doc, tags: doc.tags.filter((tag) => tag < '#b') }),
  },
  rename: {
    update: () => ({ $rename: { remark: 'text' } }),
    apply: (doc) => ('remark' in doc ? { ...without(doc, 'remark'), text: doc.remark } : doc),
  },
  restock: { update: () => ({ $inc: { stock: 1 } }), apply: (doc) => ({ ...doc, stock: doc.stock + 1 }) },
  raisePrice: {
    update: ({ collection, version }) => ({ $inc: { price: priceUnit(collection, version) } }),
    apply: (doc, { collection }, version) => ({ ...doc, price: doc.price + priceUnit(collection, version) }),
  },
  sell: { ...sell, filter: () => ({ stock: { $gt: 0 } }), matches: (doc) => doc.stock > 0 },
  sellByExpression: {
    ...sell,
    filter: () => ({ $expr: { $gte: [{ $subtract: ['$stock', 1] }, 0] } }),
    matches: (doc) => doc.stock > 0,
  },
  revise: {
    ...SAME_REVISION,
    update: ({ token }) => ({ $inc: { revision: 1 }, $set: { text: token } }),
    apply: (doc, { token }) => ({ ...doc, revision: doc.revision + 1, text: token }),
  },
  // Where another device has closed it first, the guard fails but the write would change nothing.
  close: {
    ...setting(() => ({ state: 'closed' })),
    filter: () => ({ state: 'open' }),
    matches: (doc) => doc.state === 'open',
  },
  setTextIfOpen: { ...setText, filter: () => ({ state: 'open' }), matches: (doc) => doc.state === 'open' },
  // Its guard is on a field that a migration changes.
  setTextAtPrice: {
    ...setText,
    filter: ({ before }) => ({ price: before.price }),
    matches: (doc, { collection, before, version: own }, version) =>
      doc.price * priceUnit(collection, own) === before.price * priceUnit(collection, version),
  },
  pushByPipeline: {
    update: ({ token }) => [{ $set: { tags: { $concatArrays: ['$tags', [token]] } } }],
    apply: (doc, { token }) => tagged(doc, token),
    isComputed: true,
  },
  // Two devices get the same result from this one, and the server must not take the second for a repeat.
  restockByPipeline: {
    update: () => [{ $set: { stock: { $add: ['$stock', 1] } } }],
    apply: (doc) => ({ ...doc, stock: doc.stock + 1 }),
    isComputed: true,
  },
  replace,
  replaceRevision: { ...replace, ...SAME_REVISION },
  delete: remove,
  deleteRevision: { ...remove, ...SAME_REVISION },

  upload: {
    call(_, __, write, bucket) {
      const { filename, metadata } = KINDS.upload.create(write);
      return bucket.upload(filename, contentsOf(metadata), { id: write.id, metadata, chunkSizeBytes: CHUNK_BYTES });
    },
    create: ({ id, token, amount }) => ({ _id: id, filename: token, metadata: { origin: token, repeats: amount } }),
  },
  renameFile: setting(({ token }) => ({ filename: token })),
  deleteFile: { ...remove, call: (_, __, { id }, bucket) => bucket.delete(id) },

  /** What `resolve` returned. The link writes it. */
  merge: { apply: (_, { after }) => after },
};

/** Makes the call, on a device or with the official driver. */
export function perform(db, bucket, write) {
  const kind = KINDS[write.kind];
  const collection = db.collection(write.collection);
  const filter = { _id: write.id, ...kind.filter?.(write) };
  const options = { upsert: kind.create !== undefined };
  if (kind.call) return kind.call(collection, filter, write, bucket);
  if (kind.replacement) return collection.replaceOne(filter, kind.replacement(write), options);
  return collection.updateOne(filter, kind.update(write), options);
}

/** Whether it makes sense for an author who sees `write.before`. */
export function fits(write) {
  const { create, apply, matches } = KINDS[write.kind];
  if (!write.before) return create !== undefined;
  return apply !== undefined && (matches?.(write.before, write, write.version) ?? true);
}

export const originOf = (doc) => doc?.origin ?? doc?.metadata?.origin;

export const describe = ({ kind, collection, id, token }) => `${token} ${kind} ${collection}/${id}`;
