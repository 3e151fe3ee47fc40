// What the build makes from the Rust crate; scripts/build.mjs maps these two names to files.

declare module 'generated-wasm' {
  const embedded: { firstCharacter: number; digits: number; byRank: number[]; size: number; text: string };
  export default embedded;
}

declare module 'generated-glue' {
  export default function instantiate(options: { module_or_path: BufferSource }): Promise<unknown>;

  export class Engine {
    constructor(name: string, options: Uint8Array);
    execute(command: Uint8Array, attachments?: (Blob | Uint8Array)[]): Uint8Array | Promise<Uint8Array>;
    close(): Promise<void>;
  }

  export function deleteDatabase(name: string): Promise<Uint8Array>;
  export function listDatabases(): Promise<Uint8Array>;
}
