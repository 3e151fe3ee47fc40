// `satcheldb` in Node.

import { compileEmbedded } from '../engine/embedded.js';
import { files, startThread } from '../engine/node/platform.js';
import type { Platform } from '../engine/platform.js';
import { deleter, lister, opener } from '../open.js';

const platform: Platform = { compile: compileEmbedded, startWorker: startThread, files };

export * from './common.js';
export const open = /* @__PURE__ */ opener(platform);
export const deleteDatabase = /* @__PURE__ */ deleter(platform);
export const listDatabases = /* @__PURE__ */ lister(platform);
