// A device's `fetch`, which holds every request until the test says what becomes of it. So a seed decides the order
// in which requests arrive, and no run waits for a timer.
import { BSON } from 'mongodb';

/** A body's BSON documents. */
function documentsOf(bytes) {
  const documents = [];
  for (let at = 0; at < bytes.length; at += bytes.readInt32LE(at)) {
    documents.push(BSON.deserialize(bytes.subarray(at, at + bytes.readInt32LE(at))));
  }
  return documents;
}

class HeldRequest {
  constructor({ body, headers, signal }) {
    this.body = Buffer.from(body);
    this.headers = headers;
    this.signal = signal;
    [this.header, ...this.writes] = documentsOf(this.body);
    this.answer = Promise.withResolvers();
  }

  /** Says whether the server may hold this pull until something changes. */
  setWaits(waits) {
    this.body = BSON.serialize({ ...this.header, waits });
  }

  respond({ status, headers, bytes }) {
    this.answer.resolve(new Response(bytes, { status, headers }));
  }

  fail() {
    this.answer.reject(new TypeError('the network failed'));
  }
}

export class Network {
  #held = new Set();

  fetch = (_, init) => {
    init.signal.throwIfAborted();
    // After a slow failure, the link asks with an empty request whether the server can be reached.
    if (init.body.length === 0) return Promise.reject(new TypeError('the network failed'));
    const request = new HeldRequest(init);
    this.#held.add(request);
    init.signal.addEventListener('abort', () => {
      this.#held.delete(request);
      request.answer.reject(init.signal.reason);
    });
    return request.answer.promise;
  };

  /** @param {'pull' | 'push' | 'chunks'} op */
  peek(op) {
    return this.#held.values().find(({ header }) => header.op === op);
  }

  take(op) {
    const request = this.peek(op);
    this.#held.delete(request);
    return request;
  }
}
