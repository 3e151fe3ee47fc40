// The parts of the mailbox's page, by the names that a visitor knows them by.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/setup.mjs';
import { until } from '../support/until.mjs';

const PATIENCE_MS = 60_000;
const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 375, height: 740 };

/** Checks a view for accessibility and for sideways scrolling, wide in the light and narrow in the dark. */
async function inspect(page, name) {
  await page.evaluate(readFileSync(join(root, 'www/node_modules/axe-core/axe.min.js'), 'utf8'));
  for (const [size, colorScheme] of [
    [PHONE, 'dark'],
    [DESKTOP, 'light'],
  ]) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    const folder = process.env.SATCHEL_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `mailbox-${name}-${size.width}.png`) });
    const { violations } = await page.evaluate(() => axe.run({ resultTypes: ['violations'], preload: false }));
    const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
    assert.deepEqual(
      serious.map(({ id, nodes }) => `${name} at ${size.width}: ${id} in ${nodes[0].html}`),
      [],
    );
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), size.width);
  }
}

export function mailboxIn(tab) {
  const { page } = tab;
  page.setDefaultTimeout(PATIENCE_MS);
  // An error in the page ends the waiting at once.
  tab.browser.failure.catch(() => page.close());
  const rows = page.getByRole('list', { name: 'Messages' }).getByRole('link');
  return {
    tab,
    page,
    until,
    folder: (name) => page.getByRole('navigation').getByRole('link', { name }),
    button: (name) => page.getByRole('button', { name, exact: true }),
    row: (hasText) => rows.filter({ hasText }).first(),
    rowCount: (count) => until(async () => (await page.locator('.row').count()) === count),
    inspect: (name) => inspect(page, name),
  };
}
