import { rows as live } from './live.mjs';
import { rows as main } from './main.mjs';
import { rows as query } from './query.mjs';
import { rows as scale } from './scale.mjs';

/**
 * A row is either timed calls of one method of a store, or a gauge. Smaller is better in both.
 * @typedef {object} Row
 * @property {string} title
 * @property {string} [method] A store that lacks it sits the row out.
 * @property {(sample: number, count: number) => unknown[]} [calls] The argument of each call in a sample.
 * @property {number} [samples] For each run; one unless given.
 * @property {boolean} [together] The calls are made at once, rather than each awaited.
 * @property {number} [per] The figure is for this many calls, rather than for the sample.
 * @property {boolean} [cold] Each sample starts a browser, and includes loading the library and opening.
 * @property {boolean} [writes] Checked by a digest of everything read back, and in full after a restart.
 * @property {boolean} [loads] Fills the database, and so never stops early.
 * @property {boolean} [ordered] The order of the answer matters.
 * @property {[string, unknown?]} [setUp] A method to call first, untimed, and its argument.
 * @property {string} [after] A row that must run before this one.
 * @property {(answer: any, model: import('../model.mjs').Model, argument: any, sample: number) => void} [check]
 * @property {(trial: import('../trial.mjs').Trial) => Promise<number | undefined>} [gauge]
 * @property {boolean} [needsNoData]
 */

/**
 * With `baseline`, everything also runs at that many documents.
 * @type {Record<string, { rows: Record<string, Row>, stores: string[], docs: number, runs: number, baseline?: number }>}
 */
export const SUITES = {
  main: { rows: main, stores: ['satcheldb', 'strict', 'bare', 'dexie', 'lokijs', 'sqlite'], docs: 100_000, runs: 3 },
  query: { rows: query, stores: ['satcheldb', 'sqlite', 'mingo', 'minisearch'], docs: 100_000, runs: 3 },
  live: { rows: live, stores: ['satcheldb', 'dexie-live'], docs: 100_000, runs: 3 },
  scale: { rows: scale, stores: ['satcheldb'], docs: 1_000_000, runs: 1, baseline: 1000 },
};
