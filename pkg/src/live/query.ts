// Live queries: reads that run again when the engine says that their answers may have changed.

import type { Caller } from '../caller.js';
import { isSameResult, Rows } from './rows.js';
import { LiveRun } from './run.js';

export interface Observer<T> {
  next?(value: T): void;
  error?(error: Error): void;
}

/** Call it, as Svelte does, or its `unsubscribe`, as RxJS does. */
export type Unsubscribe = (() => void) & { unsubscribe(): void };

/** When the engine itself cannot be reached, it cannot say when to try again. */
const RETRY_MS = 1000;

const NOTHING_YET = Symbol();

export class LiveQuery<T> {
  constructor(
    private readonly caller: Caller,
    private readonly query: (caller: Caller) => T | Promise<T>,
  ) {
    Object.seal(this);
  }

  /**
   * Gives the result at the start, and again whenever a commit in any tab has changed it.
   * An error goes to `onError`, or else to the database's `error` event, and does not end the subscription.
   */
  subscribe(onResult: ((value: T) => void) | Observer<T>, onError?: (error: Error) => void): Unsubscribe {
    const observer = typeof onResult === 'function' ? { next: onResult, error: onError } : onResult;
    const { connection } = this.caller;
    const rows = new Rows();
    let run: LiveRun | undefined;
    let isActive = true;
    let last: unknown = NOTHING_YET;

    const unsubscribe = () => {
      isActive = false;
      connection.cleanups.delete(unsubscribe);
      run?.stop();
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
        if (connection.isClosed || this.caller.settings.signal?.aborted)
          return void connection.cleanups.delete(unsubscribe);
        if (!isReachable) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    };
    connection.cleanups.add(unsubscribe);
    void follow();
    return Object.assign(unsubscribe, { unsubscribe });
  }
}
