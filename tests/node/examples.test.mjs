// Runs the examples in README.md and docs/. A page's `js` and `ts` blocks make one program, in order; a line that
// ends in `// => value` must give that value. Databases are kept in memory, so that nothing is left on disk. A block that
// cannot run here says so in its fence: ```js browser
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { transformSync } from 'esbuild';
import { root } from './support.mjs';

const PRELUDE = `
  import { deepStrictEqual as gives } from 'node:assert';
  import * as satcheldb from 'satcheldb';
  const inMemory = { ...satcheldb, open: (name, options) => satcheldb.open(name, { ...options, storage: 'memory' }) };
`;

/** Also opens a new, empty database with each set of migrations, as an app's next user does. */
const ON_NEW_INSTALLS = `
  const { open: openOld } = inMemory;
  inMemory.open = (name, options) => {
    if (options?.migrations) openOld('new_' + crypto.randomUUID(), options).ready().then((db) => db.close());
    return openOld(name, options);
  };
`;

function programOf(markdown) {
  const blocks = [...markdown.matchAll(/^```[jt]s\n(.*?)^```/gms)].map(([, code]) =>
    code
      .replace(/^import (\{[^}]*\}) from 'satcheldb';?/gm, (_, names) => {
        return `const ${names.replace(/type \w+,?/g, '')} = inMemory;`;
      })
      .replace(/^import (\{[^}]*\}) from ('satcheldb\/\w+');?/gm, 'const $1 = await import($2);')
      .replace(/^(.+); +\/\/ => (.+)$/gm, 'gives($1, $2);')
      .replace(/^export /gm, ''),
  );
  // Each block is a scope inside the one before it, so that it may use earlier names or declare them again.
  return blocks.length > 0 && `${PRELUDE}${ON_NEW_INSTALLS}{${blocks.join('\n{')}${'}'.repeat(blocks.length)}`;
}

const pages = ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)];

for (const page of pages.filter((name) => name.endsWith('.md') && existsSync(join(root, name)))) {
  const program = programOf(readFileSync(join(root, page), 'utf8'));
  if (!program) continue;
  test(`the examples in ${page} run and give what they say`, () => {
    const input = transformSync(program, { loader: 'ts' }).code;
    const { status, stderr } = spawnSync(process.execPath, ['--input-type=module'], { cwd: root, input });
    assert.ok(status === 0, String(stderr));
  });
}
