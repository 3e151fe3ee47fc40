// The wasm that the default entry carries inside it.

import embedded from 'generated-wasm';

/** It has no branch, since the processor cannot guess which bytes take two characters. A prefix's byte is overwritten. */
function unspell(bytes: Uint8Array, spelt: Uint8Array, lastDigit: number): void {
  for (let from = 0, to = 0, row = 0; from < bytes.length; from++) {
    const character = bytes[from];
    const prefixMask = (lastDigit - character) >> 31;
    bytes[to] = spelt[row + character];
    row = ((character - lastDigit) << 7) & prefixMask;
    to = (to + 1 + prefixMask) | 0;
  }
}

/** The reverse of scripts/embed.mjs. */
function embeddedBytes(): Uint8Array<ArrayBuffer> {
  const { firstCharacter, digits, byRank, size, text } = embedded;
  // Decoded in place: a byte never takes more room than its spelling.
  const bytes = new Uint8Array(text.length);
  new TextEncoder().encodeInto(text, bytes);
  // A row for no prefix and one for each prefix, by character.
  const spelt = new Uint8Array(3 << 7);
  for (const [rank, byte] of byRank.entries())
    spelt[(Math.floor(rank / digits) << 7) + firstCharacter + (rank % digits)] = byte;
  unspell(bytes, spelt, firstCharacter + digits - 1);
  return bytes.subarray(0, size);
}

export const compileEmbedded = (): Promise<WebAssembly.Module> => WebAssembly.compile(embeddedBytes());
