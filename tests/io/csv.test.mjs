import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Double, Int32, Long, ObjectId } from 'satcheldb';
import { exportCollection, importFile } from 'satcheldb/io';
import { collectionOf, randomFrom } from '../node/support.mjs';
import {
  assertRoundTrip,
  blobOf,
  decimal,
  imported,
  inPieces,
  ROUNDS,
  randomDocuments,
  TRICKY_TEXT,
} from './support.mjs';

const csvOf = async (t, documents, options) =>
  (await exportCollection(await collectionOf(t, documents), { format: 'csv', ...options })).text();

test('a table gives the same documents however it was saved', async (t) => {
  const expected = [
    { zip: '00501', town: 'Holtsville, NY', area: 1.5, note: 'two\n"lines"' },
    { zip: '90210', town: 'Zoë', area: 1234 },
  ];
  const clean = 'zip,town,area,note\n00501,"Holtsville, NY",1.5,"two\n""lines"""\n90210,Zoë,1234,\n';
  const separated = (mark) => clean.replace(/,(?! )/g, mark);
  const forms = [
    clean,
    clean.trimEnd(),
    `\ufeff${clean.replaceAll('\n', '\r\n')}`,
    clean.replace('1234,\n', '1234,\r\n'),
    `\n\n${clean.replace('\n90210', '\n\n,,,\n  \n90210')}\n\n`,
    separated(';'),
    separated(';').replace('1.5', '1,5').replace('1234', '1.234'),
    separated(';').replace('1.5', '1,5').replace('1234', '1\u202f234'),
    separated('\t'),
    separated('|'),
    `sep=;\n${separated(';')}`,
    clean.replace('note\n', 'note,,\n').replace('1234,', '1234,,,'),
    clean.replace('1234', '"1,234"'),
    '"zip","town","area","note"\n"00501","Holtsville, NY","1.5","two\n""lines"""\n"90210","Zoë","1234",""\n',
    Buffer.from(`\ufeff${separated('\t')}`, 'utf16le'),
  ];
  for (const form of forms) {
    assert.deepEqual(await imported(t, form), expected, String(form));
    assert.deepEqual(await imported(t, inPieces(form, 5)), expected, String(form));
  }
  assert.deepEqual(await imported(t, 'a,b\r1,x\r'), [{ a: 1, b: 'x' }]);
  assert.deepEqual(await imported(t, 'a, b, c\n1, x, "y, z"\n'), [{ a: 1, b: 'x', c: 'y, z' }]);
  assert.deepEqual(await imported(t, 'name;price, net\nx;1\n'), [{ name: 'x', 'price, net': 1 }]);
});

test('a cell gets the type that it shows', async (t) => {
  const cells = {
    7: new Int32(7),
    '2.0': new Double(2),
    '1e+06': new Double(1e6),
    '9007199254740993': Long.fromString('9007199254740993'),
    '0.1234567890123456789012': decimal('0.1234567890123456789012'),
    '1.000000000000000056e-01': new Double(0.1),
    '-Inf': new Double(-1 / 0),
    '−5.25': new Double(-5.25),
    inf: new Double(1 / 0),
    TRUE: true,
    null: null,
    '2018-02-07T01:26:13.840Z': new Date(1517966773840),
    'ObjectId(6b3930284a3fdb18dd57be47)': new ObjectId('6b3930284a3fdb18dd57be47'),
    '[{"$date":0}]': [new Date(0)],
  };
  const texts = [
    '00501',
    '+4930',
    '12345678901234567890123',
    '1e999',
    '0x10',
    '01/02/2024',
    '2024-01-31 09:30',
    '[x]',
    "'tis",
  ];
  for (const [cell, v] of [...Object.entries(cells), ...texts.map((text) => [text, text])]) {
    assert.deepEqual(await imported(t, `v\n${cell}`, {}, { promoteValues: false }), [{ v }], cell);
  }
});

test('dotted names nest, and numbered ones make arrays', async (t) => {
  const text = 'a.b,p.0,p.1,p.2,sales.2023,No. of items,a.c\n1,,5,,7,8,2\n,,,,,9,\n';
  assert.deepEqual(await imported(t, text), [
    { a: { b: 1, c: 2 }, p: [null, 5], sales: { 2023: 7 }, 'No. of items': 8 },
    { 'No. of items': 9 },
  ]);
});

test('one cell of text keeps its whole column text, with a warning where numbers or dates seem meant', async (t) => {
  const collection = await collectionOf(t);
  const text = 'title,zip,price,day\n1984,90210,5,01/02/2024\nEmma,00501,6,02/02/2024\nDune,10001,n/a,\n';
  const { warnings } = await importFile(collection, blobOf(text));
  const first = await collection.findOne({}, { projection: { _id: 0 } });
  assert.deepEqual(first, { title: '1984', zip: '90210', price: '5', day: '01/02/2024' });
  assert.equal(warnings.length, 2);
  assert.match(warnings[0], /'price'.*'n\/a' on line 4/);
  assert.match(warnings[1], /'day'.*'01\/02\/2024' on line 2/);
});

test('types come from the option or the header, and a cell that does not fit is an error', async (t) => {
  const types = { a: 'string', c: 'date', d: 'auto' };
  assert.deepEqual(await imported(t, 'a,b.decimal(),c,d\n1,0.10,2024-01-31,5\n2,,,x\n', { types }), [
    { a: '1', b: decimal('0.10'), c: new Date('2024-01-31'), d: 5 },
    { a: '2', d: 'x' },
  ]);
  await assert.rejects(imported(t, 'a\n1\nx', { types: { a: 'int32' } }), /line 3: in 'a', 'x' is not a 32-bit/);
  await assert.rejects(imported(t, 'a\n1', { types: { b: 'int32' } }), /no column has that name/);
});

test('what is ambiguous stops the import before anything is stored, and an option settles it', async (t) => {
  const cases = [
    ['a;b\n1;1.234\n', /'1.234' in column 'b' may have a decimal mark/, { decimal: ',' }, { a: 1, b: 1234 }],
    ['a,b\n1,"1,234"\n', /set decimal/, { decimal: ',' }, { a: 1, b: 1.234 }],
    ['a,b;c\n1,x;y\n', /name the delimiter/, { delimiter: ';' }, { 'a,b': '1,x', c: 'y' }],
    ['Report\n\na,b\n1,2\n', /line 3: .*skip the lines above/, { skipLines: 1 }, { a: 1, b: 2 }],
    ['Report,,\na,b,c\n1,2,3\n', /skip the lines above/, { skipLines: 1 }, { a: 1, b: 2, c: 3 }],
    ['Report\nMay\na,b\n1,2\n', /line 3: .*skip the lines above/, { skipLines: 2 }, { a: 1, b: 2 }],
    ['x,1.5\n', /no header/, { fields: ['a', 'b'] }, { a: 'x', b: 1.5 }],
  ];
  for (const [text, message, options, document] of cases) {
    await assert.rejects(imported(t, text), { message, stored: 0 });
    assert.deepEqual(await imported(t, text, options), [document]);
  }
  await assert.rejects(imported(t, 'a,b,a\n1,2,3'), /names 'a' twice/);
});

test('a bad row is reported with its line, counting the breaks inside cells', async (t) => {
  const rows = {
    '1,2,3': /has 3 cells, but the header has 2/,
    1: /has 1 cell, but/,
    '1,"x': /quote is never closed/,
    '1,"x"y"': /not doubled/,
    '1,ObjectId(6b3930284a3fdb18dd57be47)': /duplicate key/,
  };
  for (const [row, message] of Object.entries(rows)) {
    const text = `a,_id\r\n\r\n"x\r\ny",ObjectId(6b3930284a3fdb18dd57be47)\r\n${row}\r\n`;
    await assert.rejects(imported(t, text), { message, line: 5, stored: 1 });
  }
});

test('far down a file, a cell of text still counts; far down a stream, it is an error', async (t) => {
  const text = `zip,pad\n${`90210,${'x'.repeat(100_000)}\n`.repeat(90)}00501,x\n`;
  assert.equal((await imported(t, text))[0].zip, '90210');
  await assert.rejects(imported(t, inPieces(text, 1 << 20)), { line: 92, stored: 90, message: /'00501' is text/ });
});

test('an ordinary collection exports as an ordinary table', async (t) => {
  const documents = [
    { _id: '00501', at: { lat: -40.5 }, tags: ['a'] },
    { _id: '90210', town: 'Hills, CA', at: { lat: 34, lng: 1 } },
  ];
  const text = '_id,town,at.lat,at.lng,tags\n00501,,-40.5,,"[""a""]"\n90210,"Hills, CA",34,1,\n';
  assert.equal(await csvOf(t, documents), text);
  assert.equal(await csvOf(t, []), '');
});

test('no exported cell starts a formula, whichever delimiter a spreadsheet splits at', async (t) => {
  const attacks = ['=1+1', '+A1', '-A1', '@SUM(A1)', '\t=1', '\r=1', '  =1', '＝1', 'x;=1', 'x\t@A1', 'x;"=1'];
  const documents = attacks.map((text, _id) => ({ _id, text, list: [text], [text]: Number.NEGATIVE_INFINITY }));
  for (const format of ['csv', 'tsv']) {
    assert.doesNotMatch(await csvOf(t, documents, { format }), /(?:^|[,;\t\n])"? *[=+\-@＝]/);
  }
});

test('tricky text comes back unchanged, alone in its column or beside others', async (t) => {
  for (const others of [[], ['plain'], [1], ['plain', 1]]) {
    const row = (text) => Object.fromEntries(TRICKY_TEXT.map((tricky, i) => [`c${i}`, text ?? tricky]));
    await assertRoundTrip(t, await collectionOf(t, [undefined, ...others].map(row)), { format: 'csv' });
  }
});

test('random documents come back byte for byte from CSV and TSV', async (t) => {
  for (let seed = 0; seed < ROUNDS; seed++) {
    const collection = await collectionOf(t, randomDocuments(randomFrom(seed)));
    await assertRoundTrip(t, collection, { format: seed % 2 ? 'csv' : 'tsv', bom: seed % 3 === 0 });
  }
});
