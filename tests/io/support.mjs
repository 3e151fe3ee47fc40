import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import {
  Binary,
  BSONRegExp,
  Code,
  Decimal128,
  Double,
  GridFSBucket,
  Long,
  MaxKey,
  MinKey,
  ObjectId,
  Timestamp,
} from 'satcheldb';
import { exportCollection, importFile } from 'satcheldb/io';
import { collectionOf, root } from '../node/support.mjs';

export const datasets = process.env.SATCHEL_DATASETS ?? join(root, '../shared/datasets');
export const needsDatasets = { skip: !existsSync(datasets) && 'no ../shared/datasets, nor SATCHEL_DATASETS' };

export const blobOf = (...parts) => new Blob(parts);
export const bytesOf = async (blob) => Buffer.from(await blob.arrayBuffer());

/** With the kind of bytes that a read gives, for deepEqual. */
export const decimal = (text) => new Decimal128(Uint8Array.from(Decimal128.fromString(text).bytes));

/** A stream that cuts its content every `size` bytes. */
export async function* inPieces(content, size) {
  const bytes = Buffer.from(content);
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

/** The documents that some content gives, without their `_id`s. */
export async function imported(t, content, options, decoding) {
  const collection = await collectionOf(t);
  await importFile(collection, content[Symbol.asyncIterator] ? content : blobOf(content), options);
  return collection.find({}, { projection: { _id: 0 }, ...decoding }).toArray();
}

export const storedBytes = (collection) => collection.find({}, { raw: true }).map(Buffer.from).toArray();

export async function assertRoundTrip(t, collection, options) {
  const copy = await collectionOf(t);
  const file = await exportCollection(collection, options);
  const { warnings } = await importFile(copy, file);
  const canonical = async (source) => (await exportCollection(source, { canonical: true })).text();
  assert.equal(await canonical(copy), await canonical(collection), `changed on the way:\n${await file.text()}`);
  assert.deepEqual(await storedBytes(copy), await storedBytes(collection));
  return warnings;
}

/** Text that could be taken for something else. */
export const TRICKY_TEXT = [
  ...[
    '',
    ' ',
    'plain',
    ' padded ',
    'null',
    'true',
    'FALSE',
    '0',
    '12',
    '00501',
    '-5',
    '1.5',
    '1,234',
    '1e3',
    ' 7',
    'NaN',
  ],
  ...['=1+1', '+49 30', '-x', '@me', '\t=1', ' =1', '＝1', 'a;=1', "a;'=1", 'a\t+1', "'", "''", "'tis", "'=1", "'12"],
  ...[
    '"',
    'a,b',
    'a;b',
    'a|b',
    'a\nb',
    'a\r\nb',
    'a\r',
    '\n',
    '[1]',
    '[x]',
    '{}',
    '{"a":1}',
    'é灭😀',
    '\\',
    '\0',
    '\ufeffa',
  ],
  ...['2024-01-31T09:30:00Z', '2024-01-31', 'ObjectId(6b3930284a3fdb18dd57be47)', 'sep=;', '99999999999999999999'],
];

export const TRICKY_NAMES = [
  ...['a', 'b', 'c d', '0', '1', '2024', 'x.y', '', ' e', '=f', "'g", '"h"', 'i.string()', 'j,k', 'l;m', '1.5', 'No.'],
  ...['$oid', '$date', '$regex', '$options', '__proto__', 'string()', 'null', '\\', 'n\no', 'é'],
];

export const TYPED_VALUES = [
  ...[null, true, false, 0, -7, 2 ** 31 - 1, -0, 0.1, 1.234, -1e-7, 1e21, 2 ** 40, 5e-324, Number.MAX_VALUE],
  ...[Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, new Double(2), 5n, 2n ** 40n, 2n ** 53n + 1n],
  ...[Long.MIN_VALUE, Long.MAX_VALUE, ...['0.350', '-1E+40', '7', '-Infinity', 'NaN'].map(Decimal128.fromString)],
  ...[0, -1, 1517966773840, -1e14, 4e14].map((time) => new Date(time)),
  ...[
    new ObjectId('6b3930284a3fdb18dd57be47'),
    new Binary(Buffer.from('abcd'), 0x80),
    new Binary(Buffer.from('ab'), 2),
  ],
  ...[new BSONRegExp('^a"/', 'ix'), new Timestamp({ t: 2 ** 32 - 1, i: 7 }), new MinKey(), new MaxKey()],
  ...[new Code('f()'), new Code('g()', { n: 1n })],
];

/** Documents whose fields come in one order at the top, as columns do, and in any order below it. */
export function randomDocuments(random) {
  const pick = (list) => list[random(list.length)];
  const some = (make) => Array.from({ length: random(4) }, make);
  const value = (depth) => {
    const kind = random(depth > 2 ? 2 : 4);
    if (kind < 2) return pick(kind ? TRICKY_TEXT : TYPED_VALUES);
    if (kind === 2) return some(() => value(depth + 1));
    return new Map(some(() => [pick(random(3) ? ['a', 'b', 'c'] : TRICKY_NAMES), value(depth + 1)]));
  };
  const makers = [() => value(0), () => pick(TRICKY_TEXT), () => pick(TYPED_VALUES)];
  const columns = [...new Map(some(() => [pick(TRICKY_NAMES), pick(makers)]))];
  return Array.from({ length: 1 + random(5) }, (_, _id) => {
    const present = columns.filter(() => random(4) > 0);
    return new Map([['_id', _id], ...present.map(([name, make]) => [name, make()])]);
  });
}

export const ROUNDS = Number(process.env.SATCHEL_IO_ROUNDS ?? 150);

/** Every kind of value, option and index, and a file of several chunks, whose content it gives. */
export async function fillWithEverything(db) {
  await db.collection('values').insertMany([...TYPED_VALUES, ...TRICKY_TEXT].map((value, _id) => ({ _id, value })));
  await db.collection('values').createIndex(new Map(Object.entries({ z: 1 })).set('2', -1).set('1', 1));
  await db.createCollection('empty');
  await (await db.createCollection('log', { capped: true, size: 4096, max: 2 })).insertMany([{}, {}, {}]);

  const people = await db.createCollection('people', { collation: { locale: 'en', strength: 1 } });
  await people.insertOne({ name: 'Zoë' });
  await db.command({ collMod: 'people', validator: { age: { $gte: new Double(0) } } });
  await people.createIndex({ name: 1 }, { unique: true });
  await people.createIndex({ nick: 1 }, { collation: { locale: 'simple' }, sparse: true, hidden: true });
  await people.createIndex({ left: 1 }, { expireAfterSeconds: 60, partialFilterExpression: { age: { $gt: 1 } } });

  const places = db.collection('places');
  await places.insertOne({ about: 'an old harbour', at: { type: 'Point', coordinates: [10, 53.5] } });
  await places.createIndex({ about: 'text' }, { weights: { about: 3 } });
  await places.createIndex({ at: '2dsphere' });

  await db.createCollection('harbours', { viewOn: 'places', pipeline: [{ $project: { about: 1 } }] });
  const clusteredIndex = { key: { _id: 1 }, unique: true, name: 'by id' };
  await (await db.createCollection('clustered', { clusteredIndex })).insertMany([{ _id: 2 }, { _id: 1 }]);

  const content = Buffer.from(Array.from({ length: 700_000 }, (_, i) => (i * i) % 251));
  await new GridFSBucket(db).upload('large.bin', content);
  return content;
}
