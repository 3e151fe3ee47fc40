// A wall clock that stands still until it is moved, so that the model knows exactly what has expired.

const { setTimeout: realSetTimeout, clearTimeout: realClearTimeout } = globalThis;

/** The engine's timer on each IndexedDB transaction. Moving the clock must not make one that is under way seem stuck. */
const STORAGE_TIMEOUT_MS = 15_000;

export const sleep = (ms) => new Promise((resolve) => realSetTimeout(resolve, ms));

/** Replaces the clocks and timers of this thread. Timers still fire by themselves, and also when time is moved. */
export function installClock() {
  const [realNow, realMonotonic] = [Date.now, performance.now.bind(performance)];
  const timers = new Map();
  let [now, skipped] = [realNow(), 0];
  Date.now = () => now;
  performance.now = () => realMonotonic() + skipped;
  globalThis.clearTimeout = (handle) => {
    timers.delete(handle);
    realClearTimeout(handle);
  };
  globalThis.setTimeout = (callback, ms = 0) => {
    const fire = () => {
      clearTimeout(handle);
      callback();
    };
    const handle = realSetTimeout(fire, ms);
    if (ms !== STORAGE_TIMEOUT_MS) timers.set(handle, { due: performance.now() + ms, fire });
    return handle;
  };
  return {
    advance(ms) {
      now += ms;
      skipped += ms;
      for (const [handle, { due, fire }] of [...timers]) if (due <= performance.now() && timers.has(handle)) fire();
    },
    uninstall() {
      Object.assign(globalThis, { setTimeout: realSetTimeout, clearTimeout: realClearTimeout });
      Date.now = realNow;
      delete performance.now;
    },
  };
}
