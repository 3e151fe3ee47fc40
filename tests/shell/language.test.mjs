import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runInNewContext } from 'node:vm';
import { Interrupted, isUnfinished } from 'satcheldb/shell';
import { freshShell } from './support.mjs';

// Each program runs in plain JavaScript, where `id` is the identity, and in the shell, where it asks the database.
const PROGRAMS = [
  'var a = id(1), b; let c = id(2); const { d, e: [f] = [id(4)] } = { d: id(3) }; [a, b, c, d, f]',
  'x = id(1)\ny = x\n;[x, y].map(v => id(v) * 2)',
  'x = 1\nid(2)\nx++\nx',
  'function fact(n) { return n < 2 ? id(1) : n * fact(id(n - 1)) } fact(5)',
  'r = early(); function early() { return id("hoisted") } r',
  'function f(a, b) { var a; return [id(a), arguments.length] } f(1, 2, 3)',
  'function f() { try { return id(1) } finally { log.push(id(2)) } } log = []; [f(), log]',
  'function f() { try { id(0); throw new Error("x") } catch (e) { return id(e.message) } } f()',
  'function f() { try { try { return 1 } finally { throw 2 } } catch {} } [f()]',
  'function f() { "use strict"; return this === undefined } f()',
  'r = []; outer: for (let i = 0; i < 3; i++) { for (const j of [0, 1, 2]) { if (id(j) == 1) continue outer; r.push(() => i) } } r.map(f => f())',
  'r = []; for (var k in { a: 1, b: 2 }) r.push(id(k)); for (var [p, q] of [[1, 2]]) r.push(p + q); for (z of "ab") r.push(z); [r, k, p, z]',
  'n = 0; do n += id(2); while (id(n) < 5); while (n < 9) n++; n',
  'switch (id(2)) { case id(1): r = "a"; break; case 2: r = "b"; default: r += "c" } r',
  'if (id(0)) r = 1; else if (id(1)) r = 2; else r = 3; r',
  'if (id(0)) var u = 1; else var v = 2; [u, v]',
  'if (true) { function inner() { return id(7) } } inner()',
  '{ let hidden = 1; var shown = 2 } [typeof hidden, shown, typeof nowhere]',
  'o = { n: 2, twice() { return id(this.n) * 2 }, get plain() { return Math.max(this.n, 3) }, ["k" + id(1)]: 1 }; [o.twice(), (o.twice)(), o["twice"](), o.plain, o.k1]',
  'o = { a: { f() { return id(this.v) }, v: 5 } }; [o?.a.f(), o.b?.f(), o.b?.f().g.h(), o.a.g?.(), o.a.f?.(), o.a?.["f"]().toFixed(1), (o.b?.c)]',
  'o = { a: () => o, b: 1 }; [delete o?.a().b, o.b, delete o.z?.a().b]',
  'class A { #s = 1; t = Math.min(2, 3); constructor(v) { this.v = id(v) } m() { return id(this.v) + this.#s } static s() { return id(9) } } class B extends A { constructor() { super(id(4)); this.w = id(this.v) } m() { return super.m() * 2 } } class C extends B {} c = new C(); [c.m(), c.w, c.t, A.s(), c instanceof A]',
  'function P(v) { this.v = id(v) } P.prototype.get = function () { return id(this.v) }; [new P(3).get(), new P(1) instanceof P]',
  'class E extends Error { constructor(m) { super(m); this.code = id(1) } } try { throw new E("m") } catch (e) { r = [e.message, e.code] } r',
  'a = [3, 1, , 2]; [a.map(id), a.filter(v => id(v) > 1), a.flatMap(v => [id(v), v]), a.find(v => id(v) < 3), a.findIndex(v => id(v) == 9), a.findLast(v => id(v) == 1), a.some(v => id(v) > 2), a.every(v => id(v) > 1), a.reduce((s, v) => id(s + v)), a.reduceRight((s, v) => s + id(v), "")]',
  'a = ["bb", "a", undefined, "cc", "d"]; [a.toSorted((x, y) => id(x.length - y.length)), a.sort((x, y) => id(y.length - x.length)), a]',
  'r = []; [1, 2].forEach(function (v, i) { r.push(id(v) + i + this.k) }, { k: 10 }); new Map([[1, 2]]).forEach((v, k) => r.push(id(k), v)); new Set([7]).forEach(v => r.push(id(v))); r',
  '["a1b22".replace(/\\d+/g, d => id(d.length)), Array.from({ length: 2 }, (_, i) => id(i)), JSON.stringify({ a: 1 }, (k, v) => v)]',
  'function f(a, b) { return id(this.k + a + b) } [f.call({ k: 1 }, 2, 3), f.apply({ k: 1 }, [2, 3]), f.bind({ k: 1 }, 2)(3), Reflect.apply(f, { k: 0 }, [1, 1])]',
  'function* g() { for (const v of [1, 2]) yield Math.abs(v) } r = []; for (const v of g()) r.push(id(v)); [r, [...g()], Math.max(...id([1, 5]))]',
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is a program's text
  'tag = (s, v) => s[0] + v; [`a${id(1)}b${`${id(2)}`}`, tag`x${id(3)}`, 1 .toFixed(id(1)), (id(1), id(2)), id(0) || id(null) || id(4)]',
  'f = (a = Math.abs(-1), { b } = { b: 2 }) => ({ a, b }) /* c */; [f(), f.length, f.name] // end',
  'function f(a = () => 1) { return [a].map(b => "\\n" + b) } g = x => x; [f.toString(), g.toString()]',
  'function down(n) { return n ? 1 + down(n - 1) : id(0) } down(5000)',
  'use = 1; show = { it: 2 }; it = 3; use + show.it + it',
  'slow = { toString() { let n = 0; for (let i = 0; i < 3e6; i++) n++; return "n" + n } }; slow + ""',
  'function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) } fib(22)',
];

test('typed code means what it means in JavaScript', async (t) => {
  for (const program of PROGRAMS) {
    const expected = JSON.stringify(runInNewContext(program, { id: (value) => value }));
    for (const id of ['v => v', 'v => db.aggregate([{ $documents: [{}] }]).toArray() && v']) {
      const { shell } = freshShell(t);
      await shell.evaluate(`id = ${id}`);
      const actual = await shell.evaluate(program).catch((error) => error.message);
      assert.equal(JSON.stringify(actual), expected, program);
    }
  }
});

test('promises, await and timers work beside it', async (t) => {
  const { type } = freshShell(t);
  await type('db.c.insertMany([{ _id: 1 }, { _id: 2 }])');
  assert.equal(await type('await db.c.countDocuments()'), '2');
  assert.equal(
    await type('async function f() { return db.c.count() + await Promise.resolve(1) }\nf() instanceof Promise'),
    'true',
  );
  assert.equal(await type('Promise.all([f(), f()]).then((all) => all.concat(db.c.count()))'), '[ 3, 3, 2 ]');
  assert.equal(await type('for await (const d of db.c.find()) print(d._id)'), '1\n2');
  assert.equal(await type('for await (const v of (async function* () { yield 5 })()) print(v)'), '5');
  assert.equal(await type('new Promise((done) => setTimeout(() => done(db.c.count()), 1))'), '2');
  assert.equal(
    await type('[[...db.c.find()], Array.from(db.c.find(), (d) => d._id)]'),
    '[ [ { _id: 1 }, { _id: 2 } ], [ 1, 2 ] ]',
  );
});

test('variables last between inputs, and stay out of the host', async (t) => {
  const { type } = freshShell(t);
  await type('leaked = 1; let a = 2; const b = 3; class K {}; function f() { return leaked + a + b }');
  assert.equal(await type('f()'), '6');
  assert.equal('leaked' in globalThis || 'sum' in Array, false);
  assert.match(await type('b = 4'), /^TypeError: Assignment to constant/);
  assert.equal(await type('const b = 10; let a; class K {}\n[a, b]'), '[ undefined, 10 ]');
  assert.equal(await type('process'), 'ReferenceError: process is not defined');
  assert.equal(await type('{ a: 1, b: [2] }'), '{ a: 1, b: [ 2 ] }');
  assert.match(await type('db = 1'), /only be set to a database/);
});

test('where code cannot wait, the database refuses before it writes', async (t) => {
  const { type } = freshShell(t);
  for (const source of [
    '({ get n() { return db.c.insertOne({}) } }).n',
    '"" + { toString: () => db.c.insertOne({}) }',
    '[...(function* () { yield db.c.insertOne({}) })()]',
    '((a = db.c.insertOne({})) => a)()',
  ]) {
    assert.match(await type(source), /the database cannot be used in/, source);
  }
  assert.equal(await type('db.c.count()'), '0');
});

test('an error points at its place', async (t) => {
  const { shell } = freshShell(t);
  await shell.evaluate('function earlier() { null.x }');
  for (const [source, place, message] of [
    ['1\ndb.c.find({a: })', '}', /^SyntaxError: Unexpected token$/],
    ['db.c.find({', '{', /^SyntaxError: Unexpected end of input$/],
    ['x = 1\nprint(x, missing + 1)', 'missing', /^ReferenceError/],
    ['db.c.fnid({})', 'fnid({})', /db.c.fnid is not a function; did you mean find\?/],
    ['db.c.find().sortBy({})', 'sortBy({})', /did you mean sort\?/],
    [
      '[1].forEach((n) => {\n  print\n  db.c.findOne({ $no: n })\n})',
      'findOne({ $no: n })',
      /^MongoServerError\[BadValue\]/,
    ],
    ['if (1) { db.c.findOne().total; 2 }', 'db.c.findOne().total;', /^TypeError/],
    ['1; earlier()', 'earlier()', /^TypeError/],
    ['throw { code: 1 }', 'throw { code: 1 }', /^Uncaught \{ code: 1 \}$/],
    ['function deep() { deep() } deep()', 'deep()', /^RangeError/],
    ['ISODate("2023-02-30")', 'ISODate("2023-02-30")', /not a valid ISODate/],
    ['NumberLong("12x")', 'NumberLong("12x")', /not a whole number/],
  ]) {
    const error = await shell.evaluate(source).then(assert.fail, (error) => error);
    assert.match(error.message, message);
    assert.equal(source.slice(error.from, error.to), place);
  }
  const { line, column, excerpt } = await shell.evaluate('1\n  nothing.x').catch((error) => error);
  assert.deepEqual([line, column, excerpt], [2, 3, '2 |   nothing.x\n      ^^^^^^^']);
});

test('anything endless can be interrupted', async (t) => {
  const { shell, type } = freshShell(t);
  await type('db.createCollection("log", { capped: true, size: 4096 }); db.log.insertOne({})');
  for (const source of [
    'while (true) {}',
    'for (;;) { try { db.c.findOne() } catch { continue } }',
    'for (;;) { try { for (;;); } finally { continue } }',
    '[1].forEach(() => { do {} while (1) })',
    'function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) } fib(99)',
    'sleep(1e9)',
    'new Promise(() => {})',
    'db.log.find().tailable().forEach(() => {})',
    'db.log.watch().next()',
    'db.log.mapReduce(function () { for (;;); }, () => 0, "out")',
  ]) {
    setTimeout(() => shell.interrupt(), 20);
    const error = await shell.evaluate(`${source}\nreached = true`).then(assert.fail, (error) => error);
    assert.ok(error.cause instanceof Interrupted, `${source}: ${error.message}`);
    assert.equal(await type('[typeof reached, db.log.count()]'), "[ 'undefined', 1 ]");
  }
  assert.equal(shell.hasTimers, false);
});

test('a prompt knows when to ask for another line', () => {
  for (const source of [
    'for (;;) {\n',
    'db.c.find({a: 1,\n',
    'x = `a\n',
    '/* a\n',
    'db.c.\n',
    '{ a: 1, b: 2,\n',
    'f( // c\n',
  ]) {
    assert.equal(isUnfinished(source), true, source);
  }
  for (const source of ['', 'use my-db\n', 'show dbs\n', '{ a: 1, b: 2 }\n', 'f(])\n', '"open\n']) {
    assert.equal(isUnfinished(source), false, source);
  }
});

test('completion offers methods, operators and stored names', async (t) => {
  const { shell } = freshShell(t);
  await shell.evaluate(`db.orders.insertOne({ total: 1, ship: { city: "x" }, items: [{ sku: 1 }] })
    db.getCollection("odd name").insertOne({}); db.fs.files.insertOne({}); cur = db.orders.find()`);
  for (const [text, expected] of [
    ['db.o', ['getCollection("odd name")', 'orders']],
    ['db.fs.fil', ['files']],
    ['db.orders.findOneAnd', ['findOneAndUpdate', 'findOneAndReplace', 'findOneAndDelete']],
    ['db.orders.find({ sh', ['ship', '"ship.city"']],
    ['db.orders.find({ "items.', ['items.sku']],
    ['db.orders.find({ total: { $gt', ['$gt', '$gte']],
    ['db.orders.updateOne({}, { $setO', ['$setOnInsert']],
    ['db.orders.aggregate([{ $gro', ['$group']],
    ['db.orders.aggregate([{ $group: { _id: "$to', ['$total']],
    ['db.orders.find({})\n  .so', ['sort']],
    ['db.orders.find().sort({ to', ['total']],
    ['db.getCollection("odd name").insertO', ['insertOne']],
    ['cur.has', ['hasNext']],
    ['show c', ['collections']],
    ['ISO', ['ISODate']],
    ['db.orders.find({ total: "t', []],
    ['// db.o', []],
  ]) {
    const { options } = await shell.complete(text);
    assert.deepEqual(
      options.map(({ label, text = label }) => text),
      expected,
      text,
    );
  }
});
