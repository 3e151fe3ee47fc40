// Compiles the wasm, once, when a database is first used, and keeps one instance of it alive.

import { MongoError, MongoRuntimeError } from '../errors.js';
import { Instance } from './instance.js';
import type { Platform } from './platform.js';

/** A module with nothing in it: the magic bytes and the version. */
export const EMPTY_MODULE = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];

let compiling: Promise<WebAssembly.Module> | undefined;
let loading: Promise<Instance> | undefined;

/** Browsers word a refusal differently, but a policy refuses even the empty module. */
export const isForbidden = (): Promise<boolean> =>
  WebAssembly.compile(new Uint8Array(EMPTY_MODULE)).then(
    () => false,
    () => true,
  );

async function explain(cause: unknown): Promise<Error> {
  if (cause instanceof MongoError) return cause;
  let advice = '';
  if (typeof WebAssembly === 'undefined') advice = "; this host has none, as in Safari's Lockdown Mode";
  else if (await isForbidden()) advice = "; add 'wasm-unsafe-eval' to script-src in the Content Security Policy";
  return new MongoRuntimeError(`satcheldb could not start its WebAssembly (${cause})${advice}`, { cause });
}

export function loadModule(platform: Platform): Promise<WebAssembly.Module> {
  compiling ??= (async () => platform.compile())().catch(async (cause) => {
    compiling = undefined;
    throw await explain(cause);
  });
  return compiling;
}

export function loadWasm(platform: Platform): Promise<Instance> {
  const forget = () => {
    loading = undefined;
  };
  loading ??= loadModule(platform)
    .then(Instance.of)
    .then(
      (instance) => {
        instance.dependants.add(forget);
        return instance;
      },
      async (cause) => {
        forget();
        throw await explain(cause);
      },
    );
  return loading;
}
