// Compares satcheldb with a live mongod. README.md has the options.
import { appendFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { describe, toLine } from './record.mjs';
import { Tester } from './tester.mjs';

const { values: options } = parseArgs({
  options: {
    seed: { type: 'string', default: String(Math.floor(Math.random() * 1e9)) },
    cases: { type: 'string', default: '10000' },
    kind: { type: 'string' },
    show: { type: 'string', default: '10' },
    record: { type: 'string' },
    'exact-codes': { type: 'boolean' },
  },
});

const tester = await Tester.start(options['exact-codes'] ? { exactCodes: true } : {});

const wanted = ({ kind }) => options.kind?.split(',').includes(kind) ?? true;
let [number, shown] = [Number(options.seed), 0];
// A terminated run still ends its round, stops mongod and reports.
let isStopped = false;
process.once('SIGTERM', () => {
  isStopped = true;
});
try {
  for (; !isStopped && tester.total('cases') < Number(options.cases) && shown < Number(options.show); number++) {
    const found = [];
    if (process.stderr.isTTY) process.stderr.write(`${tester.total('cases')} cases\r`);
    for await (const disagreement of tester.run(number, wanted)) found.push(disagreement);
    for (const disagreement of found.slice(0, Number(options.show) - shown)) {
      const small = await tester.minimize(disagreement);
      console.log(`#${++shown} seed ${number}: ${describe(small)}`);
      if (options.record) appendFileSync(options.record, `${toLine(small)}\n`);
    }
  }
} finally {
  await tester.stop();
}
const names = Object.keys(Object.values(tester.tally)[0] ?? {});
console.table({ ...tester.tally, all: Object.fromEntries(names.map((name) => [name, tester.total(name)])) });
console.log(`seeds ${options.seed} to ${number - 1}: ${shown} shown`);
process.exitCode = shown > 0 ? 1 : 0;
