// The archive of `mongodump --archive`:
//
//   MAGIC, a header, { db, collection, metadata } for each collection, TERMINATOR
//   then blocks, of the collections in any order: { db, collection, EOF, CRC }, documents, TERMINATOR
//
// A collection's last block has `EOF: true`, the checksum of all its documents, and none of its own. `metadata` is
// canonical Extended JSON with the options and indexes, the same as a dump folder's `.metadata.json`.
//
// Our header also has `schema_version`, the number of the app's latest migration, which mongorestore passes over.

export const MAGIC = 0x8199e26d | 0;
export const TERMINATOR = -1;

let tables: [low: Int32Array, high: Int32Array] | undefined;

function makeTables(): [Int32Array, Int32Array] {
  const entries = Array.from({ length: 256 }, (_, byte) => {
    let entry = BigInt(byte);
    for (let bit = 0; bit < 8; bit++) entry = (entry >> 1n) ^ (entry & 1n ? 0xc96c5795d7870f42n : 0n);
    return entry;
  });
  const half = (shift: bigint) => Int32Array.from(entries, (entry) => Number(BigInt.asIntN(32, entry >> shift)));
  return [half(0n), half(32n)];
}

/** CRC-64/XZ, which Go calls ECMA. In two halves, because a bigint for each byte would be slow. */
export class Checksum {
  private low = -1;
  private high = -1;

  add(bytes: Uint8Array): void {
    tables ??= makeTables();
    const [lows, highs] = tables;
    let { low, high } = this;
    for (let i = 0; i < bytes.length; i++) {
      const entry = (low ^ bytes[i]) & 255;
      low = lows[entry] ^ ((low >>> 8) | (high << 24));
      high = highs[entry] ^ (high >>> 8);
    }
    this.low = low;
    this.high = high;
  }

  /** Signed, as BSON holds it. */
  get value(): bigint {
    return (BigInt(~this.high) << 32n) | BigInt(~this.low >>> 0);
  }
}
