// An engine in an instance of the wasm, on this thread.

import type { Instance } from './instance.js';
import type { Disk } from './platform.js';
import type { Secret, Transport } from './transport.js';

export interface Running extends Transport {
  applySecret(secret?: Secret): Promise<Uint8Array>;
}

export interface EngineSetup {
  name: string;
  /** In BSON. */
  options: Uint8Array;
  secret: Secret | undefined;
  /** Of its folder, for a database on disk. */
  path: string | undefined;
}

export interface EngineEvents {
  /** Gets a failed reply. */
  fault(reply: Uint8Array): void;
  /** The engine is gone. It must still be closed. */
  crash(error: Error): void;
}

export function runEngine(
  instance: Instance,
  { name, options, secret }: EngineSetup,
  disk: Disk | undefined,
  { fault, crash }: EngineEvents,
): Running {
  const engine = instance.call(() => new instance.glue.Engine(name, options, secret, fault, disk));
  instance.dependants.add(crash);
  return {
    execute: (command, attachments) => instance.call(() => engine.execute(command, attachments)),
    applySecret: (next) => instance.call(() => engine.useSecret(next)),
    async close() {
      try {
        await instance.call(() => engine.close());
      } catch (error) {
        // A crash has let go of everything in the browser, and failed the calls that were pending.
        if (error !== instance.crash) throw error;
      }
      instance.dependants.delete(crash);
      await disk?.close();
    },
  };
}
