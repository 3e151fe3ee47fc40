// A database on a real replica set and a sync handler for it. One seed after another uses it, since making
// collections takes longer than a seed does.
import assert from 'node:assert/strict';
import { BSON } from 'mongodb';
import { CHUNKS, ITEMS, MARKS, migrationsUpTo, SESSIONS, SYNCED } from './documents.mjs';

const USER = 'ann';
export const CLIENTS = 'satchel.clients';
/** The checkpoints' key may stay, and to delete it would end the change stream. */
const KEYS = 'satchel.keys';

/** The test expires documents itself, at moments that the seed chooses. */
export const MONGOD_ARGS = ['--setParameter', 'ttlMonitorEnabled=false'];

export class Server {
  /** Goes up whenever anything may have changed, and is stored before the next pull. */
  #mark = 0;
  #storedMark;
  #handler;
  faults = [];

  constructor(db, createSyncHandler) {
    Object.assign(this, { db, createSyncHandler });
  }

  async create() {
    for (const name of SYNCED)
      await this.db.createCollection(name, { changeStreamPreAndPostImages: { enabled: true } });
    await this.db.collection(ITEMS).createIndex({ code: 1 }, { unique: true });
    await this.db.collection(SESSIONS).createIndex({ until: 1 }, { expireAfterSeconds: 0 });
    await this.db.collection(CHUNKS).createIndex({ files_id: 1, n: 1 }, { unique: true });
    return this;
  }

  /** Leaves only `documents`, which are by collection. */
  async reset(documents) {
    const collections = await this.db.listCollections({ name: { $ne: KEYS } }, { nameOnly: true }).toArray();
    const namespace = (name) => `${this.db.databaseName}.${name}`;
    const deletes = collections.map(({ name }) => ({ name: 'deleteMany', namespace: namespace(name), filter: {} }));
    const inserts = Object.entries(documents).flatMap(([name, docs]) =>
      docs.map((document) => ({ name: 'insertOne', namespace: namespace(name), document })),
    );
    await this.db.client.bulkWrite([...deletes, ...inserts]);
    this.faults = [];
    this.noteChange();
  }

  /** Starts a new handler, as a deployment would, and waits for its migrations. With no version it has none. */
  async start(version) {
    await this.stop();
    const collections = Object.fromEntries(SYNCED.map((name) => [name, { read: {}, write: {} }]));
    this.#handler = this.createSyncHandler({
      db: this.db,
      authorize: () => ({ user: USER, collections }),
      onError: (error) => this.faults.push(error),
      requestsPerSecond: 1e6,
      ...(version !== undefined && { migrations: migrationsUpTo(version) }),
    });
    this.noteChange();
    if (version === undefined) return;
    const header = { protocol: 2, op: 'pull', client: 'probe', collections: SYNCED, schemaVersion: version };
    const probe = { body: BSON.serialize(header), headers: { 'content-type': 'application/bson' } };
    for (let answer; answer?.status !== 200;) answer = await this.answer(probe);
  }

  async stop() {
    await this.#handler?.close();
  }

  async answer({ body, headers }) {
    const response = await this.#handler(new Request('http://127.0.0.1/sync', { method: 'POST', body, headers }));
    const bytes = Buffer.from(await response.arrayBuffer());
    assert.ok(this.faults.length === 0, `the handler met a fault\n${this.faults[0]?.stack}`);
    const header = response.ok ? BSON.deserialize(bytes, { allowObjectSmallerThanBufferSize: true }) : undefined;
    return { status: response.status, headers: response.headers, bytes, header };
  }

  noteChange() {
    this.#mark++;
  }

  /** A device that has this mark has every change so far. */
  async mark() {
    if (this.#storedMark !== this.#mark) {
      await this.db.collection(MARKS).replaceOne({ _id: 0 }, { mark: this.#mark }, { upsert: true });
      this.#storedMark = this.#mark;
    }
    return this.#mark;
  }

  /** How far a client's writes have come, and which were rejected. */
  async recordOf(client) {
    const record = await this.db.collection(CLIENTS).findOne({ _id: JSON.stringify([USER, client]) });
    return { seq: 0, outcomes: [], ...record };
  }

  /** The documents of several collections, by collection and in order of `_id`, in one round trip. */
  async read(names) {
    const tag = (name) => [{ $sort: { _id: 1 } }, { $project: { _id: 0, name: { $literal: name }, doc: '$$ROOT' } }];
    const [first, ...others] = names;
    const pipeline = [...tag(first), ...others.map((coll) => ({ $unionWith: { coll, pipeline: tag(coll) } }))];
    const rows = await this.db.collection(first).aggregate(pipeline).toArray();
    return Object.fromEntries(
      names.map((name) => [name, rows.filter((row) => row.name === name).map(({ doc }) => doc)]),
    );
  }
}
