// A device: its database, its link, and a record of every write that its app has made.
import assert from 'node:assert/strict';
import { setImmediate as nextTask } from 'node:timers/promises';
import { ITEMS, MARKS, migrationsUpTo, NOTES, SESSIONS, SYNCED, tokensOf } from './documents.mjs';
import { Network } from './network.mjs';
import { fits, perform } from './writes.mjs';

const STALLED_MS = 20_000;
/** What a local index may refuse of the app's own writes: a duplicate key, and a language that it does not know. */
const REFUSED_BY_INDEX = [11000, 17262];

/** Indexes that a device may have. The server has only the first, and only on one collection. */
export const INDEXES = [
  { name: 'code', key: { code: 1 }, unique: true },
  { name: 'slot', key: { slot: 1 }, unique: true },
  { name: 'text', key: { text: 'text' } },
];

let databases = 0;
export const newDatabaseName = () => `device${databases++}`;

export class Device {
  /** Each has the numbers that it took in the outbox as `first` and `last`. The oracle adds its `fate`. */
  writes = [];
  /** The conflicts that were given to `resolve`, and merged. */
  resolved = [];
  /** The tokens in the pages that it was sent. */
  received = new Set();
  network = new Network();
  /** The last write that this link knows the server to have. */
  acknowledged = 0;
  /** A device sends no writes before its first page, nor after 0.1.0 before the first page of this release. */
  hasPulled = false;
  indexes = [];
  #tokens = 0;
  /** What `resolve` has returned since the device last settled. */
  #merges = [];

  /** @param {{ storage?: string, version?: number, resolves?: boolean, databaseName?: string }} options */
  constructor(name, release, options) {
    const defaults = { storage: 'memory', version: 0, resolves: false, databaseName: newDatabaseName() };
    Object.assign(this, { name, release }, defaults, options);
    release.clock.offset = 0;
  }

  get now() {
    return Date.now() + this.release.clock.offset;
  }

  newToken() {
    return `#${this.name}${this.#tokens++}`;
  }

  /** Starts the app, or starts it again, with its present version and indexes. */
  async open() {
    await this.stopLink();
    const previous = this.db;
    // A database in memory ends with its last handle.
    if (this.storage !== 'memory') await previous?.close();
    const { indexes } = this;
    this.db = this.release.open(this.databaseName, {
      storage: this.storage,
      migrations: migrationsUpTo(this.version),
      collections: {
        [ITEMS]: { indexes },
        [NOTES]: { indexes },
        [SESSIONS]: { indexes: [{ key: { until: 1 }, expireAfterSeconds: 0 }] },
      },
    });
    await this.db.ready();
    await previous?.close();
    await this.startLink();
  }

  async startLink() {
    const resolve = { [NOTES]: (conflict) => this.#resolve(conflict) };
    const options = { url: '/sync', collections: SYNCED, fetch: this.network.fetch };
    this.link = this.release.sync(this.db, { ...options, ...(this.resolves && { resolve }) });
    this.acknowledged = 0;
    await this.settle();
  }

  async stopLink() {
    await this.link?.stop();
    this.link = undefined;
  }

  async close() {
    await this.stopLink();
    await this.db?.close();
    if (this.storage !== 'memory') await this.release.deleteDatabase(this.databaseName, { force: true });
  }

  async state() {
    const state = await this.db.command({ syncState: 1 });
    return { ...state, latest: state.confirmed + state.pending };
  }

  async mark() {
    return (await this.db.collection(MARKS).findOne())?.mark;
  }

  /** Waits for `isDone`, and cuts the link's back-offs short meanwhile. */
  async #until(what, isDone) {
    const deadline = performance.now() + STALLED_MS;
    for (let turn = 1; !(await isDone()); turn++) {
      if (performance.now() > deadline)
        assert.fail(`sync stalled\n${this.name}: ${what}, ${JSON.stringify(this.link.status)}`);
      if (turn % 4 === 0) this.link.retry();
      await nextTask();
    }
  }

  /** Waits until the link has made a request, or has no need to. */
  awaitRequest(op, isNeeded = () => true) {
    return this.#until(`no ${op}`, async () => this.network.peek(op) || !(await isNeeded()));
  }

  /** The link asks for the next page before it has stored this one. */
  awaitPage(request, { checkpoint }) {
    return this.#until('a page was not stored', async () => {
      const next = this.network.peek('pull');
      return (
        request.signal.aborted ||
        (next && next.header.checkpoint !== checkpoint) ||
        (await this.state()).checkpoint === checkpoint
      );
    });
  }

  /** Waits until the link has done all that it can without the network. */
  async settle() {
    if (!this.link) return;
    await this.awaitRequest('pull');
    if (this.resolves) await this.#recordMerges();
    await this.awaitRequest('push', async () => {
      const { confirmed, latest } = await this.state();
      return this.hasPulled && latest > Math.max(confirmed, this.acknowledged);
    });
  }

  /** The link stores each merge as a write of its own. No public call waits for that without the network. */
  async #recordMerges() {
    await this.link.resolvers.run();
    const merges = this.#merges.splice(0);
    if (merges.length === 0) return;
    const { confirmed, latest } = await this.state();
    for (const [i, merge] of merges.entries()) {
      const seq = latest - merges.length + 1 + i;
      this.record({ ...merge, confirmed, first: seq, last: seq });
    }
  }

  /** Makes one write, or several as a transaction. Gives those that were made. */
  async write(choices) {
    const { confirmed, latest } = await this.state();
    const writes = [];
    const run = async (db) => {
      writes.length = 0;
      for (const choice of choices) {
        const read = () => db.collection(choice.collection).findOne({ _id: choice.id });
        const before = await read();
        const write = choice.candidates
          .map((kind) => ({ ...choice, candidates: undefined, kind, before, version: this.version }))
          .find(fits);
        if (!write) continue;
        await perform(db, new this.release.GridFSBucket(db), write);
        writes.push({ ...write, after: await read() });
      }
    };
    try {
      await (choices.length > 1 ? this.db.transaction(run) : run(this.db));
    } catch (error) {
      if (!REFUSED_BY_INDEX.includes(error.code)) throw error;
      return [];
    }
    const numbers = { confirmed, first: latest + 1, last: (await this.state()).latest };
    for (const write of writes) this.record(Object.assign(write, numbers));
    return writes;
  }

  /** `followed` has the unconfirmed writes that made this document: an insert, and all after it. */
  record(write) {
    const unconfirmed = this.writes.filter(
      ({ collection, id, last }) => collection === write.collection && id === write.id && last > write.confirmed,
    );
    const insert = unconfirmed.findIndex(({ before }) => !before);
    write.followed = write.before && insert >= 0 ? unconfirmed.slice(insert) : [];
    // The device may hold a document that its clock hides from the app. To write over that is no conflict.
    if (write.collection === SESSIONS && !write.before) write.hidden = [...this.received];
    this.writes.push(write);
  }

  /** Keeps the tokens of both sides. It leaves a conflict with a delete to the user. */
  #resolve(conflict) {
    const { mine, theirs } = conflict;
    if (!mine) return undefined;
    const token = this.newToken();
    const merged = { ...mine, text: token, tags: [...new Set(tokensOf([mine, theirs]))] };
    this.resolved.push({ ...conflict, collection: NOTES, documentId: mine._id });
    const { version } = this;
    this.#merges.push({ kind: 'merge', collection: NOTES, id: mine._id, token, version, before: mine, after: merged });
    return merged;
  }

  async download(id) {
    return (await new this.release.GridFSBucket(this.db).download(id)).text();
  }
}
