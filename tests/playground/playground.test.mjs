// One visitor's session, in order. Any console error or uncaught exception fails it.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { CLASSIC_SCRIPT } from '../shell/support.mjs';
import { startPlayground } from './support.mjs';

const HOSTILE = '<img src=x onerror="globalThis.ran=1"><script>globalThis.ran=1</script>';

describe('the playground', () => {
  let playground;
  let visitor;
  let page;
  const step = (name, work) => test(name, () => Promise.race([work(), playground.browser.failure]));
  const sidebarCount = (name) => page.getByRole('complementary', { name: 'Databases' }).getByRole('link', { name });

  before(async () => {
    playground = await startPlayground();
    visitor = await playground.visit();
    ({ page } = visitor);
  });
  after(() => playground.end());

  step('a first visit shows an answer, and does not load Dexie', async () => {
    await visitor.sees('1,652 documents');
    await visitor.audit('the first screen');
    assert.equal(await page.evaluate(() => Symbol.for('Dexie') in globalThis), false);
  });

  step('a script from an older tutorial runs as typed', async () => {
    await visitor.run('use classic');
    for (const [input, expected] of CLASSIC_SCRIPT) {
      let shown = await visitor.run(input);
      if (await visitor.results.isVisible()) {
        await visitor.choose('Text');
        shown = await visitor.results.locator('pre').textContent();
      }
      assert[expected instanceof RegExp ? 'match' : 'equal'](shown, expected, input);
    }
    await visitor.run('db.log.find()');
    await visitor.choose('Table');
    assert.match(await visitor.run('it'), /^\[\n {2}\{ _id: 22,.*Type "it" for more$/s);
  });

  step('an error is marked in place, and the rest waits to be asked for', async () => {
    assert.match(await visitor.run('print("a")\ndb.log.fnid()\nprint("b")'), /^a\nTypeError.*did you mean find\?$/);
    assert.equal(
      await page
        .locator('.cm-lintRange-error')
        .allTextContents()
        .then((parts) => parts.join('')),
      'fnid()',
    );
    await visitor.audit('an error');
    await visitor.press('Run the rest');
    await visitor.sees(/^b$/, visitor.output);
  });

  step('the editor completes, remembers and stops', async () => {
    await visitor.editor.fill('');
    await visitor.editor.pressSequentially('db.log.find({ na');
    await page.getByRole('option', { name: /^name/ }).click();
    assert.equal(await visitor.editor.textContent(), 'db.log.find({ name})');
    await visitor.editor.press('Alt+ArrowUp');
    assert.match(await visitor.editor.textContent(), /fnid/);

    await visitor.start('while (true) {}');
    await visitor.press('Stop');
    await visitor.sees('Stopped.');
  });

  step('the whole tour', async () => {
    const figure = (name) => page.locator('.figures div', { hasText: name }).locator('dd').textContent();
    const checks = [
      () => visitor.sees('20,000 documents'),
      () => page.getByRole('treeitem', { name: /^ship: .*(Lisbon|Osaka)/ }).waitFor(),
      () => visitor.sees(/modifiedCount: 12/),
      () => visitor.sees('2025-12', page.getByRole('region', { name: 'Chart' })),
      async () => assert.equal(await figure('Documents read'), '20,000'),
      async () => assert.deepEqual([await figure('Documents read'), await figure('Returned')], ['44', '44']),
      async () => {
        await visitor.sees('packed order 3', visitor.results);
        await visitor.press('Stop');
      },
      async () => {
        await visitor.sees(/^expires in \d+ s$/);
        await visitor.sees(/^([0-5]) documents?$/, visitor.results);
      },
      () => visitor.sees('swatches.png', visitor.results),
      async () => {
        const [second] = await Promise.all([
          page.context().waitForEvent('page'),
          page.getByText('Open a second tab').click(),
        ]);
        const stock = second
          .getByRole('row', { name: /Canvas satchel/ })
          .getByRole('gridcell')
          .nth(4);
        const before = Number(await stock.textContent());
        await visitor.press('Run this step');
        await stock.getByText(String(before - 1)).waitFor();
        await second.close();
      },
    ];
    await page.getByRole('link', { name: 'Tour', exact: true }).click();
    for (const [index, check] of checks.entries()) {
      await visitor.sees(`Step ${index + 1} of ${checks.length}`);
      await visitor.press('Run this step');
      await visitor.results.waitFor();
      await check();
      assert.equal(await page.locator('.entry.error').count(), 0);
      // A tree, a chart, a plan and a countdown.
      if ([1, 3, 4, 7].includes(index)) await visitor.audit(`step ${index + 1}`);
      await visitor.press(index === checks.length - 1 ? 'Finish' : 'Next');
    }
  });

  step('a dropped file is imported, edited by keyboard, indexed and exported', async () => {
    await visitor.drop([
      'my cities.csv',
      'text/csv',
      `_id,name,people\n1,Oslo,709000\n2,"${HOSTILE.replaceAll('"', '""')}",5\n`,
    ]);
    await visitor.audit('the import dialog');
    await visitor.press('Import', visitor.dialog);
    await visitor.sees(HOSTILE, visitor.results);
    await visitor.run(
      'db.my_cities.updateOne({ _id: 1 }, { $set: { area: Double(454), id: NumberLong("9007199254740993") } })',
    );

    await sidebarCount('my_cities').click();
    await page.getByLabel('Filter').fill('{ people: { $gt: 10 } }');
    await visitor.press('Find');
    await visitor.sees(/^1 document$/, visitor.results);
    await page.getByRole('grid').press('Enter');
    const text = visitor.dialog.getByLabel('Document');
    await text.fill((await text.innerText()).replace('Oslo', 'Christiania'));
    await visitor.audit('the document dialog');
    await text.press('ControlOrMeta+Enter');
    await visitor.sees('Christiania', page.getByRole('grid'));

    await visitor.press('Export');
    const [name, bytes] = await visitor.download(() => visitor.press('JSON Lines'));
    assert.deepEqual([name, JSON.parse(bytes).name], ['my_cities.jsonl', 'Christiania']);

    await page.getByRole('link', { name: /^Indexes/ }).click();
    await visitor.press('New index');
    await visitor.dialog.getByLabel('Fields').fill('{ people: -1 }');
    await visitor.dialog.getByLabel(/^Unique/).check();
    await visitor.press('Create');
    await page.getByRole('row', { name: /people_-1.*unique.*\d+ B/ }).waitFor();
    assert.equal(
      await visitor.run('db.my_cities.count({ area: { $type: "double" }, id: NumberLong("9007199254740993") })'),
      '1',
    );
  });

  step('an edit does not overwrite a change that it has not seen', async () => {
    await visitor.run('db.my_cities.find()');
    await page.getByRole('grid').press('Enter');
    await visitor.dialog.getByLabel('Document').fill('{ _id: 1 }');
    const other = await playground.visit();
    await other.run('db.my_cities.updateOne({ _id: 1 }, { $inc: { people: 1 } })');
    await other.page.close();
    await visitor.press('Save');
    await visitor.sees('has changed since it was opened');
    await visitor.press('Cancel');
  });

  step('a dump restores into another database', async () => {
    await visitor.go('#/data');
    const card = (name) => page.getByRole('region', { name: `Database ${name}` });
    const [name, bytes] = await visitor.download(() => visitor.press('Dump', card('classic')));
    await visitor.drop([name, '', bytes]);
    await visitor.dialog.getByLabel('Database').fill('copy');
    await visitor.press('Restore', visitor.dialog);
    await card('copy')
      .getByRole('row', { name: /^log capped 100 / })
      .waitFor();
    await visitor.press('Drop copy');
    await visitor.press('Drop', visitor.dialog);
    await card('copy').waitFor({ state: 'detached' });
  });

  step('files are previewed and downloaded, and never run', async () => {
    await visitor.go('#/files');
    await visitor.sees('swatches.png');
    const svg =
      '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="top.ran=1"><script>top.ran=1</script></svg>';
    await visitor.drop([HOSTILE, 'text/html', HOSTILE], ['x.svg', 'image/svg+xml', svg]);
    await visitor.press(HOSTILE);
    await visitor.sees(HOSTILE, visitor.dialog.locator('pre'));
    assert.equal(String((await visitor.download(() => visitor.press('Download', visitor.dialog)))[1]), HOSTILE);
    await page.keyboard.press('Escape');
    for (const [name, width, scheme] of [
      ['x.svg', 9, 'data:'],
      ['swatches.png', 640, 'blob:'],
    ]) {
      await visitor.press(name);
      const shown = await visitor.dialog.getByRole('img', { name }).evaluate(async (image) => {
        await image.decode();
        return [image.naturalWidth, image.src.slice(0, 5)];
      });
      assert.deepEqual(shown, [width, scheme]);
      await visitor.press('Close');
    }
    assert.equal(await page.evaluate(() => globalThis.ran), undefined);

    await visitor.run('db.getBucket("other").upload("note.txt", "hi")');
    await visitor.go('#/files');
    await visitor.choose('other');
    await visitor.sees('note.txt', page.getByRole('listitem'));
    await visitor.choose('fs');
  });

  step('a shared link fills the editor and does not run, even after a reload', async () => {
    const code = 'db.my_cities.drop() // & 100% #1';
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await visitor.go('#/');
    await visitor.editor.fill(code);
    await visitor.press('Share');
    await visitor.sees('Link copied');
    const link = await page.evaluate(() => navigator.clipboard.readText());
    await visitor.editor.fill('1');
    const guest = await playground.visit(new URL(link).hash);
    for (const arrive of [() => {}, () => guest.page.reload()]) {
      await arrive();
      await guest.sees('has not run');
      await guest.sees('my_cities', guest.page.getByRole('complementary'));
      assert.equal(await guest.editor.textContent(), code);
    }
    assert.equal(await guest.run('db.my_cities.count()'), '2');
    await guest.page.close();
  });

  step('100,000 rows take few elements in every view', async () => {
    await visitor.run('Array.from({ length: 100000 }, (_, i) => ({ _id: i, name: "row" + i }))');
    await visitor.sees('100,000 documents');
    for (const view of ['JSON', 'Tree', 'Table']) {
      await visitor.choose(view);
      await visitor.results.getByLabel('Documents').press('End');
      await visitor.sees('row99999', visitor.results);
      assert.ok((await visitor.results.locator('*').count()) < 3000, view);
    }
  });

  step('the profiler draws what it records', async () => {
    await visitor.go('#/profiler');
    await visitor.press('Record some sample queries');
    const entry = page.getByRole('listitem').filter({ hasText: 'Oslo' });
    await visitor.sees('20,000 documents read', entry);
    await visitor.press('Plan', entry);
    await visitor.sees('The query uses no index', visitor.dialog);
    await visitor.press('Close');
    await visitor.choose('Off');
  });

  step('every view fits a phone, in the dark', async () => {
    await page.setViewportSize({ width: 360, height: 720 });
    await visitor.press('Switch to the dark theme');
    for (const [hash, text] of [
      ['#/tour/2', 'Queries'],
      ['#/data', 'used of'],
      ['#/data/sample/products', 'Wool tote'],
      ['#/data/sample/orders/indexes', 'total:'],
      ['#/files', 'x.svg'],
      ['#/profiler', 'COLLSCAN'],
      ['#/benchmark', 'Insert in bulk'],
    ]) {
      await visitor.go(hash);
      await page.getByText(text).filter({ visible: true }).first().waitFor({ state: 'attached' });
      await visitor.audit(hash);
    }
    await page.setViewportSize({ width: 1280, height: 720 });
  });

  step('a new version takes over at the next load', async () => {
    await page.evaluate(() => navigator.serviceWorker.ready);
    const change = (name, from, to) =>
      writeFileSync(
        join(playground.folder, name),
        readFileSync(join(playground.folder, name), 'utf8').replace(from, to),
      );
    change('index.html', '<body>', '<body id="second">');
    change('service-worker.js', /"version":"\w+"/, '"version":"second"');
    await page.evaluate(async () => {
      const { serviceWorker } = navigator;
      const changed = new Promise((resolve) => serviceWorker.addEventListener('controllerchange', resolve));
      await (await serviceWorker.ready).update();
      await changed;
    });
  });

  step('after a restart with no network, the site and the data are there', async () => {
    await playground.browser.quit();
    playground.site.close();
    visitor = await playground.visit('#/data/sample/my_cities');
    ({ page } = visitor);
    await visitor.sees('Christiania');
    await page.reload();
    await visitor.sees('Christiania');
    assert.equal(await page.locator('body#second').count(), 1);
    assert.equal(await visitor.run('db.getSiblingDB("classic").log.count()'), '100');
  });

  step('the benchmark checks its answers, and cleans up', async () => {
    await visitor.go('#/benchmark');
    await visitor.choose('2,000');
    await visitor.choose('Relaxed');
    await visitor.press('Run the benchmark');
    await visitor.sees('Every answer was checked');
    assert.equal(await page.getByText(/× (faster|slower)$|^about even$/).count(), 10);
    const stored = await page.evaluate(() => indexedDB.databases());
    assert.deepEqual(
      stored.filter(({ name }) => name.includes('benchmark')),
      [],
    );
  });

  step('a reset leaves only a fresh sample', async () => {
    await visitor.go('#/data');
    await visitor.press('Reset');
    await visitor.press('Reset', visitor.dialog);
    await visitor.sees('1,652 documents');
    assert.match(await visitor.run('show dbs\nshow collections'), /^sample +\S+ MiB\norders\nproducts$/);
  });
});
