// What the files' code must know of the engine's records. `docs/format.md` describes them.

/** The first byte of a key. */
export const AREA = { keyRecord: 0x01, highWater: 0x0f, revision: 0x10, openBatch: 0x20, tree: 0x30 };

const KEY_BYTES: Record<number, number | undefined> = {
  [AREA.keyRecord]: 9,
  [AREA.highWater]: 1,
  [AREA.revision]: 13,
  [AREA.openBatch]: 13,
  [AREA.tree]: 17,
};

export const isRecordKey = (key: Uint8Array): boolean => KEY_BYTES[key[0]] === key.length;

export const rangeOf = (area: number): { gte: Uint8Array; lt: Uint8Array } => ({
  gte: Uint8Array.of(area),
  lt: Uint8Array.of(area + 1),
});

/** The revision that a key is part of, or 0 for any other key. */
export const revisionOf = (key: Uint8Array): number =>
  key[0] === AREA.revision ? key.subarray(1, 9).reduce((number, byte) => number * 256 + byte, 0) : 0;

/** Only a root has a second copy, whose parts are numbered from 2^31. */
export const isSecondCopy = (key: Uint8Array): boolean => key[0] === AREA.revision && key[9] >= 0x80;

/** An empty record in the place of a revision. The engine reports it as a lost commit until it is repaired. */
export function lostRevision(revision: number): { key: Uint8Array; value: Uint8Array } {
  const key = Buffer.alloc(13);
  key[0] = AREA.revision;
  key.writeBigUInt64BE(BigInt(revision), 1);
  return { key, value: new Uint8Array() };
}

/**
 * Whether a value starts like an envelope or an encrypted record, so that the engine will check it.
 * The raw contents of a file may have no checksum.
 */
export const checksItself = ([version, kind, codec]: Uint8Array): boolean =>
  version === 1 && ((kind >= 1 && kind <= 8) || kind === 0x80) && codec <= 1;
