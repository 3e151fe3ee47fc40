// The engines of this thread. Handles on one name share an engine, which closes with the last of them.

import * as wasm from 'generated-glue';
import { encodeCommand } from '../bson/encode.js';
import { MongoCompatibilityError, MongoInvalidArgumentError } from '../errors.js';
import { LazyTransport, type Transport } from './transport.js';
import { loadWasm } from './wasm.js';

export interface EngineOptions {
  storage: 'indexeddb' | 'memory';
  cacheBytes?: number;
}

interface Shared {
  engine: LazyTransport;
  cacheBytes: number | undefined;
  handles: number;
  /** Set when the last handle has gone. Whatever comes next on this name waits for it. */
  closing?: Promise<unknown>;
}

const engines = /* @__PURE__ */ new Map<string, Shared>();

const keyOf = (name: string, storage: EngineOptions['storage']) => `${storage}:${name}`;

function requireIndexedDB(): void {
  if ('indexedDB' in globalThis) return;
  throw new MongoCompatibilityError(
    "there is no IndexedDB here; for a database that is not kept, use open(name, { storage: 'memory' })",
  );
}

async function start(name: string, options: EngineOptions, after: Promise<unknown> | undefined): Promise<Transport> {
  if (options.storage === 'indexeddb') requireIndexedDB();
  await Promise.all([loadWasm(), after]);
  return new wasm.Engine(name, encodeCommand(options, false));
}

function share(key: string, name: string, options: EngineOptions): Shared {
  const known = engines.get(key);
  const { cacheBytes } = options;
  if (known?.handles) {
    if (cacheBytes === undefined || cacheBytes === known.cacheBytes) return known;
    throw new MongoInvalidArgumentError(`'${name}' is already open with another cacheBytes; handles share one cache`);
  }
  const after = known?.closing;
  const shared = { engine: new LazyTransport(() => start(name, options, after)), cacheBytes, handles: 0 };
  engines.set(key, shared);
  return shared;
}

/** One handle's way to the engine of that name. Nothing is loaded before the first command. */
export function connectLocal(name: string, options: EngineOptions): Transport {
  const key = keyOf(name, options.storage);
  const shared = share(key, name, options);
  shared.handles++;
  return {
    execute: (command, attachments) => shared.engine.execute(command, attachments),
    async close() {
      if (--shared.handles > 0) return;
      const closed = shared.engine.close();
      shared.closing = Promise.allSettled([closed]);
      await closed;
      if (engines.get(key) === shared) engines.delete(key);
    },
  };
}

export async function deleteStored(name: string): Promise<Uint8Array> {
  requireIndexedDB();
  await Promise.all([loadWasm(), engines.get(keyOf(name, 'indexeddb'))?.closing]);
  return wasm.deleteDatabase(name);
}

export async function listStored(): Promise<Uint8Array> {
  requireIndexedDB();
  await loadWasm();
  return wasm.listDatabases();
}
