import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Binary, BSONRegExp, Double, Int32, Long, ObjectId, Timestamp, UUID } from 'satcheldb';
import { exportCollection, importFile } from 'satcheldb/io';
import { collectionOf, needsSpecTests, randomFrom, specFiles } from '../node/support.mjs';
import {
  assertRoundTrip,
  blobOf,
  decimal,
  imported,
  inPieces,
  ROUNDS,
  randomDocuments,
  storedBytes,
} from './support.mjs';

const EXACT = { promoteValues: false, bsonRegExp: true };
const ID = '6b3930284a3fdb18dd57be47';

test('every layout gives the same documents, wherever the bytes are cut', async (t) => {
  const documents = [{ a: 'é}"\\', b: [1, { c: null }] }, {}, { a: '😀', 7: -1.5 }];
  const lines = documents.map((document) => JSON.stringify(document));
  const layouts = [
    lines.join('\n'),
    `\ufeff\r\n${lines.join('\r\n\r\n')}\r\n`,
    lines.join(''),
    `${lines.join(',\n')},\n`,
    JSON.stringify(documents),
    JSON.stringify(documents, null, '\t'),
    documents.map((document) => JSON.stringify(document, null, 2)).join('\n'),
    Buffer.from(`\ufeff${lines.join('\r\n')}`, 'utf16le'),
  ];
  for (const layout of layouts) {
    for (const size of [1, 7, 1000]) assert.deepEqual(await imported(t, inPieces(layout, size)), documents);
  }
  for (const empty of ['', '\n', '[]', '\ufeff[ ]\n']) assert.deepEqual(await imported(t, empty), []);
});

test('a file with no documents is no error, but a warning', async (t) => {
  const { documents, warnings } = await importFile(await collectionOf(t), blobOf('404 Not Found'));
  assert.deepEqual([documents, warnings], [0, ['there are no documents in it']]);
});

test('a number keeps its digits, and its type where the text shows one', async (t) => {
  const numbers = {
    1: new Int32(1),
    '1.0': new Double(1),
    '1e2': new Double(100),
    '-0': new Double(-0),
    '1.50': new Double(1.5),
    2147483648: Long.fromNumber(2 ** 31),
    '9007199254740993': Long.fromString('9007199254740993'),
    '-9223372036854775808': Long.MIN_VALUE,
    100000000000000000000: new Double(1e20),
    '18446744073709551615': decimal('18446744073709551615'),
    '1.00000000000000000001': new Double(1),
  };
  for (const [text, n] of Object.entries(numbers)) {
    assert.deepEqual(await imported(t, `{"n":${text},"s":"${text}"}`, {}, EXACT), [{ n, s: text }], text);
  }
});

test('numeric names keep their order', async (t) => {
  const text = '{"_id":1,"b":1,"10":{"z":1,"2":1,"1":1},"9":1,"__proto__":{"x":1}}\n';
  const collection = await collectionOf(t);
  await importFile(collection, blobOf(text));
  assert.equal(await (await exportCollection(collection)).text(), text);
});

test('the forms that old tools wrote are read', async (t) => {
  const forms = {
    '{"$date":1517966773840}': new Date(1517966773840),
    '{"$date":1.51796677384e12}': new Date(1517966773840),
    '{"$date":"2014-01-01T01:00:00.000+0100"}': new Date('2014-01-01'),
    '{"$type":"80","$binary":"YWI="}': new Binary(Buffer.from('ab'), 128),
    '{"$regex":"^a","$options":"mi"}': new BSONRegExp('^a', 'im'),
    '{"$regex":"^a"}': { $regex: '^a' },
    '{"$uuid":"73ffd264-44b3-4c69-90e8-e7d1dfc035d4"}': new UUID('73ffd264-44b3-4c69-90e8-e7d1dfc035d4'),
    '[NaN,+Infinity,-Infinity]': [Number.NaN, 1 / 0, -1 / 0].map((n) => new Double(n)),
    [`ObjectId("${ID}")`]: new ObjectId(ID),
    'ISODate("2014-01-01T00:00:00Z")': new Date('2014-01-01'),
    '[NumberLong(5), NumberLong("-6"), NumberInt(7)]': [Long.fromInt(5), Long.fromInt(-6), new Int32(7)],
    'Timestamp(1, 2)': new Timestamp({ t: 1, i: 2 }),
    'BinData(128, "YWI=")': new Binary(Buffer.from('ab'), 128),
  };
  for (const [text, v] of Object.entries(forms)) {
    const [{ v: read }] = await imported(t, inPieces(`${' '.repeat(1024)}{"v":${text}}`, 3), {}, EXACT);
    assert.equal(JSON.stringify(read), JSON.stringify(v), text);
    assert.equal(read.constructor, v.constructor, text);
  }
});

const BAD_LINES = {
  '{"a":1': /not closed|ends before/,
  '{"a":': /not closed|ends before/,
  '{"a":"b': /string is not closed/,
  '{"a":1,}': /JSON is not valid/,
  '{a:1}': /JSON is not valid/,
  '{"a":01.0}': /JSON is not valid/,
  oops: /must start with '\{', but here is 'oops'/,
  '{"a":1,"a":2}': /same name twice/,
  '{"a":[{"$oid":"12"}]}': /in 'a.0', '12' is not an ObjectId/,
  '{"a":{"$date":"2023-02-30T00:00:00Z"}}': /not an ISO 8601 date/,
  '{"a":{"$numberLong":"9223372036854775808"}}': /not a 64-bit integer/,
  '{"a":1e999}': /not a number that a double can hold/,
  '{"a\\u0000":1}': /null character/,
  '{"_id":1}': /duplicate key/,
  [`${'{"a":'.repeat(150)}1${'}'.repeat(150)}`]: /nest|depth/i,
  [`${'{"a":'.repeat(199)}1${'}'.repeat(199)}`]: /nest|depth/i,
  [`{"a":${'['.repeat(100_000)}`]: /nested past/,
};

test('a bad line is reported with its number and cause, and the lines before it are stored', async (t) => {
  for (const [line, message] of Object.entries(BAD_LINES)) {
    const collection = await collectionOf(t);
    const error = await importFile(collection, blobOf(`{"_id":1}\n\n{"_id":2}\n${line}\n{"_id":3}\n`)).catch((e) => e);
    assert.deepEqual([error.name, error.line, error.stored], ['ImportError', 4, 2], line.slice(0, 40));
    assert.match(error.message, message);
    assert.match(error.message, /^line 4: .*2 documents were stored\.$/);
    assert.equal(await collection.countDocuments(), 2);
  }
});

test('with onError, each bad line costs only itself', async (t) => {
  const bad = Object.keys(BAD_LINES);
  const text = `{"_id":1}\n${bad.map((line, i) => `${line}\n{"_id":"${i}"}\n`).join('')}`;
  for (const source of [blobOf(text), inPieces(text, 11)]) {
    const lines = [];
    const result = await importFile(await collectionOf(t), source, { onError: ({ line }) => lines.push(line) });
    assert.deepEqual([result.documents, result.skipped], [bad.length + 1, bad.length]);
    assert.deepEqual(
      lines.sort((a, b) => a - b),
      bad.map((_, i) => 2 * i + 2),
    );
  }
});

test('a fault in a document of several lines names its own line, and a cut array is noticed', async (t) => {
  await assert.rejects(imported(t, '[{\n"a": 1.0\n}, {\n"a": 1\n"b": 2\n}]'), { line: 5, stored: 1 });
  await assert.rejects(imported(t, '[{"a":1},\n{"a":2}', { onError() {} }), { message: /cut short/, stored: 2 });
  await assert.rejects(imported(t, '[1, 2]'), /must start with/);
});

test('text that is not UTF-8 is refused until its encoding is named', async (t) => {
  const text = Buffer.from('{"a":"b"}\n{"a":"caf\xe9 \x80"}\n', 'latin1');
  await assert.rejects(imported(t, text), { line: 2, message: /not utf-8.*windows-1252/ });
  assert.deepEqual(await imported(t, text, { encoding: 'windows-1252' }), [{ a: 'b' }, { a: 'café €' }]);
});

test('a relaxed export is plain JSON that JSON.parse reads without rounding', async (t) => {
  const collection = await collectionOf(t, [{ _id: 1, whole: new Double(2), n: 2n ** 40n, huge: 2n ** 53n + 1n }]);
  const text = await (await exportCollection(collection, { format: 'json' })).text();
  assert.equal(text, '[\n{"_id":1,"whole":2.0,"n":1099511627776,"huge":{"$numberLong":"9007199254740993"}}\n]\n');
  assert.equal(await (await exportCollection(collection, { format: 'json', filter: { _id: 2 } })).text(), '[]\n');
});

test('random documents come back byte for byte from canonical JSON and from BSON', async (t) => {
  for (let seed = 0; seed < ROUNDS; seed++) {
    const collection = await collectionOf(t, randomDocuments(randomFrom(seed)));
    await assertRoundTrip(t, collection, { format: seed % 2 ? 'json' : 'jsonl', canonical: true });
    await assertRoundTrip(t, collection, { format: 'bson', gzip: seed % 8 === 0 });
  }
});

test("MongoDB's corpus of Extended JSON gives its BSON, and its bad cases are refused", needsSpecTests, async (t) => {
  const suites = specFiles('bson-corpus').map(([, suite]) => suite);
  const valid = suites.flatMap((suite) => suite.valid ?? []).filter(({ lossy }) => !lossy);
  const texts = valid.flatMap((one) =>
    [one.canonical_extjson, one.degenerate_extjson ?? []].flat().map((text) => [text, one]),
  );
  const collection = await collectionOf(t);
  await importFile(collection, blobOf(texts.map(([text], _id) => `{"_id":${_id},"v":${text}}`).join('\n')));
  const stored = await storedBytes(collection);
  assert.ok(stored.length > 700);
  for (const [i, [text, { canonical_bson }]] of texts.entries()) {
    assert.equal(stored[i].subarray(16, -1).toString('hex'), canonical_bson.toLowerCase(), text);
  }
  await assertRoundTrip(t, collection, { canonical: true });

  for (const { bson_type, parseErrors = [] } of suites) {
    for (const { string, description } of parseErrors) {
      // mongoexport wrote dates so before version 4.2.
      if (description === 'Bad $date (number, not string or hash)') continue;
      const text = bson_type === '0x13' ? JSON.stringify({ d: { $numberDecimal: string } }) : string;
      await assert.rejects(importFile(collection, blobOf(text)), { name: 'ImportError' }, description);
    }
  }
});
