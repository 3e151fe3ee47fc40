// `satcheldb` in browsers. ./entries has the same for other hosts.

import { compileEmbedded } from './engine/embedded.js';
import type { Platform } from './engine/platform.js';
import { startBlobWorker } from './engine/worker/blob.js';
import { deleter, lister, opener } from './open.js';

const platform: Platform = { compile: compileEmbedded, startWorker: startBlobWorker };

export * from './entries/common.js';
export const open = /* @__PURE__ */ opener(platform);
export const deleteDatabase = /* @__PURE__ */ deleter(platform);
export const listDatabases = /* @__PURE__ */ lister(platform);
