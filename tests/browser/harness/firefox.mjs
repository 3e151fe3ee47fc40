// Firefox as its makers ship it, over WebDriver BiDi. Playwright drives only a build of its own.
import * as setup from '../../../scripts/setup.mjs';
import { withPuppeteer } from './puppeteer.mjs';

/** Has the shape of `chromium`, with preferences in place of flags. */
export function firefox(profile, preferences = {}) {
  return withPuppeteer(profile, {
    browser: 'firefox',
    executablePath: setup.firefox(),
    extraPrefsFirefox: {
      // Answers yes when persist() asks the user.
      'dom.storageManager.prompt.testing': true,
      'dom.storageManager.prompt.testing.allow': true,
      // Only one tab is in front, and the others would run a timer once a second.
      'dom.min_background_timeout_value': 4,
      'dom.timeout.enable_budget_timer_throttling': false,
      // Or it would offer safe mode after a few kills.
      'toolkit.startup.max_resumed_crashes': -1,
      ...preferences,
    },
  });
}
