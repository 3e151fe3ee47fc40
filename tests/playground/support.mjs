import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { root } from '../../scripts/setup.mjs';
import { buildSite, serveSite } from '../../scripts/site.mjs';
import { chromium } from '../browser/harness/chromium.mjs';
import { Browser } from '../browser/harness/index.mjs';

/** The site is served from a folder, as on many static hosts. */
const FOLDER = '/some/folder/';
const PATIENCE_MS = 90_000;

/** The built site and a browser with an empty profile. `end` throws if a page met an error. */
export async function startPlayground() {
  const served = mkdtempSync(join(tmpdir(), 'satchel-site-'));
  const folder = await buildSite({ folder: join(served, FOLDER) });
  const site = await serveSite(served);
  const browser = new Browser(site.origin, chromium);
  return {
    folder,
    site,
    browser,
    async visit(hash = '') {
      const { page } = await browser.tab(FOLDER + hash);
      page.setDefaultTimeout(PATIENCE_MS);
      return new Visitor(page);
    },
    async end() {
      site.close();
      rmSync(served, { recursive: true, force: true });
      await browser.dispose();
    },
  };
}

/** Uses a tab as a person would, by what things are called. */
class Visitor {
  constructor(page) {
    this.page = page;
    this.editor = page.getByLabel('Shell input');
    this.output = page.getByRole('region', { name: 'Output' });
    this.results = page.getByRole('region', { name: 'Results' });
    this.dialog = page.getByRole('dialog');
  }

  go(hash) {
    return this.page.evaluate((to) => location.assign(to), hash);
  }

  press(name, within = this.page) {
    return within.getByRole('button', { name, exact: true }).click();
  }

  choose(name) {
    return this.page.getByRole('radio', { name, exact: true }).check();
  }

  sees(text, within = this.page) {
    return within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  /** Waits for the end of a run. */
  idle() {
    return this.page.locator('.input [aria-busy=false]').waitFor();
  }

  async start(code) {
    await this.go('#/');
    await this.editor.fill(code);
    await this.editor.press('ControlOrMeta+Enter');
  }

  /** Runs some code, and gives what it printed. */
  async run(code) {
    await this.start(code);
    await this.idle();
    return this.printed();
  }

  async printed() {
    return (await this.output.locator('pre').allTextContents()).join('\n');
  }

  /** Drops files on the page. */
  async drop(...files) {
    const dataTransfer = await this.page.evaluateHandle(
      (all) => {
        const transfer = new DataTransfer();
        for (const [name, type, bytes] of all) transfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
        return transfer;
      },
      files.map(([name, type, content]) => [name, type, [...Buffer.from(content)]]),
    );
    await this.page.dispatchEvent('main', 'drop', { dataTransfer });
  }

  /** The name and bytes of the file that `action` makes the browser save. */
  async download(action) {
    const [download] = await Promise.all([this.page.waitForEvent('download'), action()]);
    return [download.suggestedFilename(), readFileSync(await download.path())];
  }

  /** Fails on a serious or critical finding of axe, and on a page that is wider than its screen. */
  async audit(name) {
    if (!(await this.page.evaluate(() => 'axe' in globalThis))) {
      await this.page.evaluate(readFileSync(join(root, 'www/node_modules/axe-core/axe.min.js'), 'utf8'));
    }
    const findings = await this.page.evaluate(async () => {
      const { violations } = await axe.run({ resultTypes: ['violations'], preload: false });
      const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
      const found = serious.map(({ id, nodes: [{ html, failureSummary }] }) => `${id}: ${html} ${failureSummary}`);
      return document.documentElement.scrollWidth > innerWidth ? [...found, 'the page scrolls sideways'] : found;
    });
    assert.deepEqual(findings, [], name);
  }
}
