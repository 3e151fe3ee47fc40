// Checks the tables that were there on opening, without making opening slower as the database grows.
//
// A call first has the blocks checked that LevelDB will read for it. LevelDB's compactions read whole tables without
// asking, so every table is also checked in the background, from the top level down, which is the order of compaction.

import type { Table } from './leveldb/manifest.js';
import { type IndexEntry, isSoundBlock, type Read, readIndex } from './leveldb/table.js';
import { builtin } from './modules.js';
import { fileName, readIfPresent, unlessMissing } from './survey.js';

/** Leaves most of the thread's time to the app. */
const PAUSE_BETWEEN_TABLES_MS = 20;

/** A first and a last key. */
export type KeyRange = Uint8Array[];

interface Unchecked extends Table {
  /** The largest key of the table before it in its level. A search for a later key may land in this one. */
  after: Buffer | undefined;
  index?: (IndexEntry & { isChecked?: boolean })[];
}

/** The blocks that hold the keys of a range, and the next, in which a scan may find its end. */
function blocksFor<Entry extends IndexEntry>(index: Entry[], [start, end]: KeyRange): Entry[] {
  const first = index.findIndex(({ limit }) => limit.compare(start) >= 0);
  const last = index.findIndex(({ limit }) => limit.compare(end) > 0);
  return first < 0 ? [] : index.slice(first, last < 0 ? undefined : last + (start === end ? 1 : 2));
}

export class TableCheck {
  /** Says which table is damaged, once one has been found. */
  fault: string | undefined;
  private readonly unchecked: Set<Unchecked>;
  private timer: NodeJS.Timeout | undefined;
  private isStopped = false;

  constructor(
    private readonly folder: string,
    tables: Table[],
  ) {
    // The tables of level 0 overlap, and a search looks into all of them.
    const after = (table: Table, before: Table | undefined): Buffer | undefined =>
      table.level > 0 && before?.level === table.level ? before.largest : undefined;
    this.unchecked = new Set(tables.map((table, i) => ({ ...table, after: after(table, tables[i - 1]) })));
  }

  get isDone(): boolean {
    return this.unchecked.size === 0;
  }

  /** Checks the index of a table, and the blocks that `ranges` need or else all of them. */
  private async checkBlocks(table: Unchecked, read: Read, ranges?: KeyRange[]): Promise<void> {
    table.index ??= await readIndex(read, table.size);
    const { index = [] } = table;
    let isSound = table.index !== undefined;
    for (const block of ranges?.flatMap((range) => blocksFor(index, range)) ?? index) {
      isSound &&= block.isChecked ||= await isSoundBlock(read, block);
    }
    if (!isSound) this.fault ??= `${fileName(table.number, 'ldb')} is damaged`;
  }

  /** Checks the whole of each table that `isWanted` accepts. */
  async checkTables(isWanted: (table: Table) => boolean): Promise<void> {
    for (const table of this.unchecked) {
      if (this.fault || !isWanted(table)) continue;
      // A table that has gone since opening was compacted.
      const file = await readIfPresent(this.folder, fileName(table.number, 'ldb'));
      if (file) await this.checkBlocks(table, async (offset, length) => file.subarray(offset, offset + length));
      this.unchecked.delete(table);
    }
  }

  /** Checks the blocks that LevelDB reads to find the keys in these ranges. */
  async checkRanges(ranges: KeyRange[]): Promise<void> {
    for (const table of this.unchecked) {
      const { index, largest, after } = table;
      const wanted = ranges.filter(([start, end]) => largest.compare(start) >= 0 && !(after && after.compare(end) > 0));
      if (wanted.every((range) => index && blocksFor(index, range).every(({ isChecked }) => isChecked))) continue;
      const path = builtin('node:path').join(this.folder, fileName(table.number, 'ldb'));
      const file = await builtin('node:fs/promises').open(path).catch(unlessMissing);
      if (!file) continue;
      const read: Read = async (offset, length) => {
        // A damaged footer can give any numbers.
        if (offset < 0 || offset + length > table.size) return Buffer.alloc(0);
        const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
        return buffer.subarray(0, bytesRead);
      };
      await this.checkBlocks(table, read, wanted).finally(() => file.close());
    }
  }

  /** Checks the rest a table at a time, without keeping Node alive. Calls `onEnd` when all is sound, or at a fault. */
  checkRest(onEnd: () => void): void {
    if (this.isStopped) return;
    if (this.isDone || this.fault) {
      onEnd();
      return;
    }
    const step = (): void => {
      const [next] = this.unchecked;
      // A table that cannot be read at all is left for the call that needs it to report.
      this.checkTables((table) => table === next).then(
        () => this.checkRest(onEnd),
        () => {},
      );
    };
    this.timer = setTimeout(step, PAUSE_BETWEEN_TABLES_MS);
    this.timer.unref?.();
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }
}
