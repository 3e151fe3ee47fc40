// Faults that a browser produces, but not on request. Each function gives back the way to undo it.

/** Replaces a method. `replacement` gets a function that calls the original, then the receiver and the arguments. */
export function intercept(owner, method, replacement) {
  const original = owner[method];
  owner[method] = function (...args) {
    return replacement(() => original.apply(this, args), this, ...args);
  };
  return () => {
    owner[method] = original;
  };
}

/** Takes over the next `commit()` of a transaction that writes. Only Chromium has one for every write. */
export function onNextCommit(replacement) {
  const restore = intercept(IDBTransaction.prototype, 'commit', (commit, transaction) => {
    if (transaction.mode !== 'readwrite') return commit();
    restore();
    return replacement(commit, transaction);
  });
}

export const connectionLost = () => new DOMException('Connection to Indexed Database server lost', 'UnknownError');

export const failWith = (requestOrTransaction, error) =>
  Object.defineProperty(requestOrTransaction, 'error', { value: error });

/** The next transaction that writes is stored, but says that the connection was lost. */
export function loseNextAnswer() {
  const restore = intercept(IDBDatabase.prototype, 'transaction', (begin) => {
    const transaction = begin();
    if (transaction.mode !== 'readwrite') return transaction;
    restore();
    transaction.addEventListener('complete', (event) => {
      event.stopImmediatePropagation();
      failWith(transaction, connectionLost()).dispatchEvent(new Event('abort'));
    });
    return transaction;
  });
}

/** Every connection that is used from now on. */
export function connections() {
  const used = new Set();
  intercept(IDBDatabase.prototype, 'transaction', (begin, connection) => used.add(connection) && begin());
  return used;
}

/** Makes the next `count` attempts to open fail, with a real error event. */
export async function failOpens(count, errorName) {
  await new Promise((resolve) => {
    indexedDB.open('too new', 2).onsuccess = ({ target }) => resolve(target.result.close());
  });
  const { open } = IDBFactory.prototype;
  return intercept(IDBFactory.prototype, 'open', (real) =>
    count-- > 0 ? failWith(open.call(indexedDB, 'too new', 1), new DOMException('faked', errorName)) : real(),
  );
}

/** Shortens timers of several seconds, so that timeouts come soon. */
export function hurryTimeouts() {
  const { setTimeout } = globalThis;
  return intercept(globalThis, 'setTimeout', (_, __, callback, ms) => setTimeout(callback, ms >= 5000 ? 100 : ms));
}

export const removeLocks = () => delete Object.getPrototypeOf(navigator).locks;
