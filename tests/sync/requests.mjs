// Requests as a client would make them, for tests that choose the very writes that the handler gets.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { deserialize, Long, serialize } from 'bson';
import { MongoClient } from 'mongodb';
import { serveSync } from './support.mjs';

/** Stands for the latest date of BSON, which JavaScript cannot express. */
export const FAR_FUTURE = new Date(0x0123456789ab);
/** Stands for a string that is not UTF-8. */
export const NOT_UTF8 = '<not UTF-8>';
const STAND_INS = [
  [Buffer.from('ab89674523010000', 'hex'), Buffer.from('ffffffffffffff7f', 'hex')],
  [Buffer.from(NOT_UTF8), Buffer.alloc(NOT_UTF8.length, 0xff)],
];

export function encode(doc) {
  const bytes = Buffer.from(serialize(doc));
  for (const [standIn, real] of STAND_INS) {
    while (bytes.includes(standIn)) bytes.set(real, bytes.indexOf(standIn));
  }
  return bytes;
}

/** The `saw` of a write that was made on `doc`. */
export const saw = (doc) => Long.fromBits(crc32(serialize(doc)), serialize(doc).length);

/** Makes one transaction of the writes. */
export const together = (writes) => writes.map((write, i) => ({ ...write, span: writes.length - i }));

export const range = (length, item) => Array.from({ length }, (_, i) => item(i));

/** Gives the fields of the reply's header, with its `status`, `bytes` and `sections`. */
export async function post(site, user, header, writes = [], signal = undefined) {
  const body = Buffer.concat([{ protocol: 2, client: 'c', user, ...header }, ...writes].map(encode));
  const headers = { authorization: user, 'content-type': 'application/bson' };
  const response = await fetch(site.url, { method: 'POST', headers, body, signal });
  const bytes = Buffer.from(await response.arrayBuffer());
  const docs = [];
  for (let at = 0; response.ok && at < bytes.length; at += bytes.readInt32LE(at)) {
    docs.push(deserialize(bytes.subarray(at, at + bytes.readInt32LE(at)), { promoteBuffers: true }));
  }
  return { status: response.status, bytes, ...docs[0], sections: docs.slice(1) };
}

/** Pushes under a client id of its own. Writes go to `notes` unless they say otherwise. */
export class RawClient {
  client = randomBytes(8).toString('hex');
  seq = 0;
  confirmed = 0;
  schemaVersion = 0;

  constructor(site, user = 'ann') {
    this.site = site;
    this.user = user;
  }

  post(header, writes, signal) {
    const { client, confirmed, schemaVersion } = this;
    return post(this.site, this.user, { client, confirmed, schemaVersion, ...header }, writes, signal);
  }

  /** One request. Gives how many of the writes the server took. */
  async offer(writes, signal) {
    const after = this.seq;
    const stamped = writes.map((write) => ({ c: 'notes', stamp: 1, ...write }));
    const { status, seq } = await this.post({ op: 'push', after }, stamped, signal);
    if (status !== 200) throw this.site.faults.at(-1) ?? new Error(`the handler answered ${status}`);
    this.seq = seq;
    return seq - after;
  }

  /** As many requests as it takes. */
  async send(writes) {
    for (let sent = 0; sent < writes.length;) {
      const taken = await this.offer(writes.slice(sent));
      assert.ok(taken > 0, 'the server takes no more');
      sent += taken;
    }
  }

  /** Sends all the writes, and gives the reason for each that was rejected. */
  async judge(writes) {
    const after = this.seq;
    await this.send(writes);
    const { outcomes } = await this.pull();
    return writes.map((_, i) => outcomes.find(({ first, last }) => first <= after + i + 1 && after + i < last)?.reason);
  }

  /** As `judge`, with only the codes, and 0 for a write that was accepted. */
  async codes(writes) {
    return (await this.judge(writes)).map((reason) => reason?.code ?? 0);
  }

  pull() {
    return this.post({ op: 'pull', collections: [] });
  }

  /** The documents that its unconfirmed writes overwrote unseen, each as `[first write, last write, document]`. */
  async overwritten() {
    const { sections } = await this.pull();
    return sections.filter(({ theirs }) => theirs).map(({ theirs, last, docs }) => [theirs, last, ...docs]);
  }

  confirm() {
    this.confirmed = this.seq;
  }
}

/**
 * Serves a new database through a connection of its own, whose `commands` are listed, except the change stream's.
 * `db` and `notes` use another connection.
 */
export async function serveMonitored(t, mongo, grants, options) {
  const db = mongo.freshDb();
  const connection = new MongoClient(mongo.uri, { monitorCommands: true });
  const commands = [];
  connection.on('commandStarted', ({ commandName, command }) => {
    if (commandName !== 'getMore' || command.maxTimeMS === undefined) commands.push(command);
  });
  const site = await serveSync(t, connection.db(db.databaseName), grants, options);
  t.after(() => connection.close());
  return { db, notes: db.collection('notes'), site, commands, ann: new RawClient(site) };
}
