// Small files outside LevelDB, by which a loss inside it is noticed or made good.
//
// None is synced, so they cost a write almost nothing. Each may therefore be stale or missing, and none is needed to
// open a sound database. For the same reason a failure to write one is ignored.

import { AREA, isSecondCopy } from './keys.js';
import { crcOf } from './leveldb/checksum.js';
import { builtin } from './modules.js';

const HIGH_WATER = 'high-water';
const SPARES = 'spares';
const UNCHECKED = 'unchecked';

const MARK_BYTES = 16;

/**
 * How far the synced writes had come. A log that was cut short looks like one whose last write never finished, and
 * only this tells the two apart.
 */
export interface HighWater {
  /** LevelDB's count of puts and deletes. */
  sequence: number;
  revision: number;
}

export interface Stored {
  key: Uint8Array;
  value: Uint8Array;
}

function withChecksum(contents: Uint8Array): Buffer {
  const file = Buffer.allocUnsafe(4 + contents.length);
  file.writeUInt32LE(crcOf(contents));
  file.set(contents, 4);
  return file;
}

function orNothing<T>(job: () => T): T | undefined {
  try {
    return job();
  } catch {
    return undefined;
  }
}

export class Safeguards {
  private markFile: number | undefined;
  /** Copies of the key record and of the newest root, without either of which no other record is of use. */
  spares: Stored[] = [];

  constructor(private readonly folder: string) {
    const pairs: string[][] = JSON.parse(this.read(SPARES)?.toString() || '[]');
    this.spares = pairs.map(([key, value]) => ({ key: Buffer.from(key, 'hex'), value: Buffer.from(value, 'base64') }));
  }

  private pathOf(name: string): string {
    return builtin('node:path').join(this.folder, name);
  }

  private read(name: string): Buffer | undefined {
    const file = orNothing(() => builtin('node:fs').readFileSync(this.pathOf(name)));
    return file && file.length > 4 && file.readUInt32LE() === crcOf(file.subarray(4)) ? file.subarray(4) : undefined;
  }

  readHighWater(): HighWater | undefined {
    const mark = this.read(HIGH_WATER);
    if (mark?.length !== MARK_BYTES) return undefined;
    return { sequence: Number(mark.readBigUInt64LE(0)), revision: Number(mark.readBigUInt64LE(8)) };
  }

  /** Everything up to the mark must already be synced, or a power cut would look like damage. */
  raiseHighWater({ sequence, revision }: HighWater): void {
    const { constants, ftruncateSync, openSync, writeSync } = builtin('node:fs');
    const mark = Buffer.allocUnsafe(MARK_BYTES);
    mark.writeBigUInt64LE(BigInt(sequence), 0);
    mark.writeBigUInt64LE(BigInt(revision), 8);
    const file = withChecksum(mark);
    orNothing(() => {
      if (this.markFile === undefined) {
        this.markFile = openSync(this.pathOf(HIGH_WATER), constants.O_WRONLY | constants.O_CREAT);
        ftruncateSync(this.markFile, file.length);
      }
      // In place, into the system's cache: a few microseconds, less than handing it to another thread would take.
      writeSync(this.markFile, file, 0, file.length, 0);
    });
  }

  /** For when the records are replaced, and their sequence numbers start again. */
  forgetHighWater(): void {
    this.close();
    builtin('node:fs').rmSync(this.pathOf(HIGH_WATER), { force: true });
  }

  /** Given the records that a fence has just added, keeps copies if they are a key record or a root. */
  updateSpares(added: Stored[]): void {
    const area = added[0]?.key[0];
    if (area !== AREA.keyRecord && !added.some(({ key }) => isSecondCopy(key))) return;
    this.setSpares([...this.spares.filter(({ key }) => key[0] !== area), ...added]);
  }

  setSpares(spares: Stored[]): void {
    const text = (all: Stored[]): string =>
      JSON.stringify(
        all.map(({ key, value }) => [Buffer.from(key).toString('hex'), Buffer.from(value).toString('base64')]),
      );
    const [before, after] = [text(this.spares), text(spares)];
    this.spares = spares;
    if (before === after) return;
    orNothing(() => builtin('node:fs').writeFileSync(this.pathOf(SPARES), withChecksum(Buffer.from(after))));
  }

  /** Whether LevelDB is running, or ended without a close, with tables whose checksums were not checked yet. */
  get hasUncheckedTables(): boolean {
    return builtin('node:fs').existsSync(this.pathOf(UNCHECKED));
  }

  set hasUncheckedTables(has: boolean) {
    const { rmSync, writeFileSync } = builtin('node:fs');
    orNothing(() =>
      has ? writeFileSync(this.pathOf(UNCHECKED), '') : rmSync(this.pathOf(UNCHECKED), { force: true }),
    );
  }

  close(): void {
    if (this.markFile !== undefined) builtin('node:fs').closeSync(this.markFile);
    this.markFile = undefined;
  }

  /** Deletes them all. The database that they describe must be deleted next. */
  remove(): void {
    this.forgetHighWater();
    for (const name of [SPARES, UNCHECKED]) builtin('node:fs').rmSync(this.pathOf(name), { force: true });
  }
}
