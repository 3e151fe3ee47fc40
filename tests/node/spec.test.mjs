// MongoDB's driver specification tests, through the public API.
import { test } from 'node:test';
import { EJSON } from 'bson';
import { needsSpecTests, specFiles } from './support.mjs';
import { applies, runCase } from './unified/runner.mjs';

function reasonToSkip(file, { operations, runOnRequirements, skipReason }) {
  if (!applies(file.runOnRequirements) || !applies(runOnRequirements)) return 'for other servers';
  if (operations.some(({ name }) => name === 'failPoint')) return 'needs a fail point';
  if (operations.some(({ name }) => name === 'clientBulkWrite')) return 'there is no client to write across databases';
  return skipReason;
}

/** Cases that docs/compatibility.md rules out, by file and the start of their description. */
const DELIBERATE = [
  ['errors.json: write conflict', 'a conflict is found at commit'],
  ['count.json: count$', 'count works in a transaction'],
  ['commit.json: write concern error', 'w: 10 is refused before anything is stored'],
  ['change-streams.json: Executing a watch helper on a MongoClient', 'there is no client to watch several databases'],
];

const SUITES = [
  'crud',
  'gridfs',
  'collection-management',
  'transactions',
  'transactions-convenient-api',
  'change-streams',
];

for (const suite of SUITES) {
  test(`specification: ${suite}`, needsSpecTests, async (t) => {
    const skipped = {};
    for (const [name, json] of specFiles(suite)) {
      for (const index of json.tests.keys()) {
        // Parsed for each case, because inserts add ids to their arguments.
        const file = EJSON.deserialize(json);
        const one = file.tests[index];
        const title = `${name}: ${one.description}`;
        const reason = reasonToSkip(file, one) ?? DELIBERATE.find(([start]) => title.match(`^${start}`))?.[1];
        if (reason) skipped[reason] = (skipped[reason] ?? 0) + 1;
        else await t.test(title, (inner) => runCase(inner, file, one));
      }
    }
    for (const [reason, count] of Object.entries(skipped)) t.diagnostic(`${count} skipped: ${reason}`);
  });
}
