// What differs between the entries in ../entries: where the wasm comes from, how a worker starts, and
// whether there are files.

import type { EngineWorker } from './worker/client.js';

/** The part of a disk that the binding layer uses. The engine calls the rest. */
export interface Disk {
  close(): Promise<void>;
}

export interface Files {
  /** The absolute path of a database's folder. */
  pathOf(name: string, given: string | undefined): string;
  holdsDatabase(path: string): boolean;
  disk(path: string): Disk;
  remove(path: string): Promise<void>;
  list(folder: string | undefined): Promise<string[]>;
}

export interface Platform {
  compile(): Promise<WebAssembly.Module>;
  startWorker(): EngineWorker;
  files?: Files;
}
