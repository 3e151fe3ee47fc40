// The app that the model test plays: its collections, its documents and their migrations.
//
// Every text that a write stores is a token such as `#a12`, which no other write uses. So the tokens that a document
// loses show whose work a write destroyed, and the tokens in a rejection or a conflict show whose work was kept.

/** Migrated, and with a unique `code` on the server. */
export const ITEMS = 'items';
/** Some devices merge its conflicts with `resolve`. */
export const NOTES = 'notes';
/** Expires at `until`. */
export const SESSIONS = 'sessions';
export const FILES = 'fs.files';
export const CHUNKS = 'fs.chunks';
/** One document, which the test changes to learn when a device has caught up. */
export const MARKS = 'marks';

export const COLLECTIONS = [ITEMS, NOTES, SESSIONS, FILES];
export const SYNCED = [...COLLECTIONS, MARKS];

export const DAY_MS = 86_400_000;
export const CHUNK_BYTES = 8;
export const LATEST_VERSION = 2;

export const tokensOf = (value) => JSON.stringify(value ?? null).match(/#[a-z]+\d+/g) ?? [];

/** A file's contents follow from its document, so that a chunk of another upload shows. */
export const contentsOf = ({ origin, repeats }) => `${origin};`.repeat(repeats);

/** Neither migration may run twice: the first would multiply again, and the second would set the names to null. */
const MIGRATIONS = {
  1: (tx) => tx.collection(ITEMS).updateMany({}, { $mul: { price: 100 }, $push: { migrated: 1 } }),
  2: (tx) =>
    tx
      .collection(ITEMS)
      .updateMany({}, [
        { $set: { names: { $split: ['$name', ' '] }, migrated: { $concatArrays: ['$migrated', [2]] } } },
        { $unset: 'name' },
      ]),
};

/** The `migrations` option of a release of the app, for a device or for the handler. */
export const migrationsUpTo = (version) =>
  Object.fromEntries(Object.entries(MIGRATIONS).filter(([number]) => number <= version));

/** What the migrations mean, in plain JavaScript. */
export function migrate(collection, doc, from, to) {
  if (collection !== ITEMS || !doc || from >= to) return doc;
  const next = { ...doc, migrated: [...doc.migrated, from + 1] };
  if (from === 0) {
    next.price *= 100;
  } else {
    next.names = doc.name?.split(' ') ?? null;
    delete next.name;
  }
  return migrate(collection, next, from + 1, to);
}

export const priceUnit = (collection, version) => (collection === ITEMS && version >= 1 ? 100 : 1);

export const nameFields = (collection, token, version) =>
  collection === ITEMS && version >= 2 ? { names: [token, 'tea'] } : { name: `${token} tea` };

/** A new document for a write. `origin` names the insert that made it, and a replacement keeps it. */
export function newDocument({ collection, id, token, code, slot, until, before }, version) {
  const doc = {
    _id: id,
    origin: before?.origin ?? token,
    text: token,
    name: `${token} tea`,
    tags: [token],
    stock: 1,
    revision: 0,
    state: 'open',
    price: 3,
    code,
    slot,
    migrated: [],
    ...(collection === SESSIONS && { until }),
  };
  return migrate(collection, doc, 0, version);
}
