// A quick set of seeds. `run.mjs` is for thousands, and `seed.mjs` and `oracle.mjs` say what one does.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { needsMongod } from '../../support/mongod.mjs';

/** A run in which one of these never happens has stopped testing it. */
const OUTCOMES = [
  'accepted: an upsert that met a document',
  'accepted: made before a migration',
  'listed as a conflict',
  'merged by resolve',
  'merged into a later write',
  'refused: the device is outdated',
  'rejected: it built on a rejected insert',
  'rejected: its _id is taken',
  'rejected: its document is gone',
  'rejected: its guard fails',
  'rejected: its unique key is taken',
  "started from the sample 'never-synced'",
  "started from the sample 'unanswered'",
  "started from the sample 'unsent'",
  'wrong clock',
];

test('devices and the server agree with a serial order of the accepted writes, and lose no other', needsMongod, () => {
  const command = [join(import.meta.dirname, 'run.mjs'), '0..60'];
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { encoding: 'utf8' });
  assert.ok(status === 0, stdout + stderr);
  for (const outcome of OUTCOMES) assert.match(stdout, new RegExp(`[1-9]\\d*  ${outcome}\n`));
});
