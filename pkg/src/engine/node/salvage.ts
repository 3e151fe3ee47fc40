// Reads what is left of a damaged LevelDB, without LevelDB and without changing a file.
//
// The result must never pass for an earlier state. The engine notices a missing page and a gap in the revisions by
// itself. It cannot notice that the newest revisions are gone, so an empty record is put in the place of the newest.

import { AREA, checksItself, isRecordKey, isSecondCopy, lostRevision, revisionOf } from './keys.js';
import { entriesOf, isSoundBatch, putsLeftIn } from './leveldb/batch.js';
import type { Entry } from './leveldb/reader.js';
import { readTable } from './leveldb/table.js';
import type { Stored } from './safeguards.js';
import { fileName, readIfPresent, type Survey } from './survey.js';

/** Where the best put of a key lies. Values are read again later, so that they are never all in memory. */
interface Put {
  key: Buffer;
  sequence: number;
  isSound: boolean;
  /** Which list of entries has it, and where. */
  source: number;
  position: number;
}

/** More commits than any database has had. */
const MAX_REVISION = 2 ** 40;

const idOf = (key: Uint8Array): string => Buffer.from(key).toString('latin1');

/** The entries of the logs. A damaged batch gives its puts, but not its deletes, which cannot be checked. */
function loggedEntries({ batches, manifest }: Survey): Entry[] {
  let sequence = manifest?.lastSequence ?? 0;
  return batches.flatMap((batch) => {
    if (isSoundBatch(batch)) {
      const entries = entriesOf(batch);
      sequence = entries[entries.length - 1].sequence;
      return entries;
    }
    const puts = putsLeftIn(batch, sequence + 1, isRecordKey);
    // A damaged checkpoint is better left out: the revisions before it have the same data, and no damaged page.
    return puts.some(({ key }) => isSecondCopy(key)) ? puts.filter(({ key }) => key[0] === AREA.tree) : puts;
  });
}

class Salvage {
  private readonly puts = new Map<string, Put>();
  /** The sequence number of each key's latest delete. */
  private readonly deletes = new Map<string, number>();
  private readonly sources: (() => Promise<Entry[]>)[] = [];
  /** The highest sequence number of any sound entry. */
  private sequence = 0;
  private hasLostBlocks = false;
  /** Whether whole batches may be gone, pages and all. */
  private hasLostBatches: boolean;

  constructor(private readonly survey: Survey) {
    this.hasLostBatches = survey.hasLostTable || survey.batches.some((batch) => !isSoundBatch(batch));
    this.hasLostBatches ||= survey.lostThrough > 0;
  }

  private async add(source: () => Promise<Entry[]>): Promise<void> {
    const number = this.sources.push(source) - 1;
    (await source()).forEach(({ key, value, sequence, isSound }, position) => {
      if (isSound) this.sequence = Math.max(this.sequence, sequence);
      // A marker whose delete was lost would have the engine delete the pages of a commit that succeeded.
      if (!isRecordKey(key) || key[0] === AREA.openBatch) return;
      const id = idOf(key);
      if (!value) {
        if (isSound) this.deletes.set(id, Math.max(sequence, this.deletes.get(id) ?? 0));
      } else if (isSound || checksItself(value)) {
        const known = this.puts.get(id);
        const isBetter = !known || (isSound === known.isSound ? sequence > known.sequence : isSound);
        if (isBetter) this.puts.set(id, { key: Buffer.from(key), sequence, isSound, source: number, position });
      }
    });
  }

  private async addTable(number: number): Promise<void> {
    await this.add(async () => {
      const file = await readIfPresent(this.survey.folder, fileName(number, 'ldb'));
      const { entries, loss } = readTable(file ?? Buffer.alloc(0));
      if (loss === 'blocks') this.hasLostBlocks = true;
      if (loss === 'end') this.hasLostBatches = true;
      return entries;
    });
  }

  private inArea(area: number): Put[] {
    return [...this.puts.values()].filter(({ key }) => key[0] === area).sort((a, b) => a.key.compare(b.key));
  }

  /** The newest sound root, or 0 if there is none. */
  private newestRoot(): number {
    const root = this.inArea(AREA.revision).findLast(({ key, isSound }) => isSound && isSecondCopy(key));
    return root ? revisionOf(root.key) : 0;
  }

  private async addSpares(spares: Stored[]): Promise<void> {
    const hasOlderStart = this.newestRoot() > 0 || this.puts.has(idOf(lostRevision(1).key));
    // A root is of little use without the pages that were stored with it.
    const wanted =
      hasOlderStart && this.hasLostBatches ? spares.filter(({ key }) => key[0] === AREA.keyRecord) : spares;
    // The lowest sequence number, so that the files win where they have the same record.
    const entries = wanted.map(({ key, value }) => ({
      key: Buffer.from(key),
      value: Buffer.from(value),
      sequence: 0,
      isSound: true,
    }));
    await this.add(async () => entries);
  }

  /** A suspect key may itself be garbled. These would pass for the newest key record or revision. */
  private dropImplausible(): void {
    const keyRecords = this.inArea(AREA.keyRecord);
    const current = keyRecords.findLast(({ isSound }) => isSound);
    // The earlier ones go too, even if their deletes were lost, because they let an old passphrase in.
    for (const put of keyRecords) if (current && put !== current) this.puts.delete(idOf(put.key));
    const revisions = this.inArea(AREA.revision);
    const newestSound = revisions.findLast(({ isSound }) => isSound);
    let limit = Math.max(newestSound ? revisionOf(newestSound.key) : 0, this.survey.highWater?.revision ?? 0);
    // A root may follow no revision that is still there, and its two copies vouch for each other.
    const isRoot = (revision: number): boolean =>
      revisions.filter(({ key }) => revisionOf(key) === revision).some(({ key }) => isSecondCopy(key)) &&
      this.puts.has(idOf(lostRevision(revision).key));
    for (const { key } of revisions) {
      const revision = revisionOf(key);
      const isPlausible = revision > 0 && (revision <= limit + 1 || (revision < MAX_REVISION && isRoot(revision)));
      if (isPlausible) limit = Math.max(limit, revision);
      else this.puts.delete(idOf(key));
    }
  }

  /** The number of the newest revision that was, or may have been, committed. */
  private newestCommitted(): number {
    const { highWater, lostThrough, batches } = this.survey;
    const found = this.inArea(AREA.revision).at(-1);
    const revision = found ? revisionOf(found.key) : 0;
    if (highWater && highWater.revision > revision) return highWater.revision;
    // Whatever a table has lost is older than the batches of the logs.
    const firstLogged = batches.find(isSoundBatch);
    const tablesThrough = firstLogged ? entriesOf(firstLogged)[0].sequence - 1 : this.sequence + 1;
    const through = Math.max(lostThrough, this.hasLostBlocks || this.hasLostBatches ? tablesThrough : 0);
    const isOlderThanFound = through === 0 || (found?.isSound && through < found.sequence);
    const isCovered = highWater && highWater.sequence >= this.sequence && through !== Number.POSITIVE_INFINITY;
    return isOlderThanFound || isCovered ? revision : revision + 1;
  }

  /**
   * The sequence number up to which deletes are applied. Those after a lost revision are not: the engine falls back
   * on the state before it, and needs the log and the pages that a lost checkpoint made obsolete.
   */
  private deletesApplyThrough(newest: number): number {
    let [reached, sequence] = [this.newestRoot(), 0];
    for (const put of this.inArea(AREA.revision)) {
      const revision = revisionOf(put.key);
      if (revision === reached || revision === reached + 1) {
        reached = revision;
        if (put.isSound) sequence = Math.max(sequence, put.sequence);
      }
    }
    return reached >= newest ? Number.POSITIVE_INFINITY : sequence;
  }

  async *records(spares: Stored[]): AsyncGenerator<Stored[]> {
    for (const number of this.survey.tables) await this.addTable(number);
    const logged = loggedEntries(this.survey);
    await this.add(async () => logged);
    await this.addSpares(spares);
    this.dropImplausible();
    const newest = this.newestCommitted();
    const through = this.deletesApplyThrough(newest);
    const isDeleted = ({ key, sequence, isSound }: Put): boolean => {
      const deleted = this.deletes.get(idOf(key)) ?? 0;
      // A key is never used again after its delete, so a put whose number is in doubt came before it.
      return deleted > (isSound ? sequence : 0) && deleted <= through && key[0] !== AREA.keyRecord;
    };
    const kept: Put[][] = this.sources.map(() => []);
    for (const put of this.puts.values()) if (!isDeleted(put)) kept[put.source].push(put);
    for (const [number, source] of this.sources.entries()) {
      const entries = kept[number].length > 0 ? await source() : [];
      yield kept[number].map(({ key, position }) => ({ key, value: entries[position].value as Buffer }));
    }
    if (newest > 0 && !kept.some((puts) => puts.some(({ key }) => revisionOf(key) === newest))) {
      yield [lostRevision(newest)];
    }
  }
}

/** The records to keep, a file's worth at a time. */
export const salvage = (survey: Survey, spares: Stored[]): AsyncGenerator<Stored[]> =>
  new Salvage(survey).records(spares);
