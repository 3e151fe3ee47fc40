import { open } from 'satcheldb';
import { Shell } from 'satcheldb/shell';

let opened = 0;

/** A shell on databases in memory, whose `type` gives all that an input prints, errors included. */
export function freshShell(t, options) {
  const suffix = opened++;
  let lines = [];
  const shell = new Shell({
    database: `test${suffix}`,
    open(name) {
      const db = open(name, { storage: 'memory' });
      t.after(() => db.close());
      return db;
    },
    print: (text) => lines.push(text),
    ...options,
  });
  t.after(() => shell.interrupt());
  async function type(source) {
    lines = [];
    await shell.run(source, (error) => lines.push(error.message));
    return lines.join('\n');
  }
  return { shell, type };
}

/** Lines from older tutorials, each with what it prints. */
export const CLASSIC_SCRIPT = [
  ['db.createCollection("log", {capped: true, size: 100000, max: 100})', '{ ok: 1 }'],
  [
    'for (i = 1; i <= 101; i++) { db.log.insert({_id: i, name: i + " name"}) }',
    "{ acknowledged: true, insertedIds: { '0': 101 } }",
  ],
  ['db.log.count()                                   // 100', '100'],
  [
    'db.log.find().sort({$natural: 1}).limit(2)       // ids 2 and 3',
    "[ { _id: 2, name: '2 name' }, { _id: 3, name: '3 name' } ]",
  ],
  [
    'for (var cur = db.log.find(); cur.hasNext();) { print(tojson(cur.next())) }',
    Array.from({ length: 100 }, (_, i) => `{ "_id" : ${i + 2}, "name" : "${i + 2} name" }`).join('\n'),
  ],
  [
    'db.log.find().skip(10).limit(5).forEach(function (d) { print(d.name) })',
    '12 name\n13 name\n14 name\n15 name\n16 name',
  ],
  ['db.events.ensureIndex({at: 1}, {expireAfterSeconds: 3600})', "[ 'at_1' ]"],
  [
    'db.events.ensureIndex({t: 1}, {expireAfterSecs: 60})      // an error that suggests the right name',
    /expireAfterSecs.*expireAfterSeconds/,
  ],
  [
    'db.log.mapReduce(function () { emit(this._id % 2, 1) }, function (k, v) { return Array.sum(v) }, {out: "parity"})',
    "{ result: 'parity', ok: 1 }",
  ],
  ['db.parity.find().sort({_id: 1})', '[ { _id: 0, value: 50 }, { _id: 1, value: 50 } ]'],
];
