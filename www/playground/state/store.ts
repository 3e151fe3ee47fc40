import { useSyncExternalStore } from 'react';

/** A value outside React that components can follow. */
export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(private current: T) {
    Object.seal(this);
  }

  readonly get = (): T => this.current;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  set(value: T): void {
    this.current = value;
    for (const listener of this.listeners) listener();
  }

  patch(part: Partial<T>): void {
    this.set({ ...this.current, ...part });
  }
}

export const useStore = <T>(store: Store<T>): T => useSyncExternalStore(store.subscribe, store.get);

const PREFIX = 'satcheldb-playground.';

/** A store that outlasts the page. Where localStorage is blocked or full, it is only a store. */
export function remembered<T>(name: string, initial: T): Store<T> {
  const store = new Store(initial);
  try {
    store.set(JSON.parse(localStorage.getItem(PREFIX + name) ?? 'null') ?? initial);
  } catch {}
  store.subscribe(() => {
    try {
      localStorage.setItem(PREFIX + name, JSON.stringify(store.get()));
    } catch {}
  });
  return store;
}

export function forgetAll(): void {
  for (const key of Object.keys(localStorage)) if (key.startsWith(PREFIX)) localStorage.removeItem(key);
}
