// `satcheldb` in Cloudflare's workerd, which compiles only the wasm that a module imports.

import type { Platform } from '../engine/platform.js';
import { startBlobWorker } from '../engine/worker/blob.js';
import { deleter, lister, opener } from '../open.js';
import module from './satcheldb.wasm';

const platform: Platform = { compile: async () => module, startWorker: startBlobWorker };

export * from './common.js';
export const open = /* @__PURE__ */ opener(platform);
export const deleteDatabase = /* @__PURE__ */ deleter(platform);
export const listDatabases = /* @__PURE__ */ lister(platform);
