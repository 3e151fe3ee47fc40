// The wasm that the default entry carries inside it.

import embedded from 'generated-wasm';

/** The reverse of scripts/embed.mjs. */
function embeddedBytes(): Uint8Array<ArrayBuffer> {
  const { firstCharacter, digits, byRank, size, text } = embedded;
  // Decoded in place: a byte never takes more room than its spelling.
  const bytes = new TextEncoder().encode(text);
  const ranked = new Uint8Array(3 * digits);
  ranked.set(byRank);
  // It has no branch, since the processor cannot guess which bytes take two characters. A prefix's byte is overwritten.
  for (let from = 0, to = 0, base = 0; to < size; from++) {
    const code = bytes[from] - firstCharacter;
    const isPrefix = (digits - 1 - code) >>> 31;
    bytes[to] = ranked[base + code];
    base = isPrefix * (code - digits + 1) * digits;
    to += 1 - isPrefix;
  }
  return bytes.subarray(0, size);
}

export const compileEmbedded = (): Promise<WebAssembly.Module> => WebAssembly.compile(embeddedBytes());
