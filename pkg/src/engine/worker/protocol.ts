// What the two sides of `worker: true` agree on.

import type { EngineSetup } from '../running.js';

export const FROM_HANDLE = 'handle';
export const FROM_WORKER = 'worker';

/** The wasm comes compiled, so the worker's script is small. */
export interface Start extends EngineSetup {
  module: WebAssembly.Module;
}
