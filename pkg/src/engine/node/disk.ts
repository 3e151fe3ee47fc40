// The records of one database in LevelDB, as `src/web/disk.rs` asks for them.

import type { Disk } from '../platform.js';
import type { Attachment } from '../transport.js';
import { bytesOf } from '../transport.js';
import { codeOf, fault, type Level, storageFault, WRITE_BUFFER_BYTES } from './level.js';
import { type Operation, Records } from './records.js';
import type { KeyRange } from './table-check.js';

/** More than LevelDB adds in memory to one record, and to all of a batch. */
const RECORD_OVERHEAD = 256;
const BATCH_OVERHEAD = 16 * 1024;

const WORTH_COMPACTING_BYTES = 1024 * 1024;

function pairs<Second>(flat: (Uint8Array | Second)[]): [Uint8Array, Second][] {
  return Array.from({ length: flat.length / 2 }, (_, i) => [flat[2 * i] as Uint8Array, flat[2 * i + 1] as Second]);
}

const only = (key: Uint8Array): KeyRange => [key, key];

/** LevelDB leaves a full log file without syncing it, and a power cut could then keep later writes but not these. */
function mayEndLog(level: Level, operations: Operation[]): boolean {
  let bytes = Number(level.getProperty('leveldb.approximate-memory-usage')) + BATCH_OVERHEAD;
  for (const operation of operations) bytes += RECORD_OVERHEAD + ('value' in operation ? operation.value.length : 0);
  return bytes > WRITE_BUFFER_BYTES;
}

/** LevelDB frees deleted records only when later writes happen to make it compact that range. */
async function giveSpaceBack(records: Records, deleted: KeyRange[]): Promise<void> {
  const { level, tables } = records;
  for (const [start, end] of deleted) {
    if ((await level.approximateSize(start, end)) < WORTH_COMPACTING_BYTES) continue;
    await tables.checkTables(({ smallest, largest }) => smallest.compare(end) <= 0 && largest.compare(start) >= 0);
    if (!tables.fault) await records.compact(start, end);
  }
}

export class LevelDisk implements Disk {
  private records: Records | undefined;
  /** Cleared by a failure that only opening again gets past. */
  isOpen = false;
  /** Set when damage has shown while it was open, so that the next opening checks every file. */
  private isSuspect = false;
  private report = (_: string): void => {};
  /** The end of the latest call that changes something. As in IndexedDB, every later call waits for it. */
  private latest: Promise<unknown> = Promise.resolve();

  /** Goes on behind the writes. If it fails, the space is only freed later. */
  private compacting: Promise<unknown> = Promise.resolve();

  constructor(private readonly path: string) {}

  private inTurn<T>(job: () => Promise<T>): Promise<T> {
    const done = this.latest.then(job);
    this.latest = done.catch(() => {});
    return done;
  }

  onDamage(listener: (message: string) => void): void {
    this.report = listener;
  }

  /** `ranges` are the keys that `job` reads, with both ends included. */
  private async use<T>(
    action: 'read' | 'write',
    ranges: KeyRange[],
    job: (records: Records) => Promise<T>,
  ): Promise<T> {
    const { records } = this;
    if (!this.isOpen || !records) throw fault(new Error('it is closed'), 'write', this.path);
    try {
      if (!records.tables.isDone) await records.tables.checkRanges(ranges);
      if (records.tables.fault) throw new Error(records.tables.fault);
      return await job(records);
    } catch (error) {
      const isDamage = records.tables.fault !== undefined || codeOf(error) === 'LEVEL_CORRUPTION';
      // A failed write may leave half a record in the log. Only opening again gets past that safely, or past damage.
      if (records === this.records && (isDamage || action === 'write')) this.isOpen = false;
      if (!isDamage) throw fault(error, action, this.path);
      this.isSuspect = true;
      throw storageFault('StorageDisconnected', `'${this.path}' must be checked (${(error as Error).message})`);
    }
  }

  private async disconnect(): Promise<void> {
    const { records } = this;
    const wasOpen = this.isOpen;
    [this.records, this.isOpen] = [undefined, false];
    await this.compacting;
    // It fails on a full disk, and then the high-water mark only stays where it is.
    if (wasOpen) await records?.sync().catch(() => {});
    await records?.close();
  }

  open(): Promise<void> {
    return this.inTurn(async () => {
      try {
        await this.disconnect();
        this.records = await Records.open(this.path, this.isSuspect, (message) => {
          // An event is easily missed, and the copy of the damaged files stays until somebody deletes it.
          process.emitWarning(message, 'MongoDataCorruptionError');
          this.report(message);
        });
      } catch (error) {
        throw fault(error, 'open', this.path);
      }
      [this.isOpen, this.isSuspect] = [true, false];
    });
  }

  close(): Promise<void> {
    return this.inTurn(() => this.disconnect());
  }

  async read(keys: Uint8Array[]): Promise<(Uint8Array | undefined)[]> {
    await this.latest;
    return this.use('read', keys.map(only), ({ level }) => level.getMany(keys, { fillCache: false }));
  }

  async scan([gte, lt]: Uint8Array[]): Promise<Uint8Array[]> {
    await this.latest;
    return this.use('read', [[gte, lt]], async ({ level }) => (await level.iterator({ gte, lt }).all()).flat());
  }

  /** Says whether the batch passed its fence. One that did not stores nothing. */
  write(deletes: Uint8Array[], puts: Attachment[], adds: Uint8Array[], vacant: Uint8Array[], isStrict: boolean) {
    return this.inTurn(async () => {
      const put = async ([key, value]: [Uint8Array, Attachment]): Promise<Operation> => ({
        type: 'put',
        key,
        value: await bytesOf(value),
      });
      const written = await Promise.all(pairs([...puts, ...adds]).map(put));
      const added = pairs(adds).map(([key, value]) => ({ key, value }));
      const ranges = [...added.map(({ key }) => only(key)), ...pairs(vacant), ...pairs(deletes)];
      return this.use('write', ranges, async (records) => {
        const { level } = records;
        const keysIn = ([gte, lt]: Uint8Array[]) => level.keys({ gte, lt }).all();
        const [taken, rivals, ...deleted] = await Promise.all([
          level.hasMany(added.map(({ key }) => key)),
          vacant.length > 0 ? keysIn(vacant) : [],
          ...pairs(deletes).map(keysIn),
        ]);
        if (taken.includes(true) || rivals.length > 0) return false;
        const operations = [...deleted.flat().map((key): Operation => ({ type: 'del', key })), ...written];
        await records.write(operations, added, isStrict || mayEndLog(level, operations));
        if (deletes.length > 0) {
          this.compacting = this.compacting.then(() => giveSpaceBack(records, pairs(deletes))).catch(() => {});
        }
        return true;
      });
    });
  }
}
