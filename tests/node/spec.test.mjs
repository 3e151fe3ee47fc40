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

/** Features that the engine refuses by name. Their cases still run, and show as still to do. */
function missingFeature({ operations }) {
  const option = ['viewOn', 'clusteredIndex'].find((name) => operations.some((one) => one.arguments?.[name]));
  return option && `${option} is not supported`;
}

for (const suite of ['crud', 'gridfs', 'collection-management']) {
  test(`specification: ${suite}`, needsSpecTests, async (t) => {
    const skipped = {};
    for (const [name, json] of specFiles(suite)) {
      for (const index of json.tests.keys()) {
        // Parsed for each case, because inserts add ids to their arguments.
        const file = EJSON.deserialize(json);
        const one = file.tests[index];
        const reason = reasonToSkip(file, one);
        if (reason) skipped[reason] = (skipped[reason] ?? 0) + 1;
        else
          await t.test(`${name}: ${one.description}`, { todo: missingFeature(one) }, (inner) =>
            runCase(inner, file, one),
          );
      }
    }
    for (const [reason, count] of Object.entries(skipped)) t.diagnostic(`${count} skipped: ${reason}`);
  });
}
