import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { open } from 'satcheldb';

export const root = join(import.meta.dirname, '../..');

/** Fails with the compiler's words unless a TypeScript project compiles. */
export function assertCompiles(project) {
  const args = ['node_modules/typescript/bin/tsc', '-p', project];
  const { status, stdout } = spawnSync(process.execPath, args, { cwd: root, encoding: 'utf8' });
  assert.ok(status === 0, stdout);
}

let opened = 0;

/** An empty database in memory, closed when the test ends. */
export function freshDb(t, options) {
  const db = open(`test${opened++}`, { storage: 'memory', ...options });
  t.after(() => db.close());
  return db;
}

/** A collection in a fresh database, holding `documents`. */
export async function collectionOf(t, documents = [], options = undefined) {
  const collection = freshDb(t, options).collection('c');
  if (documents.length > 0) await collection.insertMany(documents);
  return collection;
}

/** An empty folder, removed when the test ends. */
export function scratchFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), 'satcheldb-test-'));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const numbered = (count) => Array.from({ length: count }, (_, _id) => ({ _id }));

/** Seeded whole numbers below a bound (xorshift). */
export function randomFrom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  return (bound) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) % bound;
  };
}

// MongoDB's specification tests are not open source, so they are read from beside the project.
const specTests = process.env.SATCHEL_SPEC_TESTS ?? join(root, '../shared/spec-tests');

/** Test options that skip a suite when its data is absent. */
export const needsSpecTests = { skip: !existsSync(specTests) && 'no ../shared/spec-tests, nor SATCHEL_SPEC_TESTS' };

/** The name and parsed content of each file of a suite. */
export const specFiles = (suite) =>
  readdirSync(join(specTests, suite)).map((name) => [name, JSON.parse(readFileSync(join(specTests, suite, name)))]);
