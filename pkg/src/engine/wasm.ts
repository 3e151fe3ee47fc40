// Compiles the embedded wasm, once, when a database is first used, and keeps one instance of it alive.

import embedded from 'generated-wasm';
import { MongoRuntimeError } from '../errors.js';
import { Instance } from './instance.js';

let module: WebAssembly.Module | undefined;
let loading: Promise<Instance> | undefined;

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

async function instantiate(): Promise<Instance> {
  module ??= await WebAssembly.compile(embeddedBytes());
  const instance = await Instance.of(module);
  instance.dependants.add(() => {
    loading = undefined;
  });
  return instance;
}

export function loadWasm(): Promise<Instance> {
  loading ??= instantiate().catch((cause) => {
    loading = undefined;
    const advice = "under a Content Security Policy, add 'wasm-unsafe-eval' to script-src";
    throw new MongoRuntimeError(`satcheldb could not start its WebAssembly (${cause}); ${advice}`, { cause });
  });
  return loading;
}
