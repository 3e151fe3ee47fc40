// The wasm that the default entry carries inside it.

import embedded from 'generated-wasm';

/** The reverse of scripts/embed.mjs. */
function embeddedBytes(): Uint8Array<ArrayBuffer> {
  const { firstCharacter, digits, byRank, size, text } = embedded;
  // Decoded in place: a byte never takes more room than its spelling.
  const bytes = new TextEncoder().encode(text);
  for (let from = 0, to = 0; to < size; to++) {
    const code = bytes[from++] - firstCharacter;
    bytes[to] = byRank[code < digits ? code : (code - digits + 1) * digits + bytes[from++] - firstCharacter];
  }
  return bytes.subarray(0, size);
}

export const compileEmbedded = (): Promise<WebAssembly.Module> => WebAssembly.compile(embeddedBytes());
