// Spells the wasm in ASCII for the default entry; pkg/src/engine/embedded.ts reads it back.
//
// Base64 hides repeats from a compressor and makes the download over a quarter larger. Here a byte always has the same
// spelling: one character for the 90 commonest, and two for the rest.

const FIRST_CHARACTER = 35;
const DIGITS = 90;

/** @param {Uint8Array} bytes */
export function embed(bytes) {
  const counts = new Uint32Array(256);
  for (const byte of bytes) counts[byte]++;
  const byRank = [...counts.keys()].sort((a, b) => counts[b] - counts[a]);
  const spellings = [];
  for (const [rank, byte] of byRank.entries()) {
    const prefix = rank < DIGITS ? [] : [DIGITS - 1 + Math.floor(rank / DIGITS)];
    spellings[byte] = String.fromCharCode(...[...prefix, rank % DIGITS].map((code) => FIRST_CHARACTER + code));
  }
  const text = Array.from(bytes, (byte) => spellings[byte]).join('');
  return { firstCharacter: FIRST_CHARACTER, digits: DIGITS, byRank, size: bytes.length, text };
}
