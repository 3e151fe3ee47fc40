// Compiles the embedded wasm, once, when a database is first used.

import instantiate from 'generated-glue';
import embedded from 'generated-wasm';
import { MongoRuntimeError } from '../errors.js';

let loading: Promise<unknown> | undefined;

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

export async function loadWasm(): Promise<void> {
  loading ??= instantiate({ module_or_path: embeddedBytes() });
  try {
    await loading;
  } catch (cause) {
    loading = undefined;
    const advice = "under a Content Security Policy, add 'wasm-unsafe-eval' to script-src";
    throw new MongoRuntimeError(`satcheldb could not start its WebAssembly (${cause}); ${advice}`, { cause });
  }
}
