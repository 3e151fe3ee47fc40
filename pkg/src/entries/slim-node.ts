// `satcheldb/slim` in Node.

import { files, readLocalFile, startThread } from '../engine/node/platform.js';
import type { Platform } from '../engine/platform.js';
import { compileSupplied } from '../engine/supplied.js';
import { deleter, lister, opener } from '../open.js';

const platform: Platform = { compile: () => compileSupplied(readLocalFile), startWorker: startThread, files };

export { setWasm, type WasmSource } from '../engine/supplied.js';
export * from './common.js';
export const open = /* @__PURE__ */ opener(platform);
export const deleteDatabase = /* @__PURE__ */ deleter(platform);
export const listDatabases = /* @__PURE__ */ lister(platform);
