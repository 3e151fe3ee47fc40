// A MongoDB, a handler on loopback and devices that sync through it.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, before } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { MongoClient } from 'mongodb';
import { open } from 'satcheldb';
import { createSyncHandler, toNodeHandler } from 'satcheldb/server';
import { sync } from 'satcheldb/sync';
import { needsMongod } from '../support/mongod.mjs';

export const slow = { ...needsMongod, timeout: 600_000 };
export const everything = { read: {}, write: {} };

let made = 0;

/** Starts a deployment for all the tests of a file. */
export function deployment(start) {
  const mongo = { freshDb: () => mongo.client.db(`db${made++}`) };
  if (needsMongod.skip) return mongo;
  before(async () => {
    Object.assign(mongo, await start());
    mongo.client = new MongoClient(mongo.uri, { writeConcern: { w: 'majority' }, heartbeatFrequencyMS: 500 });
  });
  after(async () => {
    await mongo.client?.close();
    await mongo.stop?.();
  });
  return mongo;
}

/** Runs `check` until it stops throwing. */
export async function eventually(check, timeoutMS = 120_000) {
  for (const deadline = performance.now() + timeoutMS; ; await sleep(25)) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
  }
}

/**
 * Serves a handler, whose users are named by the `authorization` header. `grants(user)` gives their collections.
 * The test fails if the handler met a fault, unless `expectsFaults`.
 */
export async function serveSync(t, db, grants, { expectsFaults = false, files = {}, ...options } = {}) {
  const faults = [];
  const authorize = (request) => {
    const user = request.headers.get('authorization');
    const collections = user && grants(user);
    return collections ? { user, collections } : null;
  };
  const create = () =>
    createSyncHandler({ db, authorize, onError: (error) => faults.push(error), requestsPerSecond: 10_000, ...options });
  let handler = create();
  const server = createServer((request, response) => {
    if (request.url === '/sync') return toNodeHandler(handler)(request, response);
    const type = request.url.endsWith('.js') ? 'text/javascript' : 'text/html';
    response.writeHead(200, { 'content-type': type }).end(files[request.url] ?? '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${server.address().port}`;
  const devices = [];
  t.after(async () => {
    await Promise.all(devices.map(({ db }) => db.close()));
    server.close().closeAllConnections();
    await handler.close();
    if (faults.length > 0 && !expectsFaults) throw faults[0];
  });
  const site = {
    origin,
    url: `${origin}/sync`,
    faults,
    /** As if its process had died: connections break, and a new handler knows nothing. It may have other options. */
    async restart(changedOptions) {
      const old = handler;
      Object.assign(options, changedOptions);
      handler = create();
      server.closeAllConnections();
      await old.close();
    },
    device(collections, deviceOptions) {
      devices.push(new Device(site.url, collections, deviceOptions));
      return devices.at(-1);
    },
  };
  return site;
}

export class Device {
  /** Every byte that the server has sent it. */
  received = [];
  #network = new AbortController();

  constructor(url, collections, { user = 'ann', db, through = fetch, starts = true, headers } = {}) {
    this.db = db ?? open(`device${made++}`, { storage: 'memory' });
    this.user = user;
    const send = async (url, init) => {
      const response = await through(url, { ...init, signal: AbortSignal.any([init.signal, this.#network.signal]) });
      const bytes = Buffer.from(await response.arrayBuffer());
      this.received.push(bytes);
      return new Response(bytes, response);
    };
    this.options = { url, collections, fetch: send, headers: headers ?? (() => ({ authorization: this.user })) };
    if (starts) this.start();
  }

  start() {
    this.link = sync(this.db, this.options);
    return this.link.firstSync;
  }

  goOffline() {
    this.#network.abort();
  }

  goOnline() {
    if (this.#network.signal.aborted) this.#network = new AbortController();
    this.link.retry();
  }

  collection(name) {
    return this.db.collection(name);
  }

  reaches(state) {
    return eventually(() => assert.equal(this.link.status.state, state, this.link.status.error));
  }

  /** Waits until the server has judged every write, and gives the rejected ones. */
  async settle() {
    this.goOnline();
    await this.link.flush().catch((error) => assert.equal(error.name, 'SyncRejectedError'));
    return this.link.rejected();
  }
}

/** A collection's documents as BSON, so that types and the order of fields count. */
export async function contents(db, name, filter = {}) {
  const docs = await db.collection(name).find(filter, { raw: true }).toArray();
  return docs.map((bytes) => Buffer.from(bytes).toString('latin1')).sort();
}

/** Waits until each device has exactly the server's documents that match `filter`. */
export function converge(server, devices, names, filter) {
  return eventually(async () => {
    for (const name of names) {
      const expected = await contents(server, name, filter);
      for (const { db } of devices) assert.deepEqual(await contents(db, name), expected);
    }
  });
}
