// The mailbox under `npm run demo:sync`: two devices, through a real replica set.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { MongoClient } from 'mongodb';
import { chromium } from '../browser/harness/chromium.mjs';
import { Browser } from '../browser/harness/index.mjs';
import { needsMongod } from '../support/mongod.mjs';
import { until } from '../support/until.mjs';
import { openDevice, startDemo } from './mailbox-demo.mjs';

describe('the synced mailbox', needsMongod, () => {
  let demo, browser, server, messages;
  before(async () => {
    demo = await startDemo();
    browser = new Browser(demo.origin, chromium);
    server = new MongoClient(demo.uri).db('mailbox');
    messages = server.collection('messages');
  });
  after(() => Promise.all([browser.dispose(), server.client.close()]).finally(demo.stop));

  function twoDevices(t) {
    t.after(() => browser.closeTabs());
    return Promise.all([openDevice(browser), openDevice(browser)]);
  }

  /** Waits until the server has such a message. */
  const stored = (subject, filter) => until(() => messages.findOne({ subject: { $regex: subject }, ...filter }));
  const filesOf = ({ _id }) =>
    server.collection('attachments.files').distinct('filename', { 'metadata.messageId': _id });
  const hasNoConflicts = async (device) => assert.equal(await device.folder('Conflicts').count(), 0);
  const shows = (field, text) => until(async () => (await field.inputValue()) === text);

  async function attach(device, name) {
    const choosing = device.page.waitForEvent('filechooser');
    await device.button('Attach').click();
    await (await choosing).setFiles({ name, mimeType: 'text/plain', buffer: Buffer.from(name) });
    await device.button(`Remove ${name}`).waitFor();
  }

  /** Two devices that both have one draft open. */
  async function sharedDraft(t, subject) {
    const [a, b] = await twoDevices(t);
    await a.button('Compose').click();
    await a.field('To').fill('billing@example.net');
    await a.field('Subject').fill(subject);
    await a.field('Message').fill('First version.');
    await b.open('Drafts', subject);
    await shows(b.field('Message'), 'First version.');
    return [a, b];
  }

  test('two devices that open at once get one set of samples, and no conflict', async (t) => {
    for (const device of await twoDevices(t)) {
      await device.folder('Inbox 5 unread').waitFor();
      await hasNoConflicts(device);
    }
    assert.equal(await messages.countDocuments(), 72);
    assert.equal(await server.collection('attachments.files').countDocuments(), 24);
  });

  test('devices share mail and files, and merge what they did offline', async (t) => {
    const [a, b] = await twoDevices(t);
    await b.row('Orders are up').click();
    await b.page.waitForFunction(() => document.querySelector('.picture img')?.naturalWidth > 0);
    await a.folder('Inbox 4 unread').waitFor();
    await b.synced();

    await b.goOffline();
    await b.page.locator('.tools').getByRole('button', { name: 'Star' }).click();
    await b.status('Offline, 1 unsent');
    await b.inspect('offline');
    await a.row('Orders are up').click();
    await a.button('Archive').click();
    await a.synced();
    await b.goOnline();
    await a.folder('Archive').click();
    await a.page.getByRole('button', { name: 'Star Orders are up', pressed: true }).first().waitFor();
    await hasNoConflicts(b);
  });

  test('a restored message keeps its attachments when a device that saw it in the bin opens later', async (t) => {
    const [a, b] = await twoDevices(t);
    await a.row('Invoice 2042').click();
    await a.button('Delete').click();
    await b.open('Bin', 'Invoice 2042');
    await b.page.getByText(/Deleted for good in/).waitFor();
    await b.goOffline();
    await a.open('Bin', 'Invoice 2042');
    await a.button('Restore').click();
    const restored = await stored('Invoice 2042', { folder: 'inbox' });

    await b.reloadWithClockOffBy(11);
    await b.page.getByText('This message has been deleted').waitFor();
    await b.goOnline();
    await b.page.getByRole('link', { name: 'invoice-2042.csv' }).waitFor();
    assert.deepEqual(await filesOf(restored), ['invoice-2042.csv']);
  });

  test("the server empties the bin by its own clock, with the messages' attachments", async (t) => {
    const [a, b] = await twoDevices(t);
    await a.reloadWithClockOffBy(-60);
    await a.row('Invoice 2051').click();
    await a.button('Delete').click();
    const { _id, binned } = await stored('Invoice 2051', { 'binned.until': { $exists: true } });
    assert.ok(binned.until - Date.now() > 8 * 60_000);
    await b.folder('Bin 1').click();

    const chunks = () => server.collection('attachments.chunks').countDocuments();
    const before = await chunks();
    await messages.updateOne({ _id }, { $set: { 'binned.until': new Date() } });
    await until(async () => !(await messages.findOne({ _id })));
    assert.deepEqual([await filesOf({ _id }), await chunks()], [[], before - 1]);
    await b.page.getByText('Nothing here').waitFor();
  });

  test('a device that empties its old bin deletes nothing that was restored', async (t) => {
    const [a, b] = await twoDevices(t);
    for (const subject of ['Scanner app 3.4 ', 'Scanner app 3.13 ']) {
      await a.open('Inbox', subject);
      await a.button('Delete').click();
      await stored(subject, { folder: 'bin' });
    }
    await b.folder('Bin 2').click();
    await b.goOffline();
    await a.open('Bin', 'Scanner app 3.4 ');
    await a.button('Restore').click();
    const restored = await stored('Scanner app 3.4 ', { folder: 'inbox' });

    await b.button('Empty now').click();
    await b.page.getByText('Bin emptied').waitFor();
    await b.goOnline();
    await b.folder('Conflicts 1').click();
    await b.conflict(/Scanner app 3\.4 .*It was not deleted/).waitFor();
    assert.deepEqual(await filesOf(restored), ['release-notes.txt']);
    assert.equal(await messages.countDocuments({ subject: /Scanner app 3\.13 / }), 0);
    await b.open('Inbox', 'Scanner app 3.4 ');
    await b.page.locator('a[download="release-notes.txt"][href]').waitFor();
  });

  test('a draft that was sent stays in Sent when another device then bins it', async (t) => {
    const [a, b] = await sharedDraft(t, 'Pallet count');
    await b.goOffline();
    await b.button('Delete').click();
    await a.button('Send').click();
    await stored('Pallet count', { folder: 'sent' });
    await b.goOnline();
    await b.page.getByText('“Pallet count” has a conflict').waitFor();
    const { folder, binned } = await stored('Pallet count');
    assert.deepEqual([folder, binned], ['sent', undefined]);
  });

  test('a draft that was binned goes to Sent when another device then sends it', async (t) => {
    const [a, b] = await sharedDraft(t, 'Tape order');
    await b.goOffline();
    await b.field('Message').fill('Last version.');
    await b.button('Send').click();
    await a.button('Delete').click();
    await stored('Tape order', { 'binned.until': { $exists: true } });
    await b.goOnline();
    const { body, binned } = await stored('Tape order', { folder: 'sent' });
    assert.deepEqual([body, binned], ['Last version.', undefined]);
    await a.open('Sent', 'Tape order');
    await hasNoConflicts(b);
  });

  test("another device's draft cannot rewrite a sent message, and its text and files can be had back", async (t) => {
    const [a, b] = await sharedDraft(t, 'Ferry times');
    await attach(a, 'timetable.txt');
    await b.button('Remove timetable.txt').waitFor();
    await b.goOffline();
    await b.field('Message').pressSequentially('Written on the train. ');
    const text = await b.field('Message').inputValue();
    await b.button('Remove timetable.txt').click();
    await attach(b, 'tickets.txt');
    await a.button('Send').click();
    await stored('Ferry times', { folder: 'sent' });

    await b.goOnline();
    await b.button('Show').click();
    await b.conflict(/Ferry times.*had sent, moved or edited.*Written on the train.*tickets\.txt/).waitFor();
    await b.folder('Conflicts 1').waitFor();
    await b.inspect('conflicts');
    const sent = await stored('Ferry times');
    assert.deepEqual([sent.body, await filesOf(sent)], ['First version.', ['timetable.txt']]);

    await b.button('Keep as a new draft').click();
    await shows(b.field('Message'), text);
    assert.deepEqual(await filesOf(await stored('Ferry times', { folder: 'drafts', body: text })), ['tickets.txt']);
    await b.folder('Conflicts').waitFor({ state: 'detached' });
  });

  test("a field that has the cursor follows the other device's text", async (t) => {
    const [a, b] = await sharedDraft(t, 'Shift plan');
    await b.field('Message').fill('Second version.');
    await shows(a.field('Message'), 'Second version.');
    assert.ok(await a.field('Message').evaluate((field) => field === document.activeElement));
    await a.page.keyboard.press('End');
    await a.page.keyboard.type(' And a third sentence, typed quickly.');
    await shows(b.field('Message'), 'Second version. And a third sentence, typed quickly.');
    for (const device of [a, b]) await hasNoConflicts(device);
  });

  test('text that a device wrote over unseen is shown there, even after a reload', async (t) => {
    const [a, b] = await sharedDraft(t, 'Badge list');
    await b.goOffline();
    await b.field('Message').fill('Written offline.');
    await a.field('Message').fill('Written at the desk.');
    await stored('Badge list', { body: 'Written at the desk.' });
    await b.goOnline();
    await shows(a.field('Message'), 'Written offline.');

    await b.page.reload();
    await b.folder('Conflicts 1').click();
    await b.conflict(/Badge list.*you wrote over it.*Written at the desk\./).waitFor();
    await b.button('Dismiss').click();
    await b.page.getByText('No conflicts').waitFor();
  });

  test('all that was typed into a draft that another device deleted for good is one conflict', async (t) => {
    const [a, b] = await sharedDraft(t, 'Menu ideas');
    await b.goOffline();
    await b.field('Message').clear();
    await b.field('Message').pressSequentially('Twenty-six keystrokes here');
    await a.button('Delete').click();
    await a.open('Bin', 'Menu ideas');
    await a.button('Delete now').click();
    await until(async () => !(await messages.findOne({ subject: 'Menu ideas' })));
    await b.goOnline();
    await b.folder('Conflicts 1').click();
    await b.conflict(/Menu ideas.*deleted for good.*Twenty-six keystrokes here/).waitFor();
  });

  test("a change that the server's validator refuses is shown with the server's reason", async (t) => {
    const [a] = await sharedDraft(t, 'Price list');
    await server.command({ collMod: 'messages', validator: { body: { $not: /secret/ } } });
    await a.field('Message').fill('The secret prices.');
    await shows(a.field('Message'), 'First version.');
    await a.button('Show').click();
    await a.conflict(/Price list.*validation.*The secret prices\./).waitFor();
  });
});
