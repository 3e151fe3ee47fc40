// One instance of the wasm, and its end.
//
// Nothing unwinds in the wasm, so after a trap, or an exception from the host that passes through it, its state
// cannot be trusted. Every way in is guarded, callbacks and resumed tasks included, and none is taken again.

import makeGlue from 'generated-glue';
import { MongoEngineCrashError } from '../faults.js';
import type { Glue } from './glue.js';
import { releaseAll } from './release.js';

/** What a dead export returns. The glue reads some results as a value and an error flag. */
const NOTHING = [0, 0];

type Export = (...values: unknown[]) => unknown;

export class Instance {
  readonly glue: Glue = makeGlue();
  crash: MongoEngineCrashError | undefined;
  /** Told of a crash: the calls that are pending, and the engines. */
  readonly dependants = new Set<(crash: MongoEngineCrashError) => void>();
  private held = new Map<unknown, string>();
  private depth = 0;

  static async of(module: WebAssembly.Module): Promise<Instance> {
    const instance = new Instance();
    const { glue } = instance;
    const { exports } = await WebAssembly.instantiate(module, { './satcheldb_bg.js': glue as never });
    const guarded = Object.entries(exports).map(([name, value]) => [
      name,
      typeof value === 'function' ? instance.guard(value as Export) : value,
    ]);
    glue.__wbg_set_wasm(Object.fromEntries(guarded));
    (exports.__wbindgen_start as Export)();
    instance.held = instance.call(() => glue.prepare());
    return instance;
  }

  private guard(enter: Export): Export {
    return (...values) => {
      if (!this.crash) {
        this.depth++;
        try {
          return enter(...values);
        } catch (cause) {
          this.end(cause);
        } finally {
          this.depth--;
        }
      }
      // Wasm further up the stack must stop too. At the top there is only the event loop, or `call`.
      if (this.depth > 0) throw this.crash;
      return NOTHING;
    };
  }

  private end(cause: unknown): void {
    if (this.crash) return;
    this.crash = new MongoEngineCrashError(
      `satcheldb's engine crashed (${cause}). A write that was under way is stored whole or not at all`,
      { cause },
    );
    releaseAll(this.held);
    for (const tell of this.dependants) tell(this.crash);
    this.dependants.clear();
  }

  /** Calls the glue. A crash is thrown or, if it comes later, rejects the promise that `enter` gave. */
  call<T>(enter: () => T): T {
    let result: T;
    try {
      result = enter();
    } catch (error) {
      throw this.crash ?? error;
    }
    if (this.crash) {
      // A trap inside a promise's executor has rejected that promise too.
      if (result instanceof Promise) result.catch(() => {});
      throw this.crash;
    }
    return result instanceof Promise ? (this.watch(result) as T) : result;
  }

  private watch(running: Promise<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.dependants.add(reject);
      running.then((value) => {
        this.dependants.delete(reject);
        resolve(value);
      }, reject);
    });
  }
}
