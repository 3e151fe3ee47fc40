// Live queries: reads that run again when the engine says that their answers may have changed.

import type { Caller } from '../caller.js';
import { isSameResult, Rows } from './rows.js';
import { LiveRun } from './run.js';
import { type Observer, Subscribable } from './subscribable.js';

export type { Observer, Unsubscribe } from './subscribable.js';

/** When the engine itself cannot be reached, it cannot say when to try again. */
const RETRY_MS = 1000;

const NOTHING_YET = Symbol();

export class LiveQuery<T> extends Subscribable<T> {
  constructor(
    private readonly caller: Caller,
    private readonly query: (caller: Caller) => T | Promise<T>,
  ) {
    super();
    Object.seal(this);
  }

  /**
   * Gives the result at the start, and again whenever a commit in any tab has changed it.
   * An error goes to the observer, or else to the database's `error` event, and does not end the subscription.
   */
  protected start(observer: Observer<T>): () => void {
    const { connection } = this.caller;
    const rows = new Rows();
    let run: LiveRun | undefined;
    let isActive = true;
    let last: unknown = NOTHING_YET;

    const unsubscribe = () => {
      isActive = false;
      connection.cleanups.delete(complete);
      run?.stop();
    };
    const complete = () => {
      unsubscribe();
      queueMicrotask(() => observer.complete?.());
    };
    // A listener's own exception is not the query's, so it surfaces as an uncaught one would.
    const tell = (deliver: () => void) => queueMicrotask(() => isActive && deliver());
    const fail = (error: unknown) => {
      last = NOTHING_YET;
      tell(() => (observer.error ? observer.error(error as Error) : connection.report(error as Error)));
    };
    const follow = async () => {
      while (isActive) {
        rows.startRun();
        run = new LiveRun(this.caller, rows);
        try {
          const result = await this.query(run.caller);
          if (!isSameResult(last, result)) tell(() => observer.next?.(result));
          last = result;
        } catch (error) {
          fail(error);
        }
        const isReachable = await run.outdated().then(
          () => true,
          () => false,
        );
        run.stop();
        if (connection.isClosed || this.caller.settings.signal?.aborted) return tell(complete);
        if (!isReachable) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    };
    connection.cleanups.add(complete);
    void follow();
    return unsubscribe;
  }
}
