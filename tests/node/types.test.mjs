import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { root } from './support.mjs';

test('the published types accept and refuse what types.ts says', () => {
  const args = ['node_modules/typescript/bin/tsc', '-p', 'tests/node'];
  const { status, stdout } = spawnSync(process.execPath, args, { cwd: root, encoding: 'utf8' });
  assert.ok(status === 0, stdout);
});
