// Compiles the embedded wasm, once, when a database is first used.

import instantiate from 'generated-glue';
import base64 from 'generated-wasm';
import { MongoRuntimeError } from '../errors.js';

let loading: Promise<unknown> | undefined;

function embeddedBytes(): Uint8Array<ArrayBuffer> {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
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
