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
  /** Each instance of the wasm needs its own. */
  export default function makeGlue(): import('./glue.js').Glue;
}
