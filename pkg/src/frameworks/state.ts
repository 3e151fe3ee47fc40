// What React's hooks and Vue's composables make of a live query.

import type { Observer } from '../live/subscribable.js';

/** A cursor, what `db.live` gives, or anything else that is subscribed to in the same way. */
export interface LiveSource<T> {
  subscribe(observer: Observer<T>): (() => void) | { unsubscribe(): void };
}

/** Null, undefined and false mean that there is nothing to ask yet. */
export type OptionalSource<T> = LiveSource<T> | null | undefined | false;

export interface LiveState<T> {
  /** Undefined until the first result, and while the query fails. */
  readonly data: T | undefined;
  readonly error: Error | undefined;
  readonly loading: boolean;
}

export interface LiveOptions {
  /** While a changed query is `loading`, `data` is the result of the one before. For search as you type. */
  keepPrevious?: boolean;
}

export const LOADING: LiveState<never> = { data: undefined, error: undefined, loading: true };
export const IDLE: LiveState<never> = { data: undefined, error: undefined, loading: false };

export const failed = (error: unknown): LiveState<never> => ({ ...IDLE, error: error as Error });

/** Reports each state of a source, until the function that it returns is called. */
export function followState<T>(source: LiveSource<T>, onState: (state: LiveState<T>) => void): () => void {
  try {
    if (typeof source.subscribe !== 'function') {
      throw new TypeError('a live query is a cursor or a db.live(db => …); put reads such as findOne in the latter');
    }
    const subscription = source.subscribe({
      next: (data) => onState({ ...IDLE, data }),
      error: (error) => onState(failed(error)),
    });
    return typeof subscription === 'function' ? subscription : () => subscription.unsubscribe();
  } catch (error) {
    // A cursor checks its arguments only now.
    onState(failed(error));
    return () => {};
  }
}
