// The recorded answers of mongod, through `db.command`.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from './support.mjs';

const cwd = join(root, 'tests/conformance');

for (const file of readdirSync(join(cwd, 'cases')).filter((name) => name.endsWith('.jsonl'))) {
  const area = file.replace('.jsonl', '');
  test(`conformance: ${area}`, () => {
    const args = ['run.mjs', '--adapter', 'satcheldb.mjs', '--area', area, '--verbose'];
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd, encoding: 'utf8' });
    assert.ok(status === 0, stdout + stderr);
  });
}
