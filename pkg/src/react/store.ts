// One query's state, in the shape that `useSyncExternalStore` reads.

import { failed, followState, IDLE, type LiveState, LOADING, type OptionalSource } from '../frameworks/state.js';

/** Making one does nothing and reading one starts nothing, so React may throw it away. A server does neither. */
export class QueryStore<T> {
  private source: OptionalSource<T>;
  private state: LiveState<T> | undefined;

  constructor(private readonly query: () => OptionalSource<T>) {}

  readonly getSnapshot = (): LiveState<T> => {
    if (this.state) return this.state;
    try {
      this.source = this.query();
      this.state = this.source ? LOADING : IDLE;
    } catch (error) {
      this.state = failed(error);
    }
    return this.state;
  };

  readonly subscribe = (onChange: () => void): (() => void) => {
    this.getSnapshot();
    if (!this.source) return () => {};
    const stop = followState(this.source, (state) => {
      this.state = state;
      onChange();
    });
    return () => {
      stop();
      // A hidden <Activity> comes back to this store. By then the result may be old, and a file's URL is revoked.
      this.state = LOADING;
    };
  };
}
