// What differs between the entries in ../entries: where the wasm comes from, and whether there are files.

/** The part of a disk that the binding layer uses. The engine calls the rest. */
export interface Disk {
  close(): Promise<void>;
}

export interface Files {
  /** The absolute path of a database's folder. */
  pathOf(name: string, given: string | undefined): string;
  disk(path: string): Disk;
  remove(path: string): Promise<void>;
  list(folder: string | undefined): Promise<string[]>;
}

export interface Platform {
  compile(): Promise<WebAssembly.Module>;
  files?: Files;
}
