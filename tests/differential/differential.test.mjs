// A quick comparison with a live mongod, and what needs none: recorded answers, and our answers without indexes.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { serialize } from 'bson';
import { needsMongod } from '../support/mongod.mjs';
import { codeOf, outcome } from './compare.mjs';
import { round } from './generate/cases.mjs';
import { describe, fromLine } from './record.mjs';
import { allAgree, create, judged, load, scriptIn } from './script.mjs';
import { satchel } from './servers.mjs';
import { Tester } from './tester.mjs';

const ROUNDS = 20;

function engine(t) {
  const ours = satchel();
  t.after(ours.close);
  return ours;
}

test('random cases get the answers of a live mongod', needsMongod, async (t) => {
  const tester = await Tester.start();
  t.after(() => tester.stop());
  for (let number = 1; number <= ROUNDS; number++) {
    for await (const found of tester.run(number))
      assert.fail(`seed ${number}: ${describe(await tester.minimize(found))}`);
  }
  assert.ok(tester.total('fruitful') > 0.6 * tester.total('cases'), 'most cases should find or change something');
  assert.ok(tester.total('ambiguous') < 0.01 * tester.total('cases'), 'few cases should need a second opinion');
});

test('cases that once disagreed get the recorded answers', async (t) => {
  const ours = engine(t);
  for (const line of readFileSync(new URL('recorded.jsonl', import.meta.url), 'utf8')
    .trim()
    .split('\n')) {
    const { world, example, expected } = fromLine(line);
    await ours.run([...create(world), ...load(world)]);
    const actual = judged(await ours.run(scriptIn(world)(example)), example);
    assert.ok(allAgree(expected, actual, example), describe({ world, example, expected, actual }));
  }
});

test('reads give the same answers with and without indexes', async (t) => {
  const ours = engine(t);
  let compared = 0;
  for (let number = 1; number <= ROUNDS; number++) {
    const [{ world, cases }] = round(-number);
    // Which of 1 and 1.0 `distinct` gives goes by the plan, and so does whether a document that fails is reached.
    const reads = cases.filter(({ kind }) => kind === 'find' || kind === 'count' || kind === 'pipeline');
    const script = reads.flatMap(scriptIn(world));
    await ours.run([...create(world), ...load(world)]);
    const actual = await ours.run(script);
    await ours.run(['c', 'other'].map((dropIndexes) => serialize({ dropIndexes, index: '*' })));
    const expected = await ours.run(script);
    for (const [i, example] of reads.entries()) {
      if (codeOf(outcome(expected[i])) !== undefined) continue;
      const found = { world, example, expected: [expected[i]], actual: [actual[i]] };
      if (!allAgree(found.expected, found.actual, example)) assert.fail(`seed ${-number}: ${describe(found)}`);
      compared++;
    }
  }
  assert.ok(compared > 200 * ROUNDS);
});
