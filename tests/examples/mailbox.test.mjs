// The mailbox, used as a visitor would. Set SATCHEL_SCREENSHOTS to a folder to keep a picture of each view.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { siteFiles } from '../../scripts/site.mjs';
import { chromium } from '../browser/harness/chromium.mjs';
import { Browser, bundle, serve } from '../browser/harness/index.mjs';
import { mailboxIn, PHONE } from './mailbox.mjs';

const site = await serve({ ...(await siteFiles(['mailbox'])), ...(await bundle({ app: 'satcheldb' })) });
const browser = new Browser(site.origin, chromium);
after(() => browser.dispose().finally(site.close));

async function visit(t, hash = '') {
  t.after(() => browser.closeTabs());
  return mailboxIn(await browser.tab(`/mailbox/${hash}`));
}

const count = ({ tab }, collection, filter = {}) =>
  tab.run(({ open }, name, filter) => open('mailbox').collection(name).countDocuments(filter), collection, filter);

test('two first visits at once get one set of samples, and each tab follows the other', async (t) => {
  const [one, two] = await Promise.all([visit(t), visit(t)]);
  await one.folder('Inbox 5 unread').waitFor();
  assert.equal(await count(one, 'messages'), 72);
  await one.inspect('inbox');

  await one.row('Orders are up').click();
  await two.folder('Inbox 4 unread').waitFor();
  await one.page.waitForFunction(() => document.querySelector('.picture img')?.naturalWidth > 0);
  await one.inspect('reading');

  await two.button('Receive').click();
  await one.folder('Inbox 5 unread').waitFor();
  await two.row('Fire drill').click();
  await two.page.locator('.tools').getByRole('button', { name: 'Star' }).click();
  await one.folder('Starred').click();
  await one.rowCount(7);

  await one.folder('Inbox').click();
  await one.rowCount(40);
  await one.button('Show more').click();
  await one.rowCount(await count(one, 'messages', { folder: 'inbox' }));
});

test('search follows each keystroke, in every folder', async (t) => {
  const { page, ...mail } = await visit(t);
  const field = page.getByRole('searchbox');
  await field.pressSequentially('exting');
  await mail.rowCount(await count(mail, 'messages', { body: { $regex: 'extinguishers' } }));
  await page.locator('mark', { hasText: 'exting' }).first().waitFor();
  await page.locator('.tag', { hasText: 'Archive' }).first().waitFor();
  await mail.inspect('search');

  await field.fill('creme risot');
  await mail.rowCount(await count(mail, 'messages', { subject: { $regex: 'risotto' } }));
  await field.fill('(zzz* "\\');
  await page.getByText('Nothing matches').waitFor();
  await field.press('Escape');
  await mail.rowCount(40);
});

test('a draft outlives a reload, and its text and files stay what they were', async (t) => {
  const { page, ...mail } = await visit(t);
  const subject = '<img src=x onerror=alert(1)> 灭火';
  const scan = Buffer.from(Uint8Array.from({ length: 700_000 }, (_, i) => i % 251));
  await mail.button('Compose').click();
  await page.getByRole('textbox', { name: 'To' }).pressSequentially('billing@example.net');
  await page.getByRole('textbox', { name: 'Subject' }).fill(subject);
  await page.getByRole('textbox', { name: 'Message' }).pressSequentially('Signed copy.');
  const choosing = page.waitForEvent('filechooser');
  await mail.button('Attach').click();
  await (await choosing).setFiles([
    { name: 'scan.bin', mimeType: 'application/octet-stream', buffer: scan },
    { name: 'wrong.txt', mimeType: 'text/plain', buffer: Buffer.from('') },
  ]);
  await mail.button('Remove wrong.txt').click();
  await mail.button('Remove wrong.txt').waitFor({ state: 'detached' });
  await mail.inspect('composing');

  await page.reload();
  assert.equal(await page.getByRole('textbox', { name: 'Message' }).inputValue(), 'Signed copy.');
  await mail.button('Send').click();
  await page.getByText('Filed under Sent').waitFor();
  await mail.row(subject).click();
  await page.getByRole('heading', { name: subject }).waitFor();
  await page.getByText('to billing@example.net').waitFor();
  const downloading = page.waitForEvent('download');
  await page.getByRole('link', { name: 'scan.bin' }).click();
  const download = await downloading;
  assert.equal(download.suggestedFilename(), 'scan.bin');
  assert.ok(scan.equals(readFileSync(await download.path())));
});

test('deleting can be undone, or hurried', async (t) => {
  const { page, ...mail } = await visit(t);
  const files = await count(mail, 'attachments.files');
  await mail.row('Invoice 2042').click();
  await mail.button('Delete').click();
  await mail.folder('Bin 1').waitFor();
  await mail.button('Undo').click();
  await mail.row('Invoice 2042').click();
  await page.getByRole('link', { name: 'invoice-2042.csv' }).waitFor();

  await mail.button('Delete').click();
  await mail.folder('Bin 1').click();
  await mail.button('Empty now').click();
  await page.getByText('Nothing here').waitFor();
  assert.equal(await count(mail, 'attachments.files'), files - 1);
});

test('on a phone, one pane shows at a time, and Back returns to the row', async (t) => {
  const { page, ...mail } = await visit(t);
  await page.setViewportSize(PHONE);
  await mail.row('Scanner app 3.4 ').focus();
  await page.keyboard.press('Enter');
  await page.locator('h2:focus', { hasText: 'Scanner app 3.4' }).waitFor();
  assert.equal(await page.getByRole('searchbox').isVisible(), false);
  await page.goBack();
  await page.locator('a:focus', { hasText: 'Scanner app 3.4' }).waitFor();

  await page.goto(`${site.origin}/mailbox/#/inbox/${'0'.repeat(24)}`);
  await page.getByText('This message has been deleted').waitFor();
  await page.goto(`${site.origin}/mailbox/#/constructor/nonsense`);
  await mail.rowCount(40);
});

test('the activity log keeps its last 50 entries', async (t) => {
  const { page, ...mail } = await visit(t, '#/activity');
  await page.getByText('Deleted for good').waitFor();
  await mail.inspect('activity');
  await mail.folder('Inbox').click();
  const before = await count(mail, 'messages');
  await mail.button('Receive').evaluate((button) => {
    for (let i = 0; i < 51; i++) button.click();
  });
  await mail.until(async () => (await count(mail, 'messages')) === before + 51);
  await mail.folder('Activity').click();
  await page.getByText('Received').first().waitFor();
  assert.deepEqual(await page.locator('.activity strong').allTextContents(), Array(50).fill('Received'));
});

test('the bin empties itself, attachments and all', async (t) => {
  const { page, ...mail } = await visit(t);
  await page.clock.install();
  await page.reload();
  const stored = () => Promise.all(['messages', 'attachments.files', 'attachments.chunks'].map((c) => count(mail, c)));
  await page.getByRole('searchbox').fill('invoice 2051');
  await mail.rowCount(1);
  const before = await stored();
  await mail.row('Invoice 2051').click();
  await mail.button('Delete').click();
  await mail.folder('Bin 1').click();
  await mail.row('Invoice 2051').click();
  await page.getByText(/Deleted for good in (10:0|9:)/).waitFor();
  await mail.inspect('bin');

  await page.clock.fastForward('10:01');
  await page.getByText('This message has been deleted').waitFor();
  await page.getByText('Nothing here').waitFor();
  await mail.until(async () => (await stored()).every((now, i) => now === before[i] - 1));
});

test('with the server gone and the browser restarted, the mail is there and can be changed', async (t) => {
  const online = await visit(t);
  await online.page.waitForFunction(() => navigator.serviceWorker.controller);
  await browser.quit();
  site.close();
  const { page, ...mail } = await visit(t, '#/sent');
  await mail.row('灭火').click();
  await mail.button('Reply').click();
  assert.match(await page.getByRole('textbox', { name: 'Message' }).inputValue(), /> Signed copy/);
  await mail.folder('Drafts 1').waitFor();
});
