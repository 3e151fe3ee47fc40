// The wasm that an app supplies to `satcheldb/slim`.

import buildId from 'generated-build-id';
import { MongoInvalidArgumentError, MongoRuntimeError } from '../errors.js';
import { EMPTY_MODULE, isForbidden } from './wasm.js';

type Data = string | URL | Response | ArrayBuffer | ArrayBufferView;
type Given = Data | WebAssembly.Module;
export type WasmSource = Given | PromiseLike<Given>;

/** Gives the bytes at an address that `fetch` cannot read, or nothing. */
export type FileReader = (address: string | URL) => Promise<Uint8Array> | undefined;

const REMEDY = 'give setWasm() the file satcheldb/satcheldb.wasm of the installed version, or import from satcheldb';

let source: WasmSource | undefined;

/** Says where the wasm is. It is fetched and compiled when a database is first used. */
export function setWasm(given: WasmSource): void {
  if (!given) throw new MongoInvalidArgumentError('setWasm() takes a URL, a Response, bytes or a WebAssembly.Module');
  // Its failure is reported to the first call.
  if (given instanceof Promise) given.catch(() => {});
  source = given;
}

const refusal = (what: string, cause?: unknown) => new MongoRuntimeError(`${what}; ${REMEDY}`, { cause });

async function compileBytes(given: ArrayBuffer | ArrayBufferView, origin: string): Promise<WebAssembly.Module> {
  const bytes = ArrayBuffer.isView(given)
    ? new Uint8Array(given.buffer as ArrayBuffer, given.byteOffset, given.byteLength)
    : new Uint8Array(given);
  if (EMPTY_MODULE.some((byte, at) => bytes[at] !== byte)) {
    const start = JSON.stringify(new TextDecoder().decode(bytes.subarray(0, 15)));
    throw refusal(`${origin} is not WebAssembly: it starts with ${start}`);
  }
  return WebAssembly.compile(bytes).catch(async (cause) => {
    throw (await isForbidden()) ? cause : refusal(`${origin} is damaged (${cause.message})`, cause);
  });
}

async function compileResponse(response: Response, origin: string): Promise<WebAssembly.Module> {
  if (!response.ok) throw refusal(`${origin} answered with the status ${response.status}`);
  // Streaming needs the right MIME type, and the bytes tell why it failed. A copy leaves the body for another try.
  return WebAssembly.compileStreaming(response.clone()).catch(async () =>
    compileBytes(await response.clone().arrayBuffer(), origin),
  );
}

async function compileData(given: Data, origin: string, readFile?: FileReader): Promise<WebAssembly.Module> {
  if (typeof given === 'string' || given instanceof URL) {
    const loaded = await (readFile?.(given) ?? fetch(given)).catch((cause) => {
      throw refusal(`${origin} could not be loaded (${cause.message})`, cause);
    });
    return compileData(loaded, origin);
  }
  return 'ok' in Object(given)
    ? compileResponse(given as Response, origin)
    : compileBytes(given as ArrayBuffer, origin);
}

export async function compileSupplied(readFile?: FileReader): Promise<WebAssembly.Module> {
  const given = await source;
  if (!given) throw refusal('satcheldb/slim has no wasm of its own');
  const address = typeof given === 'string' || given instanceof URL ? String(given) : (given as Response).url;
  // A data URL is as long as the file.
  const origin = address ? `'${address.slice(0, 200)}'` : 'what setWasm() was given';
  const module = given instanceof WebAssembly.Module ? given : await compileData(given, origin, readFile);
  // The glue fits one build of the wasm only, and a stale copy is easy to leave on a server.
  if (WebAssembly.Module.customSections(module, buildId).length > 0) return module;
  throw refusal(`${origin} is not the wasm of this version of satcheldb`);
}
