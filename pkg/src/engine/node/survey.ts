// Checks a LevelDB's small files before LevelDB opens them.
//
// Opening replays the logs, skips what is damaged without a word, and deletes them. It also deletes any table that
// the MANIFEST does not list. So this is the only moment at which such damage can be seen.

import { entriesOf, isSoundBatch, sequencesOf } from './leveldb/batch.js';
import { type LogRecord, readLog } from './leveldb/log.js';
import { type Manifest, readManifest } from './leveldb/manifest.js';
import { ifWellFormed } from './leveldb/reader.js';
import { builtin } from './modules.js';
import type { HighWater } from './safeguards.js';

export const fileName = (number: number, suffix: 'log' | 'ldb'): string =>
  `${String(number).padStart(6, '0')}.${suffix}`;

/** Throws a file system's error again, unless it says that there is no such file. */
export function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

export const readIfPresent = (folder: string, name: string): Promise<Buffer | undefined> =>
  builtin('node:fs/promises').readFile(builtin('node:path').join(folder, name)).catch(unlessMissing);

/** LevelDB compacts level 0 once it has this many tables. */
const LEVEL_0_LIMIT = 4;

export class Survey {
  /** What is wrong, a clause for each file. LevelDB must not open the folder unless this is empty. */
  readonly faults: string[] = [];
  /** `undefined` for a new database, or if it cannot be read. */
  manifest: Manifest | undefined;
  /** The numbers of the table files that are there, listed or not. */
  tables: number[] = [];
  /** The batches of the logs, in order, damaged ones included. A last write that never finished is left out. */
  readonly batches: LogRecord[] = [];
  /** The highest sequence number that is known to be stored. */
  sequence = 0;
  /** No entry that is missing from the logs has a higher sequence number than this. */
  lostThrough = 0;
  /** Whether a listed table is gone. */
  hasLostTable = false;

  private constructor(
    readonly folder: string,
    readonly highWater: HighWater | undefined,
  ) {}

  static async of(folder: string, highWater: HighWater | undefined): Promise<Survey> {
    const survey = new Survey(folder, highWater);
    const names = await builtin('node:fs/promises').readdir(folder);
    const numbered = (pattern: RegExp): number[] =>
      names.flatMap((name) => (pattern.test(name) ? Number.parseInt(name, 10) : [])).sort((a, b) => a - b);
    const logs = numbered(/^\d{6,}\.log$/);
    survey.tables = numbered(/^\d{6,}\.ldb$/);
    // A new database has neither, and a crash may have left it with only some of its other files.
    if (names.includes('CURRENT') || logs.length + survey.tables.length > 0) await survey.checkManifest(names);
    await survey.checkLogs(logs);
    if (highWater && highWater.sequence > survey.sequence) {
      survey.faults.push('the newest writes are missing');
      survey.lostThrough = Math.max(survey.lostThrough, highWater.sequence);
    }
    return survey;
  }

  /** Whether a compaction was under way when LevelDB last ended. */
  get hasUnlistedTable(): boolean {
    return this.tables.length > (this.manifest?.tables.length ?? 0);
  }

  /** Whether LevelDB will compact level 0 as soon as it opens. It first makes one more table of the log. */
  get isCompactionDue(): boolean {
    const tables = this.manifest?.tables.filter(({ level }) => level === 0) ?? [];
    return tables.length + Math.sign(this.batches.length) >= LEVEL_0_LIMIT;
  }

  private async checkManifest(files: string[]): Promise<void> {
    const current = (await readIfPresent(this.folder, 'CURRENT'))?.toString('latin1');
    let name = /^(MANIFEST-\d{6,20})\n$/.exec(current ?? '')?.[1];
    const names = files.filter((it) => /^MANIFEST-\d+$/.test(it));
    if (!name || !names.includes(name)) {
      this.faults.push(name ? `${name}, which CURRENT names, is missing` : 'CURRENT is damaged or missing');
      if (names.length !== 1) return;
      [name] = names;
    }
    const records = readLog((await readIfPresent(this.folder, name)) ?? Buffer.alloc(0));
    // A crash can cut the last edit short. If that edit had finished, a file that the earlier ones name is gone.
    if (records.at(-1)?.flaw === 'short') records.pop();
    if (records.every(({ flaw }) => !flaw)) this.manifest = ifWellFormed(() => readManifest(records));
    if (!this.manifest) this.faults.push(`${name} is damaged`);
    const present = new Set(this.tables);
    for (const { number } of this.manifest?.tables.filter(({ number }) => !present.has(number)) ?? []) {
      this.faults.push(`${fileName(number, 'ldb')} is missing`);
      this.hasLostTable = true;
    }
  }

  private async checkLogs(numbers: number[]): Promise<void> {
    const { logNumber = 0, lastSequence = 0 } = this.manifest ?? {};
    // Whether something was lost after the latest sound batch so far.
    let isLosing = logNumber > 0 && !numbers.includes(logNumber);
    if (isLosing) this.faults.push(`${fileName(logNumber, 'log')} is missing`);
    let last: number | undefined;
    for (const number of numbers.filter((number) => number >= logNumber)) {
      const name = fileName(number, 'log');
      const file = (await readIfPresent(this.folder, name)) ?? Buffer.alloc(0);
      let isDamaged = false;
      let flawed: LogRecord[] = [];
      for (const record of readLog(file)) {
        const [first, end] = isSoundBatch(record) ? sequencesOf(record) : [];
        // The search for a good fragment can find one inside a stored file, which its sequence number gives away.
        const isOurs = first !== undefined && (last === undefined || first > last);
        if (!isOurs || end === undefined) {
          if (record.flaw) flawed.push(record);
          continue;
        }
        const expected = last ?? (this.manifest ? lastSequence : first);
        if (first > expected + 1 || flawed.length > 0) isDamaged = isLosing = true;
        if (isLosing) this.lostThrough = first - 1;
        this.batches.push(...flawed, record);
        [last, flawed, isLosing] = [end, [], false];
      }
      if (flawed.length > 0 && !this.isUnfinishedWrite(flawed, Math.max(last ?? 0, lastSequence))) {
        this.batches.push(...flawed);
        isDamaged = true;
        // The mark says how much is lost, if it reaches into the damage.
        if (!this.highWater || this.highWater.sequence <= (last ?? lastSequence)) isLosing = true;
      }
      if (isDamaged) this.faults.push(`${name} is damaged`);
    }
    if (isLosing) this.lostThrough = Number.POSITIVE_INFINITY;
    this.sequence = Math.max(last ?? 0, lastSequence);
  }

  /** Whether the end of a log, after the entry numbered `sequence`, can be a write that was never acknowledged. */
  private isUnfinishedWrite(tail: LogRecord[], sequence: number): boolean {
    if (this.highWater && this.highWater.sequence > sequence) return false;
    // A garbled header can make a whole batch look like something else.
    const isWhole = (record: LogRecord): boolean =>
      record.flaw === 'garbled' || (record.flaw !== 'zeroed' && !!ifWellFormed(() => entriesOf(record)));
    if (tail.some(isWhole)) return false;
    // With a mark, every synced write is accounted for. Without one, only what a crash is known to leave may pass.
    return this.highWater !== undefined || tail.every(({ flaw }) => flaw !== 'unknown');
  }
}
