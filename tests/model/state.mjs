// The model: what the database must hold, in plain maps, and the queries whose answers follow from it.
import { same } from './check.mjs';

export const LOG_MAX = 6;
export const TTL_MS = 60_000;

/** Documents are never changed in place, so a copy of the maps is a snapshot. */
export class State {
  items = new Map();
  sessions = new Map();
  /** Oldest first. */
  log = [];
  /** The size of each file by its id. */
  files = new Map();
  /** How many change events `items` has had. */
  changes = 0;

  copy() {
    const { items, sessions, log, files, changes } = this;
    const copies = { items: new Map(items), sessions: new Map(sessions), log: [...log], files: new Map(files) };
    return Object.assign(new State(), copies, { changes });
  }

  /** Stores an item, or deletes it for undefined. */
  setItem(id, item) {
    this.changes++;
    if (item) this.items.set(id, item);
    else this.items.delete(id);
  }
}

export const byId = (documents) => [...documents.values()].sort((a, b) => a._id - b._id);
export const isExpired = ({ at }) => at !== undefined && at.getTime() + TTL_MS <= Date.now();
export const contentsOf = (id, size) => new Uint8Array(size).fill(id % 251);

const byScore = (items) => byId(items).sort((a, b) => a.score - b.score);
const allOf = (name, db) => db.collection(name).find().sort({ _id: 1 });

/** Each makes a cursor, and the rows that it must give. Expired rows are left for the caller to take out. */
export const QUERIES = {
  all: { cursor: (db) => allOf('items', db), rows: ({ items }) => byId(items) },
  range: {
    cursor: (db) => db.collection('items').find({ score: { $gte: 20 } }, { sort: { score: 1, _id: 1 } }),
    rows: ({ items }) => byScore(items).filter(({ score }) => score >= 20),
  },
  top: {
    cursor: (db) => db.collection('items').find({}, { sort: { score: 1, _id: 1 }, skip: 2, limit: 12 }),
    rows: ({ items }) => byScore(items).slice(2, 14),
  },
  tagged: {
    cursor: (db) => db.collection('items').find({ tags: { $in: [1, 2] } }, { sort: { _id: 1 } }),
    rows: ({ items }) => byId(items).filter(({ tags }) => tags.includes(1) || tags.includes(2)),
  },
  joined: {
    cursor: (db) =>
      db
        .collection('items')
        .aggregate([
          { $sort: { _id: 1 } },
          { $lookup: { from: 'items', localField: 'score', foreignField: 'score', as: 'peers' } },
          { $project: { peers: { $size: '$peers' } } },
        ]),
    rows: ({ items }) =>
      byId(items).map(({ _id, score }) => ({ _id, peers: byId(items).filter((peer) => peer.score === score).length })),
  },
  log: { cursor: (db) => db.collection('log').find(), rows: ({ log }) => log },
  sessions: { cursor: (db) => allOf('sessions', db), rows: ({ sessions }) => byId(sessions) },
};

export const rowsNow = (query, state) => QUERIES[query].rows(state).filter((row) => !isExpired(row));

/** Checks every collection and file of `db`. */
export async function checkAll(app, db, state, what) {
  for (const query of ['all', 'range', 'tagged', 'log', 'sessions']) {
    same(await QUERIES[query].cursor(db).toArray(), rowsNow(query, state), `${what}, ${query}`);
  }
  const bucket = new app.GridFSBucket(db);
  const ids = (await bucket.find().toArray()).map(({ _id }) => _id);
  same(new Set(ids).symmetricDifference(new Set(state.files.keys())).size, 0, `${what}, files that differ`);
  for (const [id, size] of state.files) {
    const [bytes, [byte]] = [new Uint8Array(await (await bucket.download(id)).arrayBuffer()), contentsOf(id, 1)];
    same([bytes.length, bytes.every((found) => found === byte)], [size, true], `${what}, file ${id}`);
  }
}
