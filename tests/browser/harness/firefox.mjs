// Firefox as its makers ship it, over WebDriver BiDi. Playwright drives only a build of its own.
import { EventEmitter } from 'node:events';
import { launch } from 'puppeteer-core';
import * as setup from '../../../scripts/setup.mjs';

/** Has the shape of `chromium`, with preferences in place of flags. */
export async function firefox(profile, preferences = {}) {
  const browser = await launch({
    browser: 'firefox',
    executablePath: setup.firefox(),
    userDataDir: profile,
    timeout: 120_000,
    extraPrefsFirefox: {
      // Answers yes when persist() asks the user.
      'dom.storageManager.prompt.testing': true,
      'dom.storageManager.prompt.testing.allow': true,
      // Only one tab is in front, and the others would run a timer once a second.
      'dom.min_background_timeout_value': 4,
      'dom.timeout.enable_budget_timer_throttling': false,
      'toolkit.startup.max_resumed_crashes': -1,
      ...preferences,
    },
  });
  const context = Object.assign(new EventEmitter(), {
    newPage: () => browser.newPage(),
    close: async () => void (browser.process().signalCode || (await browser.close())),
  });
  browser.process().once('exit', () => context.emit('close'));
  // It leads a process group, which a negative id names.
  return { context, processIds: async () => [-browser.process().pid] };
}
