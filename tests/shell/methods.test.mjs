import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { format } from 'satcheldb/shell';
import { CLASSIC_SCRIPT, freshShell } from './support.mjs';

async function expectAll(type, cases) {
  for (const [input, expected] of cases) {
    assert[expected instanceof RegExp ? 'match' : 'equal'](await type(input), expected, input);
  }
}

test('the shell prints what mongosh does', async (t) => {
  const { type } = freshShell(t);
  const [, ...exchanges] = readFileSync(new URL('mongosh.txt', import.meta.url), 'utf8').split(/^> /m);

  for (const exchange of exchanges) {
    const input = exchange.slice(0, exchange.indexOf('\n'));

    assert.equal(`${input}\n${await type(input)}`.trim(), exchange.trim());
  }
  assert.ok(exchanges.length > 70);
});

test('a script from an older tutorial runs as typed', (t) => expectAll(freshShell(t).type, CLASSIC_SCRIPT));

test('the helpers that only the classic shell had', (t) =>
  expectAll(freshShell(t).type, [
    ['d = { c: "a", v: 1 }; db.s.save(d).acknowledged && d._id instanceof ObjectId', 'true'],
    ['d.v = 3; db.s.save(d).modifiedCount', '1'],
    ['db.s.save({ _id: 2, c: "b", v: 2 }).upsertedCount', '1'],
    ['db.s.insert({ _id: 3, c: "a", v: 4 }).acknowledged', 'true'],
    ['db.s.findOne(d._id).v', '3'],
    ['db.s.update({ c: "a" }, { $inc: { v: 1 } }, false, true).modifiedCount', '2'],
    ['[db.s.find().limit(1).count(), db.s.find().limit(1).count(true), db.s.find().length()]', '[ 3, 1, 3 ]'],
    [
      'db.s.group({ key: { c: true }, initial: { vs: [] }, reduce(d, out) { out.vs.push(d.v) }, finalize(out) { out.n = out.vs.length } })',
      "[ { c: 'a', vs: [ 4, 5 ], n: 2 }, { c: 'b', vs: [ 2 ], n: 1 } ]",
    ],
    [
      'db.runCommand({ group: { ns: "s", $keyf: d => ({ odd: d.v % 2 }), cond: { c: "a" }, initial: { n: 0 }, $reduce: (d, out) => out.n++ } })',
      '{\n  retval: [ { odd: 0, n: 1 }, { odd: 1, n: 1 } ],\n  count: 2,\n  keys: 2,\n  ok: 1\n}',
    ],
    [
      'tojson({ a: NumberLong(1), b: [ISODate("2020-01-01")] })',
      '{ "a" : NumberLong("1"), "b" : [ ISODate("2020-01-01T00:00:00.000Z") ] }',
    ],
    ['tojson({ a: "x".repeat(80), b: {} })', `{\n\t"a" : "${'x'.repeat(80)}",\n\t"b" : { }\n}`],
    ['db.s.remove()', /remove needs a filter/],
    ['db.s.remove({ c: undefined })', /undefined in a filter/],
    ['db.s.mapReduce(() => {}, () => {})', /needs 'out'/],
    ['db.s.mapReduce(() => {}, () => {}, { out: "o", finalise() {} })', /the option 'finalise'/],
    ['db.s.findAndModify({ remove: true })', /needs a filter/],
    ['db.s.insert({ all: db.s.find() })', /call toArray/],
    ['db.s.find({ $where() { return true } })', /\$where.*\$expr/],
    [
      'db.runCommand({ mapReduce: "s", map: "" + function () { emit(0, 1) }, reduce: Code((k, v) => v.length), out: { inline: 1 } }).results',
      '[ { _id: 0, value: 3 } ]',
    ],
    ['db.s.count()', '3'],
  ]));

test('mapReduce reduces as it goes, and a failure keeps the earlier output', (t) =>
  expectAll(freshShell(t).type, [
    ['db.s.insertMany([{ k: 1 }, { k: NumberLong(1) }, { k: "1" }]).acknowledged', 'true'],
    [
      'map = function () { for (let i = 0; i < 11000; i++) emit(this.k, 1) }; db.s.mapReduce(map, (k, v) => Array.sum(v), "o").ok',
      '1',
    ],
    ['db.o.find()', "[ { _id: 1, value: 22000 }, { _id: '1', value: 11000 } ]"],
    ['db.s.mapReduce(function () { emit([1], 1) }, () => 0, "o")', /_id/],
    ['[db.o.count(), typeof emit]', "[ 2, 'undefined' ]"],
  ]));

test('databases, transactions, streams, plans and files', (t) =>
  expectAll(freshShell(t).type, [
    ['use my-shop; db.a.insertOne({ _id: 1 }).insertedId', 'switched to db my-shop\n1'],
    ['use empty\ndb.a.count()\nshow dbs', /0\nmy-shop +\d+\.\d\d (B|KiB)$/],
    ['use ../up', /is not a database's name/],
    ['db = db.getSiblingDB("my-shop")', 'my-shop'],
    [
      's = db.getMongo().startSession(); s.startTransaction(); s.getDatabase("my-shop").a.deleteMany({}); db.a.count()',
      /1$/,
    ],
    ['s.abortTransaction(); s.withTransaction(() => s.getDatabase("my-shop").a.insertOne({ _id: 2 }).insertedId)', '2'],
    ['w = db.a.watch(); db.a.deleteOne({ _id: 2 }); w.next().operationType', /delete$/],
    ['db.a.explain("executionStats").find({ _id: 1 })', /nReturned: 1/],
    ['db.a.explain().remove({}).queryPlanner.winningPlan.stage + db.a.count()', 'DELETE1'],
    ['id = db.getBucket().upload("a.txt", "hello"); db.getBucket().download(id).text()', 'hello'],
    ['db.fs.files.findOne().length', '5'],
    ['db.setProfilingLevel(2).was; db.a.count(); db.setProfilingLevel(0).was\nshow profile', /count: 'a'/],
    ['help', /show dbs/],
    ['db.a.find().help()', /itcount\(\)/],
  ]));

test('every method that help lists exists', async (t) => {
  const { shell } = freshShell(t);
  for (const object of ['db', 'db.c', 'db.c.find()']) {
    const names = (await shell.evaluate(`${object}.help()`)).match(/^ {2}\w+/gm).map((name) => name.trim());
    assert.deepEqual(
      await shell.evaluate(`${JSON.stringify(names)}.filter((n) => typeof ${object}[n] != "function")`),
      [],
    );
  }
});

test('a value that is printed whole reads back the same', async (t) => {
  const { shell } = freshShell(t);
  const original = await shell.evaluate(String.raw`({
    ["__proto__"]: { _bsontype: "Long" }, "a b": "'\"\n\u0000${'`'}\${x}".repeat(40), list: Array.from({ length: 1200 }, (_, i) => i),
    types: [ObjectId(), UUID(), BinData(5, "AQI="), Timestamp(1, 2), MinKey(), Double(-0), NumberLong("-9"), NumberDecimal("1E+3"),
      DBRef("c", "x", "d"), Code("f", { a: 1 }), BSONRegExp("a/b", "x"), new Date(8e15), new Date(-1), NaN, null, /\//g] })`);
  assert.deepEqual(await shell.evaluate(format(original, { whole: true })), original);
});
