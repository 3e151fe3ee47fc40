// MongoDB's BSON corpus. The API has no way to send arbitrary bytes, so they go straight to the engine's door.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { deserialize, serialize } from 'bson';
import { satchel } from '../differential/servers.mjs';
import { collectionOf, needsSpecTests, specFiles } from './support.mjs';

const hex = (bytes) => Buffer.from(bytes).toString('hex').toUpperCase();

function door(t) {
  const engine = satchel();
  t.after(() => engine.close());
  return async (command) => (await engine.run([command]))[0];
}

/** Joins encoded fields into a document. */
function documentOf(...fields) {
  const bytes = Buffer.concat([Buffer.alloc(4), ...fields, Buffer.alloc(1)]);
  bytes.writeInt32LE(bytes.length);
  return bytes;
}
const fieldsOf = (document) => serialize(document).subarray(4, -1);
const nested = (tag, name, bytes) => Buffer.concat([Buffer.of(tag), Buffer.from(`${name}\0`), bytes]);
const holding = (_id, bytes) => documentOf(fieldsOf({ _id }), nested(3, 'value', bytes));
const insert = (bytes) =>
  documentOf(fieldsOf({ insert: 'c' }), nested(4, 'documents', documentOf(nested(3, 0, bytes))));

const cases = (kind) =>
  specFiles('bson-corpus').flatMap(([file, suite]) =>
    (suite[kind] ?? []).map((one) => ({ ...one, name: `${file}: ${one.description}`, deprecated: suite.deprecated })),
  );

test('the engine gives every valid document back byte for byte', needsSpecTests, async (t) => {
  const execute = door(t);
  const valid = cases('valid');
  assert.ok(valid.length > 700);
  for (const [_id, { name, canonical_bson }] of valid.entries()) {
    const stored = holding(_id, Buffer.from(canonical_bson, 'hex'));
    assert.equal(deserialize(await execute(insert(stored))).n, 1, name);
    const reply = await execute(serialize({ find: 'c', filter: { _id } }));
    assert.ok(reply.includes(stored), name);
  }
});

test('the engine refuses every malformed document, alone or inside a command', needsSpecTests, async (t) => {
  const execute = door(t);
  const malformed = cases('decodeErrors');
  assert.ok(malformed.length > 70);
  for (const { name, bson } of malformed) {
    const bytes = Buffer.from(bson, 'hex');
    assert.equal(deserialize(await execute(bytes)).codeName, 'InvalidBSON', name);
    assert.equal(deserialize(await execute(insert(bytes))).codeName, 'InvalidBSON', name);
  }
  assert.equal(deserialize(await execute(serialize({ count: 'c' }))).n, 0);
});

test('the codec takes every valid document to values and back unchanged', needsSpecTests, async (t) => {
  const exact = { promoteValues: false, bsonRegExp: true };
  const collection = await collectionOf(t, [], exact);
  // JavaScript has no value for a deprecated type, nor for the payload of a NaN.
  const expressible = cases('valid').filter((one) => !one.deprecated && !one.name.startsWith('double.json: NaN'));
  for (const [_id, { name, canonical_bson }] of expressible.entries()) {
    const stored = holding(_id, Buffer.from(canonical_bson, 'hex'));
    await collection.insertOne(deserialize(stored, exact));
    await collection.replaceOne({ _id }, await collection.findOne({ _id }));
    assert.equal(hex(await collection.findOne({ _id }, { raw: true })), hex(stored), name);
  }
});
