// What the build makes from the Rust crate; scripts/build.mjs maps these names to files.

declare module 'generated-build-id' {
  /** Tells builds apart. The .wasm that fits this glue has a custom section of this name. */
  const name: string;
  export default name;
}

declare module 'generated-browser-worker' {
  const script: string;
  export default script;
}

declare module 'generated-node-worker' {
  const script: string;
  export default script;
}

declare module '*.wasm' {
  const module: WebAssembly.Module;
  export default module;
}

declare module 'generated-wasm' {
  const embedded: { firstCharacter: number; digits: number; byRank: number[]; size: number; text: string };
  export default embedded;
}

declare module 'generated-glue' {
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

  /** Each instance of the wasm needs its own. */
  export default function makeGlue(): Glue;
}
