// What must hold of the server and the devices. The first line of each message names the kind of failure.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { BSON } from 'mongodb';
import { CHUNK_BYTES, CHUNKS, COLLECTIONS, contentsOf, FILES, ITEMS, SESSIONS, tokensOf } from './documents.mjs';
import { hasExpired } from './oracle.mjs';
import { describe, originOf } from './writes.mjs';

const lines = (docs) => docs.map((doc) => `\n  ${JSON.stringify(doc)}`).join('');
const byId = (a, b) => (a._id < b._id ? -1 : 1);
const isAbout = (write) => (entry) => entry.collection === write.collection && entry.documentId === write.id;

/** The oracle knows nothing of the fields that GridFS adds to a file. */
export const modelled = (name, doc) =>
  name === FILES ? { _id: doc._id, filename: doc.filename, metadata: doc.metadata } : doc;

/** The server equals the accepted writes in their order of arrival. Gives its documents. */
export async function checkServer({ server, oracle }) {
  const stored = await server.read(COLLECTIONS);
  for (const name of COLLECTIONS) {
    const actual = stored[name].map((doc) => modelled(name, doc));
    for (const doc of oracle.all(name))
      if (hasExpired(name, doc) && !actual.some(({ _id }) => _id === doc._id)) oracle.set(name, doc._id, null);
    const expected = oracle.all(name).sort(byId);
    assert.ok(
      isDeepStrictEqual(actual, expected),
      `the server differs from the accepted writes\n${name} has${lines(actual)}\nand should have${lines(expected)}`,
    );
    // The oracle goes on with MongoDB's order of fields.
    for (const doc of actual) oracle.set(name, doc._id, doc);
  }
  return stored;
}

/** These follow from the oracle's rules. They are asked again as an app would, in case both share a mistake. */
export function checkInvariants(stored, version) {
  for (const doc of COLLECTIONS.flatMap((name) => stored[name]))
    assert.ok(!(doc.stock < 0), `more was sold than was in stock${lines([doc])}`);
  if (version === undefined) return;
  const once = Array.from({ length: version }, (_, i) => i + 1);
  for (const doc of stored[ITEMS])
    assert.ok(isDeepStrictEqual(doc.migrated, once), `a migration ran twice or not at all${lines([doc])}`);
}

/** A device with nothing unsent has the server's documents, but for those that have expired by either's clock. */
export async function checkDevice(device, stored) {
  for (const name of COLLECTIONS) {
    const actual = await device.db.collection(name).find().sort({ _id: 1 }).toArray();
    // A device whose clock is behind may show a document that has expired until the server deletes it.
    const isShown = ({ _id, until }) =>
      name !== SESSIONS || (until > device.now && (until > Date.now() || actual.some((doc) => doc._id === _id)));
    const expected = stored[name].filter(isShown);
    assert.ok(
      BSON.serialize({ docs: actual }).equals(BSON.serialize({ docs: expected })),
      `a device differs from the server\n${name} on ${device.name} has${lines(actual)}\nand should have${lines(expected)}`,
    );
  }
}

/** Each file has the contents of its own upload and no other chunks, on the server and on each device. */
export async function checkFiles({ server, devices }, stored) {
  const chunks = await server.db.collection(CHUNKS).find().sort({ files_id: 1, n: 1 }).toArray();
  const found = Object.entries(Object.groupBy(chunks, ({ files_id }) => files_id)).map(([id, parts]) => [
    id,
    parts.map(({ data }) => data.toString()).join(''),
  ]);
  const expected = stored[FILES].map(({ _id, metadata }) => [_id, contentsOf(metadata)]);
  assert.ok(
    isDeepStrictEqual(found, expected),
    `the server's chunks are not those of its files\nit has${lines(found)}\nand should have${lines(expected)}`,
  );
  for (const device of devices) {
    for (const [id, contents] of expected) {
      const actual = await device.download(id).catch((error) => error.message);
      if (actual === contents) continue;
      const own = await device.db.collection(CHUNKS).find({ files_id: id }).toArray();
      const shown = lines(own.map(({ n, data }) => [n, `${data}`]));
      assert.fail(
        `a device has other contents for a file\n${id} on ${device.name}, not ${contents}: ${actual}${shown}`,
      );
    }
  }
}

/** Every write was judged, and a transaction as a whole. */
export function checkFates({ writes }) {
  for (const write of writes) {
    const isSent = write.last >= write.first;
    const isIdle = isDeepStrictEqual(write.before, write.after);
    assert.ok(
      write.fate || isIdle || (!isSent && !write.after),
      `a write never reached the server\n${describe(write)}`,
    );
  }
  for (const together of Map.groupBy(writes, ({ first, last }) => `${first}-${last}`).values()) {
    const fates = new Set(together.map(({ fate }) => fate).filter((fate) => fate && fate !== 'cancelled'));
    assert.ok(fates.size <= 1, `a part of a transaction was accepted\n${together.map(describe).join(', ')}`);
  }
}

/** Each rejected write is listed with what it wrote, unless its own device wrote over that. Nothing else is listed. */
export function checkRejected({ name, writes }, entries) {
  const rejected = writes.filter(({ fate }) => fate === 'rejected');
  for (const write of rejected) {
    const own = entries.filter(isAbout(write));
    assert.ok(own.length > 0, `a rejected write is not listed\n${describe(write)}`);
    const holds = (doc) => tokensOf(doc).includes(write.token);
    // An insert takes the place of a document that has expired by the device's clock.
    const displaces = (later) => later.hidden && later.id === write.id && write.collection === SESSIONS;
    const isOverwritten = writes
      .slice(writes.indexOf(write) + 1)
      .some((later) => (holds(later.before) && !holds(later.after)) || displaces(later));
    assert.ok(
      !holds(write.after) || isOverwritten || own.some(({ document }) => holds(document)),
      `a rejection lacks what was written\n${describe(write)} is not in${lines(own)}`,
    );
  }
  for (const entry of entries) {
    const isTrue = rejected.some(
      (write) => isAbout(write)(entry) || (write.collection === FILES && entry.collection === CHUNKS),
    );
    assert.ok(isTrue, `a rejection is listed for no rejected write\non ${name}${lines([entry])}`);
  }
}

/** The contents of a rejected upload stay on its device, in its chunks or in the list, unless the app deleted it. */
export async function checkRejectedFiles({ db, writes }, entries) {
  const listed = entries.filter(({ collection }) => collection === CHUNKS).map(({ document }) => document);
  const chunks = [...(await db.collection(CHUNKS).find().toArray()), ...listed];
  for (const write of writes.filter(({ kind, fate }) => kind === 'upload' && fate === 'rejected')) {
    if (writes.some(({ kind, before }) => kind === 'deleteFile' && originOf(before) === write.token)) continue;
    const parts = contentsOf(write.after.metadata).match(new RegExp(`.{1,${CHUNK_BYTES}}`, 'g'));
    const isKept = (part, n) => chunks.some((it) => it?.files_id === write.id && it.n === n && `${it.data}` === part);
    assert.ok(parts.every(isKept), `the contents of a rejected file are gone\n${describe(write)}`);
  }
}

/** Whatever a write destroyed, its device had seen, or else lists as a conflict or has given to `resolve`. */
export function checkConflicts({ name, version, writes, resolved }, entries) {
  const seen = new Set();
  for (const write of writes) {
    for (const token of tokensOf([write.before, write.after, write.token, write.hidden])) seen.add(token);
    const own = [...entries, ...resolved].filter(isAbout(write));
    const kept = tokensOf(own.map(({ theirs }) => theirs));
    const lost = write.destroyed?.filter((token) => !seen.has(token) && !kept.includes(token)) ?? [];
    assert.ok(
      lost.length === 0,
      `a value was overwritten unseen, and is in no conflict\n${describe(write)} destroyed ${lost}${lines(own)}`,
    );
  }
  // A write of 0.1.0 does not say what it saw. After a migration its device cannot tell either, and lists it to be safe.
  const isInDoubt = (write) => write.isFromOldRelease && write.collection === ITEMS && version > 0;
  for (const entry of entries) {
    const isTrue = writes.some((write) => isAbout(write)(entry) && (write.hasChanged || isInDoubt(write)));
    assert.ok(isTrue, `a conflict is listed for a document that nobody else changed\non ${name}${lines([entry])}`);
  }
}
