// The engines of this thread. Handles on one name share an engine, which closes with the last of them.
//
// A handle with another passphrase or key gets an engine of its own, as another tab would, so that storage decides
// whether it gets in.

import { MongoInvalidArgumentError } from '../errors.js';
import { errorFrom } from '../faults.js';
import { isSameSecret } from './secret.js';
import { type EngineOptions, requireIndexedDB, SharedEngine } from './shared.js';
import { LazyTransport, type Link, type Secret } from './transport.js';
import { loadWasm } from './wasm.js';

const engines = /* @__PURE__ */ new Map<SharedEngine, string>();

const enginesOf = (name: string, storage: EngineOptions['storage']) =>
  [...engines].filter(([engine, known]) => known === name && engine.options.storage === storage).map(([it]) => it);

const closed = (named: SharedEngine[]) => Promise.all(named.map((engine) => engine.closing));

function share(name: string, options: EngineOptions, secret: Secret | undefined): SharedEngine {
  const named = enginesOf(name, options.storage);
  const open = named.filter((engine) => engine.handles > 0 && !engine.refusal);
  const known = open.find((engine) => isSameSecret(engine.secret, secret));
  if (known) {
    if (options.cacheBytes === undefined || options.cacheBytes === known.options.cacheBytes) return known;
    throw new MongoInvalidArgumentError(`'${name}' is already open with another cacheBytes; handles share one cache`);
  }
  const engine = new SharedEngine(name, options, secret, closed(named));
  // Memory has no storage to decide, and a second engine would be a second database.
  if (options.storage === 'memory' && open.length > 0) engine.refusal = refusal(name, open[0].secret, secret);
  engines.set(engine, name);
  return engine;
}

function refusal(name: string, needed: Secret | undefined, given: Secret | undefined): Error {
  const [code, codeName, how] = !needed
    ? [900_022, 'NotEncrypted', 'without a']
    : given
      ? [900_020, 'WrongKey', 'with another']
      : [900_021, 'KeyRequired', 'with a'];
  return errorFrom({ ok: 0, errmsg: `'${name}' is open in memory ${how} passphrase or key`, code, codeName });
}

/** One handle's way to the engine of that name. Nothing is loaded before the first command. */
export function connectLocal(name: string, options: EngineOptions, secret: Secret | undefined): Link {
  const engine = share(name, options, secret);
  // Another tab may have changed the secret since the engine was let in.
  const gate =
    secret && engine.handles > 0 ? new LazyTransport(() => engine.useSecret().then(() => engine)) : undefined;
  const door = gate ?? engine;
  let listener = (_: Error) => {};
  const report = (error: Error) => listener(error);
  engine.handles++;
  engine.listeners.add(report);
  return {
    execute: (command, attachments) => door.execute(command, attachments),
    changeSecret: (next) => engine.useSecret(next),
    onFault(replacement) {
      listener = replacement;
    },
    async close() {
      if (gate) await gate.drained();
      if (--engine.handles === 0) {
        const closing = engine.close().finally(() => engines.delete(engine));
        engine.closing = Promise.allSettled([closing]);
        await closing;
      }
      engine.listeners.delete(report);
    },
  };
}

export async function deleteStored(name: string): Promise<Uint8Array> {
  requireIndexedDB();
  await closed(enginesOf(name, 'indexeddb'));
  const instance = await loadWasm();
  return instance.call(() => instance.glue.deleteDatabase(name));
}

export async function listStored(): Promise<Uint8Array> {
  requireIndexedDB();
  const instance = await loadWasm();
  return instance.call(() => instance.glue.listDatabases());
}
