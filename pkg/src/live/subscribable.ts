// One `subscribe` that keeps both Svelte's contract for a store and RxJS's for an observable.

export interface Observer<T> {
  next?(value: T): void;
  error?(error: Error): void;
  /** No more values will come. */
  complete?(): void;
}

/** Call it, as Svelte does, or its `unsubscribe`, as RxJS does. */
export type Unsubscribe = (() => void) & { unsubscribe(): void };

declare global {
  // Word for word as RxJS and others declare it, or the declarations would clash.
  interface SymbolConstructor {
    readonly observable: symbol;
  }
}

export interface Subscribable<T> {
  [Symbol.observable](): Subscribable<T>;
}

// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the constructor sets the member whose key may not exist
export abstract class Subscribable<T> {
  /** The newest value that the listeners have had, for as long as there are any. */
  private readonly shared: { listeners: number; latest?: { value: T } } = { listeners: 0 };

  constructor() {
    // A library takes the symbol if a polyfill made it before the library loaded, and the string otherwise.
    for (const key of ['@@observable', Symbol.observable]) {
      if (key) Object.defineProperty(this, key, { value: () => this });
    }
  }

  /** Gives values to the observer, never before it has returned, until the function that it returns is called. */
  protected abstract start(observer: Observer<T>): () => void;

  /** Gives the value as soon as it is known, and again whenever it changes. An error does not end the subscription. */
  subscribe(onValue: ((value: T) => void) | Observer<T>, onError?: (error: Error) => void): Unsubscribe;
  /** Svelte takes the type of `$query` from the last signature, and it is undefined until the first value comes. */
  subscribe(onValue: ((value: T | undefined) => void) | Observer<T>): Unsubscribe;
  subscribe(onValue: ((value: T) => void) | Observer<T>, onError?: (error: Error) => void): Unsubscribe {
    const stop = typeof onValue === 'function' ? this.listen(onValue, onError) : this.start(onValue);
    return Object.assign(stop, { unsubscribe: stop });
  }

  /**
   * Svelte's `get` and its server rendering subscribe and leave at once. They get what other listeners have, and start
   * nothing: on a server, that would open the database.
   */
  private listen(onValue: (value: T) => void, error: Observer<T>['error']): () => void {
    const { shared } = this;
    if (shared.latest) onValue(shared.latest.value);
    shared.listeners++;
    let isActive = true;
    let stop: (() => void) | undefined;
    const next = (value: T) => {
      shared.latest = { value };
      onValue(value);
    };
    queueMicrotask(() => {
      if (isActive) stop = this.start({ next, error });
    });
    return () => {
      if (isActive && --shared.listeners === 0) shared.latest = undefined;
      isActive = false;
      stop?.();
    };
  }
}
