// An open database: its lock, and a LevelDB whose files have been checked.
//
// LevelDB never opens damaged files. What can be read of them is copied into a new LevelDB, and they are set aside.

import { DAMAGED, LOCK, lockFolder, RECORDS, SALVAGED } from './folder.js';
import { AREA, isSecondCopy, lostRevision, rangeOf, revisionOf } from './keys.js';
import { codeOf, type Level, openLevel } from './level.js';
import { builtin } from './modules.js';
import { type HighWater, Safeguards, type Stored } from './safeguards.js';
import { salvage } from './salvage.js';
import { Survey } from './survey.js';
import { TableCheck } from './table-check.js';

export type Operation = { type: 'del'; key: Uint8Array } | ({ type: 'put' } & Stored);

/** Tables of up to this size in all are checked whole on opening, which takes a few milliseconds. */
const SMALL_DATABASE_BYTES = 4 * 1024 * 1024;

/** On macOS, LevelDB's `fsync` leaves the data in the drive's cache. Node's, on any file, has the drive store it all. */
async function emptyDriveCache(folder: string): Promise<void> {
  const file = await builtin('node:fs/promises').open(builtin('node:path').join(folder, 'CURRENT'));
  await file.sync().finally(() => file.close());
}

/** No record has this key. */
const UNUSED_KEY = Uint8Array.of(0);

const put = (record: Stored): Operation => ({ type: 'put', ...record });

/** Puts what can be read in the place of the damaged records, and gives the folder that now has those. */
async function replaceDamaged(path: string, survey: Survey, safeguards: Safeguards): Promise<string> {
  const { rename, rm } = builtin('node:fs/promises');
  const inside = (part: string): string => builtin('node:path').join(path, part);
  const removeCopy = (): Promise<void> => rm(inside(SALVAGED), { recursive: true, force: true });
  await removeCopy();
  try {
    const copy = await openLevel(inside(SALVAGED));
    try {
      for await (const records of salvage(survey, safeguards.spares))
        await copy.batch(records.map(put), { sync: true });
    } finally {
      await copy.close();
    }
  } catch (error) {
    await removeCopy();
    throw error;
  }
  let number = 1;
  while (builtin('node:fs').existsSync(inside(DAMAGED + number))) number++;
  await rename(inside(RECORDS), inside(DAMAGED + number));
  return inside(DAMAGED + number);
}

/** Makes sure that there is a folder of records. A salvaged copy is complete once the damaged one has been moved. */
async function placeRecords(path: string, safeguards: Safeguards): Promise<string> {
  const { existsSync, promises } = builtin('node:fs');
  const [records, salvaged] = [RECORDS, SALVAGED].map((part) => builtin('node:path').join(path, part));
  if (!existsSync(records) && existsSync(salvaged)) {
    safeguards.forgetHighWater();
    await promises.rename(salvaged, records);
  }
  await promises.mkdir(records, { recursive: true });
  return records;
}

export class Records {
  /** Whether the latest write is in the system's cache only. */
  private isUnsynced = false;
  private isCompacting = false;
  private latestBatch: Promise<void> | undefined;

  private constructor(
    readonly level: Level,
    readonly tables: TableCheck,
    private readonly lock: Level,
    private readonly safeguards: Safeguards,
    private readonly written: HighWater,
  ) {}

  /** Makes the folder if it is missing. `isSuspect` has every file checked first. */
  static async open(given: string, isSuspect: boolean, report: (message: string) => void): Promise<Records> {
    const { mkdir, realpath } = builtin('node:fs/promises');
    await mkdir(given, { recursive: true });
    const path = await realpath(given);
    const lock = await lockFolder(path);
    const safeguards = new Safeguards(builtin('node:path').join(path, LOCK));
    try {
      const opened = await Records.openIfSound(path, lock, safeguards, isSuspect);
      if (opened instanceof Records) return opened;
      const kept = await replaceDamaged(path, opened, safeguards);
      report(
        `the files of '${given}' were damaged (${opened.faults.join('; ')}). What could be read is in use, and any ` +
          `call that needs something lost will say so. The damaged files are in '${kept}', which may be deleted`,
      );
      const salvaged = await Records.openIfSound(path, lock, safeguards, false);
      if (salvaged instanceof Records) return salvaged;
      throw Object.assign(new Error(salvaged.faults.join('; ')), { code: 'LEVEL_CORRUPTION' });
    } catch (error) {
      safeguards.close();
      await lock.close();
      throw error;
    }
  }

  /** Gives the survey instead if it has found a fault. */
  private static async openIfSound(
    path: string,
    lock: Level,
    safeguards: Safeguards,
    isSuspect: boolean,
  ): Promise<Records | Survey> {
    const folder = await placeRecords(path, safeguards);
    const survey = await Survey.of(folder, safeguards.readHighWater());
    if (survey.faults.length > 0) return survey;
    const listed = survey.manifest?.tables ?? [];
    const tables = new TableCheck(folder, listed);
    const isSmall = listed.reduce((bytes, { size }) => bytes + size, 0) <= SMALL_DATABASE_BYTES;
    // A damaged table may be what ended the last process in the middle of a compaction, and must not end this one.
    const checksAll = isSmall || isSuspect || (survey.hasUnlistedTable && safeguards.hasUncheckedTables);
    const { isCompactionDue } = survey;
    await tables.checkTables(({ level }) => checksAll || (isCompactionDue && level <= 1));
    // The records that are read first, here and by the engine.
    await tables.checkRanges([[UNUSED_KEY, rangeOf(AREA.revision).lt]]);
    if (tables.fault) {
      survey.faults.push(tables.fault);
      return survey;
    }
    safeguards.hasUncheckedTables = !tables.isDone;
    let level: Level | undefined;
    try {
      level = await openLevel(folder);
      const records = new Records(level, tables, lock, safeguards, { sequence: survey.sequence, revision: 0 });
      await records.renewSafeguards(survey.highWater);
      tables.checkRest(() => {
        safeguards.hasUncheckedTables = tables.fault !== undefined;
      });
      return records;
    } catch (error) {
      await level?.close();
      if (codeOf(error) !== 'LEVEL_CORRUPTION') throw error;
      const again = await Survey.of(folder, survey.highWater);
      again.faults.push('LevelDB cannot read them');
      return again;
    }
  }

  /** Brings them up to date, as they may be missing or an earlier release may have written since. */
  private async renewSafeguards(before: HighWater | undefined): Promise<void> {
    const { level, safeguards, written } = this;
    const [keyRecords, revisions] = await Promise.all(
      [AREA.keyRecord, AREA.revision].map((area) => level.keys(rangeOf(area)).all()),
    );
    const root = revisionOf(revisions.findLast(isSecondCopy) ?? UNUSED_KEY);
    const keys = [...keyRecords, ...revisions.filter((key) => revisionOf(key) === root)];
    const values = await level.getMany(keys);
    safeguards.setSpares(keys.map((key, i) => ({ key, value: values[i] ?? new Uint8Array() })));
    written.revision = revisionOf(revisions.at(-1) ?? UNUSED_KEY);
    // The files can be sound and still lack a commit, if a release that did not check them has opened them meanwhile.
    const lost = before && before.revision > written.revision ? [lostRevision(before.revision)] : [];
    if (lost.length > 0) await this.write(lost.map(put), lost, true);
    // Opening has moved the logs into a table, and synced it.
    else safeguards.raiseHighWater(written);
  }

  /** Stores one batch. `added` are those of its records that its fence adds. */
  async write(operations: Operation[], added: Stored[], isStrict: boolean): Promise<void> {
    if (operations.length === 0) return;
    const sync = isStrict || this.isCompacting;
    this.latestBatch = this.level.batch(operations, { sync });
    await this.latestBatch;
    if (sync && process.platform === 'darwin') await emptyDriveCache(this.level.location);
    this.written.sequence += operations.length;
    this.written.revision = Math.max(this.written.revision, revisionOf(added[0]?.key ?? UNUSED_KEY));
    this.isUnsynced = !sync;
    if (sync) this.safeguards.raiseHighWater(this.written);
    this.safeguards.updateSpares(added);
  }

  /** Syncs the writes that were not, so that the high-water mark covers them too. */
  async sync(): Promise<void> {
    if (this.isUnsynced) await this.write([{ type: 'del', key: UNUSED_KEY }], [], true);
  }

  /** LevelDB leaves its log for a new one without syncing it, and a power cut could then keep only the later writes. */
  async compact(start: Uint8Array, end: Uint8Array): Promise<void> {
    this.isCompacting = true;
    try {
      await this.latestBatch;
      await this.sync();
      await this.level.compactRange(start, end);
    } finally {
      this.isCompacting = false;
    }
  }

  async close(): Promise<void> {
    this.tables.stop();
    await this.level.close();
    this.safeguards.hasUncheckedTables = false;
    this.safeguards.close();
    await this.lock.close();
  }
}
