// The types of wasm-bindgen's glue.

export interface Engine {
  execute(command: Uint8Array, attachments?: (Blob | Uint8Array)[]): Uint8Array | Promise<Uint8Array>;
  useSecret(secret?: string | CryptoKey): Promise<Uint8Array>;
  close(): Promise<void>;
}

/** `src/web/exports.rs`, and beside it the functions that the wasm imports. */
export interface Glue {
  Engine: new (
    name: string,
    options: Uint8Array,
    secret: string | CryptoKey | undefined,
    report: (failure: Uint8Array) => void,
    disk: object | undefined,
  ) => Engine;
  deleteDatabase(name: string): Promise<Uint8Array>;
  listDatabases(): Promise<Uint8Array>;
  prepare(): Map<unknown, string>;
  __wbg_set_wasm(exports: WebAssembly.Exports): void;
}
