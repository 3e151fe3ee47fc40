// What Node adds. Only the entries under the `node` export condition import this.

import script from 'generated-node-worker';
import type { Files } from '../platform.js';
import type { FileReader } from '../supplied.js';
import type { EngineWorker } from '../worker/client.js';
import { LevelDisk } from './disk.js';
import { holdsDatabase, namesIn, pathOf, removeFolder } from './folder.js';
import { builtin, packageBase } from './modules.js';

export const files: Files = {
  pathOf,
  holdsDatabase,
  disk: (path) => new LevelDisk(path),
  remove: removeFolder,
  list: namesIn,
};

export function startThread(): EngineWorker {
  const { Worker } = builtin('node:worker_threads');
  // The app's own flags, such as --import, are not meant for this script.
  return new Worker(script, { eval: true, execArgv: [], workerData: { satcheldbBase: packageBase() } });
}

export const readLocalFile: FileReader = (address) => {
  if (/^(https?|data|blob):/.test(String(address))) return undefined;
  return builtin('node:fs/promises').readFile(/^file:/.test(String(address)) ? new URL(address) : address);
};
