// Lets go of what a trapped instance held, as `src/web/held.rs` listed it.

const RELEASES = {
  // Left alone, IndexedDB would commit the requests that were issued before the trap.
  transaction: (transaction: IDBTransaction) => transaction.abort(),
  connection: (connection: IDBDatabase | BroadcastChannel) => connection.close(),
  opening(request: IDBOpenDBRequest) {
    // An upgrade that nobody handles would leave a database without its object store.
    request.onupgradeneeded = () => request.transaction?.abort();
    request.onsuccess = () => request.result.close();
    request.onerror = (event) => event.preventDefault();
    if (request.transaction) request.transaction.abort();
    else if (request.readyState === 'done') request.result?.close();
  },
  lock: (release: () => void) => release(),
  timer: (timer: number) => clearTimeout(timer),
  listener: ([target, event, listener]: [EventTarget, string, () => void]) =>
    target.removeEventListener(event, listener),
};

export function releaseAll(held: Map<unknown, string>): void {
  for (const [thing, kind] of held) {
    try {
      RELEASES[kind as keyof typeof RELEASES](thing as never);
    } catch {
      // It had ended already.
    }
  }
  held.clear();
}
