// `node tests/format/record.mjs N` stores the samples of format N, once, when that format is first released.
// Bytes that are added to a format later get samples of their own, under a name such as 1.1.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Browser, bundle, serve } from '../browser/harness/index.mjs';
import { SECRETS } from './contents.mjs';

/** Its records are random filler, and a database that has spent them is as valid as any. */
const RESERVE = 0x08;

const folder = join(import.meta.dirname, 'samples', process.argv[2]);
mkdirSync(folder, { recursive: true });
const site = await serve(await bundle({ app: './tests/format/page.mjs' }));
const browser = new Browser(site.origin);
const tab = await browser.tab();
for (const name of Object.keys(SECRETS)) {
  const lines = await tab.run(
    async ({ fill, records }, name, reserve) => {
      await fill(name);
      const describe = async ({ key, value, isBlob }) => {
        const bytes = isBlob ? await value.bytes() : value;
        return JSON.stringify({ key: key.toHex(), isBlob, value: bytes.toBase64() });
      };
      return Promise.all((await records(name)).filter(({ key }) => key[0] !== reserve).map(describe));
    },
    name,
    RESERVE,
  );
  writeFileSync(join(folder, `${name}.jsonl`), `${lines.join('\n')}\n`, { flag: 'wx' });
}
await browser.dispose();
site.close();
