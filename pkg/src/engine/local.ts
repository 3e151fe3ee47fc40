// The engines of this thread. Handles on one name share an engine, which closes with the last of them.
//
// In IndexedDB, a handle with another passphrase or key gets an engine of its own, as another tab would, so that
// storage decides whether it gets in. Memory and files have one engine at a time.

import buildId from 'generated-build-id';
import { DEFAULT_DECODING, decode } from '../bson/decode.js';
import { MongoInvalidArgumentError } from '../errors.js';
import { errorFrom, storageError, succeeded } from '../faults.js';
import { isSamePlace, type Place, requireFiles, requireIndexedDB, type Storage } from './place.js';
import type { Platform } from './platform.js';
import { isSameSecret } from './secret.js';
import { type EngineOptions, SharedEngine } from './shared.js';
import { LazyTransport, type Link, type Secret } from './transport.js';
import { loadWasm } from './wasm.js';

export interface LocalLink extends Link {
  /** `listener` is called when a migration may have run, here or in another tab. */
  onMigration(listener: () => void): void;
  announceMigration(): void;
}

interface Registry {
  engines: Set<SharedEngine>;
  /** For each folder, the end of the line of those that wait to open or delete it. */
  lines: Map<string, Promise<unknown>>;
}

const ours: { [build: symbol]: Registry } = {};

/** A server may load this module once for each bundle or reload, and the copies must not lock each other out. */
function registryFor(path: string | undefined): Registry {
  const holder = path === undefined ? ours : (globalThis as typeof ours);
  const build = Symbol.for(buildId);
  holder[build] ??= { engines: new Set(), lines: new Map() };
  return holder[build];
}

const enginesAt = (place: Place) =>
  [...registryFor(place.path).engines].filter((engine) => isSamePlace(engine.options, place));

const closed = (all: SharedEngine[]) => Promise.all(all.map((engine) => engine.closing));

function inTurn<T>(path: string, job: () => Promise<T>): Promise<T> {
  const { lines } = registryFor(path);
  const done = Promise.resolve(lines.get(path)).then(job);
  const end: Promise<unknown> = done.catch(() => {}).then(() => lines.get(path) === end && lines.delete(path));
  lines.set(path, end);
  return done;
}

function share(platform: Platform, options: EngineOptions, secret: Secret | undefined): SharedEngine {
  const { name, path, cacheBytes, worker } = options;
  const others = enginesAt(options);
  const open = others.filter((engine) => engine.handles > 0 && !engine.refusal);
  const known = open.find((engine) => isSameSecret(engine.secret, secret));
  if (known) {
    const differs = (option: string) =>
      new MongoInvalidArgumentError(`'${name}' is already open with another ${option}; its handles share one engine`);
    if (cacheBytes !== undefined && cacheBytes !== known.options.cacheBytes) throw differs('cacheBytes');
    if (worker !== undefined && !worker !== !known.options.worker) throw differs("'worker'");
    return known;
  }
  const engine: SharedEngine = new SharedEngine(platform, options, secret, async (start) => {
    // An engine that is closing may still have to start, and so must wait only for those that began to close before it.
    await closed(engine.closing ? earlier : enginesAt(options));
    if (path === undefined) return start();
    return inTurn(path, () => {
      const holder = enginesAt(options).find((other) => other.hasFiles);
      return holder ? Promise.reject(refusal(name, holder.secret, secret)) : start();
    });
  });
  const earlier = others.filter((other) => other.closing);
  // Memory has no storage to decide, and a second engine would be a second database.
  if (options.storage === 'memory' && open.length > 0) engine.refusal = refusal(name, open[0].secret, secret);
  registryFor(path).engines.add(engine);
  return engine;
}

function refusal(name: string, needed: Secret | undefined, given: Secret | undefined): Error {
  if (!needed) return storageError('NotEncrypted', `'${name}' is open without a passphrase or key`);
  if (!given) return storageError('KeyRequired', `'${name}' is open with a passphrase or key`);
  return storageError('WrongKey', `'${name}' is open with another passphrase or key`);
}

/** One handle's way to the engine of that name. Nothing is loaded before the first command. */
export function connectLocal(platform: Platform, options: EngineOptions, secret: Secret | undefined): LocalLink {
  const engine = share(platform, options, secret);
  // Another tab may have changed the secret since the engine was let in.
  const gate =
    secret && engine.handles > 0 ? new LazyTransport(() => engine.applySecret().then(() => engine)) : undefined;
  const door = gate ?? engine;
  let listener = (_: Error) => {};
  const report = (error: Error) => listener(error);
  let onMigration = () => {};
  engine.handles++;
  engine.listeners.add(report);
  return {
    execute: (command, attachments) => door.execute(command, attachments),
    changeSecret: (next) => engine.applySecret(next),
    onFault(replacement) {
      listener = replacement;
    },
    onMigration(only) {
      onMigration = only;
      engine.migrationListeners.add(only);
    },
    announceMigration: () => engine.announceMigration(),
    async close() {
      engine.migrationListeners.delete(onMigration);
      if (gate) await gate.drained();
      if (--engine.handles === 0) {
        const closing = engine.close().finally(() => registryFor(options.path).engines.delete(engine));
        engine.closing = Promise.allSettled([closing]);
        await closing;
      }
      engine.listeners.delete(report);
    },
  };
}

/** The secrets of the handles that this thread has open on a database. */
export const secretsInUse = (place: Place): (Secret | undefined)[] =>
  enginesAt(place).flatMap((engine) => (engine.handles > 0 ? [engine.secret] : []));

/** Handles that are open go on in an empty database. */
export async function deleteStored(platform: Platform, place: Place): Promise<void> {
  const { name, path } = place;
  await closed(enginesAt(place));
  if (path === undefined) {
    requireIndexedDB();
    const instance = await loadWasm(platform);
    succeeded(decode(await instance.call(() => instance.glue.deleteDatabase(name)), DEFAULT_DECODING));
    return;
  }
  await inTurn(path, async () => {
    for (const engine of enginesAt(place).filter(({ hasFiles }) => hasFiles)) {
      const stopped = engine.stop();
      engine.report(storageError('StorageCleared', 'the database was deleted while it was open'));
      await stopped;
    }
    await requireFiles(platform)
      .remove(path)
      .catch(({ message, code, codeName }) => Promise.reject(errorFrom({ ok: 0, errmsg: message, code, codeName })));
  });
}

export async function listStored(platform: Platform, storage: Storage, folder?: string): Promise<{ name: string }[]> {
  if (storage === 'file') return (await requireFiles(platform).list(folder)).map((name) => ({ name }));
  requireIndexedDB();
  const instance = await loadWasm(platform);
  return succeeded(decode(await instance.call(() => instance.glue.listDatabases()), DEFAULT_DECODING)).databases;
}
