// The CRC-32C that LevelDB stores with each part of a log and each block of a table.

import crc32c from 'crc-32/crc32c.js';

const MASK_DELTA = 0xa282ead8;

/** `earlier` is the CRC of the bytes before these. */
export const crcOf = (bytes: Uint8Array, earlier = 0): number => crc32c.buf(bytes, earlier) >>> 0;

/** LevelDB rotates a CRC and adds a constant before it stores it. */
export const masked = (crc: number): number => (((crc >>> 15) | (crc << 17)) + MASK_DELTA) >>> 0;

export const matches = (bytes: Uint8Array, stored: number): boolean => masked(crcOf(bytes)) === stored;
