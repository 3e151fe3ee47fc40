// The records of one database in LevelDB, as `src/web/disk.rs` asks for them.

import type { Disk } from '../platform.js';
import type { Attachment } from '../transport.js';
import { bytesOf } from '../transport.js';
import { Folder, fault, type Level, WRITE_BUFFER_BYTES } from './level.js';

type Operation = { type: 'del'; key: Uint8Array } | { type: 'put'; key: Uint8Array; value: Uint8Array };

/** More than LevelDB adds in memory to one record, and to all of a batch. */
const RECORD_OVERHEAD = 256;
const BATCH_OVERHEAD = 16 * 1024;

const WORTH_COMPACTING_BYTES = 1024 * 1024;

function pairs<Second>(flat: (Uint8Array | Second)[]): [Uint8Array, Second][] {
  return Array.from({ length: flat.length / 2 }, (_, i) => [flat[2 * i] as Uint8Array, flat[2 * i + 1] as Second]);
}

/** LevelDB leaves a full log file without syncing it, and a power cut could then keep later writes but not these. */
function mayEndLog(level: Level, operations: Operation[]): boolean {
  let bytes = Number(level.getProperty('leveldb.approximate-memory-usage')) + BATCH_OVERHEAD;
  for (const operation of operations) bytes += RECORD_OVERHEAD + ('value' in operation ? operation.value.length : 0);
  return bytes > WRITE_BUFFER_BYTES;
}

/** LevelDB frees deleted records only when later writes happen to make it compact that range. */
async function giveSpaceBack(level: Level, deleted: Uint8Array[][]): Promise<void> {
  for (const [start, end] of deleted) {
    if ((await level.approximateSize(start, end)) >= WORTH_COMPACTING_BYTES) await level.compactRange(start, end);
  }
}

export class LevelDisk implements Disk {
  isOpen = false;
  private folder: Folder | undefined;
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

  private async use<T>(action: 'read' | 'write', job: (level: Level) => Promise<T>): Promise<T> {
    if (!this.isOpen || !this.folder) throw fault(new Error('it is closed'), 'write', this.path);
    try {
      return await job(this.folder.records);
    } catch (error) {
      // A failed write may leave half a record in the log. Only opening again gets past it safely.
      if (action === 'write') this.isOpen = false;
      throw fault(error, action, this.path);
    }
  }

  private async disconnect(): Promise<void> {
    this.isOpen = false;
    await this.compacting;
    await this.folder?.close();
    this.folder = undefined;
  }

  open(): Promise<void> {
    return this.inTurn(async () => {
      try {
        await this.disconnect();
        this.folder = await Folder.open(this.path);
      } catch (error) {
        throw fault(error, 'open', this.path);
      }
      this.isOpen = true;
    });
  }

  close(): Promise<void> {
    return this.inTurn(() => this.disconnect());
  }

  async read(keys: Uint8Array[]): Promise<(Uint8Array | undefined)[]> {
    await this.latest;
    return this.use('read', (level) => level.getMany(keys, { fillCache: false }));
  }

  async scan([gte, lt]: Uint8Array[]): Promise<Uint8Array[]> {
    await this.latest;
    return this.use('read', async (level) => (await level.iterator({ gte, lt }).all()).flat());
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
      return this.use('write', async (level) => {
        const keysIn = ([gte, lt]: Uint8Array[]) => level.keys({ gte, lt }).all();
        const [taken, rivals, ...deleted] = await Promise.all([
          level.hasMany(pairs(adds).map(([key]) => key)),
          vacant.length > 0 ? keysIn(vacant) : [],
          ...pairs(deletes).map(keysIn),
        ]);
        if (taken.includes(true) || rivals.length > 0) return false;
        const operations = [...deleted.flat().map((key): Operation => ({ type: 'del', key })), ...written];
        await level.batch(operations, { sync: isStrict || mayEndLog(level, operations) });
        if (deletes.length > 0) {
          this.compacting = this.compacting.then(() => giveSpaceBack(level, pairs(deletes))).catch(() => {});
        }
        return true;
      });
    });
  }
}
