// One run of reads whose answers the engine watches. Live queries, change streams and tailable cursors all wait here.

import { Caller } from '../caller.js';
import { newId } from '../engine/transport.js';
import { MongoEngineCrashError } from '../faults.js';
import type { Rows } from './rows.js';

/** How long `tryNext` waits, as on the server. */
export const DEFAULT_AWAIT_MS = 1000;

export class LiveRun {
  readonly id = newId();
  /** Reads through this belong to the run. */
  readonly caller: Caller;
  isStopped = false;
  private readonly crashesBefore: number;

  constructor(
    parent: Caller,
    /** Set when documents should be frozen, and shared with the run before. */
    readonly rows?: Rows,
  ) {
    this.caller = new Caller(parent.connection, { ...parent.settings, liveRun: this });
    this.crashesBefore = parent.connection.crashes;
    parent.connection.cleanups.add(this.stop);
  }

  /** Resolves when a commit may have changed an answer, when the run is stopped, or after `timeoutMS`. */
  async outdated(timeoutMS = Number.POSITIVE_INFINITY): Promise<void> {
    if (this.isStopped) return;
    const { connection, settings } = this.caller;
    settings.signal?.throwIfAborted();
    // A new engine knows nothing of what was read before it, and would never answer.
    if (connection.crashes !== this.crashesBefore) throw new MongoEngineCrashError("satcheldb's engine was restarted");
    const timer = timeoutMS < 2 ** 31 ? setTimeout(this.stop, timeoutMS) : undefined;
    settings.signal?.addEventListener('abort', this.stop);
    try {
      await new Caller(connection).run({ awaitLive: this.id });
    } finally {
      clearTimeout(timer);
      settings.signal?.removeEventListener('abort', this.stop);
    }
  }

  readonly stop = (): void => {
    if (this.isStopped) return;
    this.isStopped = true;
    const { connection } = this.caller;
    connection.cleanups.delete(this.stop);
    new Caller(connection).tell({ stopLive: this.id });
  };
}

/** For a reader at the end of something that grows. */
export class Follower {
  private readonly runs = new Set<LiveRun>();

  /** Calls `read` until it says that it is done, waiting in between for a commit that concerns it. */
  async until(parent: Caller, read: (caller: Caller) => Promise<boolean>, timeoutMS = Number.POSITIVE_INFINITY) {
    const deadline = performance.now() + timeoutMS;
    for (;;) {
      const run = new LiveRun(parent);
      this.runs.add(run);
      try {
        if ((await read(run.caller)) || performance.now() >= deadline) return;
        await run.outdated(deadline - performance.now());
      } finally {
        run.stop();
        this.runs.delete(run);
      }
    }
  }

  /** Makes every `until` that is waiting call its `read` again. */
  wake(): void {
    for (const run of this.runs) run.stop();
  }
}
