// A migration's cursors. On a device a cursor reads one snapshot, but in a MongoDB transaction its later batches show
// the writes made meanwhile: a loop could meet a document again, or never end. So the first read fetches them all.

import { Readable } from 'node:stream';
import { type Document, Long } from 'bson';
import type { AbstractCursor } from 'mongodb';

/** Runs `work` once the migration's earlier calls have ended, and before its later ones begin. */
export type InTurn = <T>(work: () => Promise<T>) => Promise<T>;

/** The driver's cursor, with each way of reading it replaced, and those of `overrides`. */
export function snapshotCursor(cursor: AbstractCursor, inTurn: InTurn, overrides: Document): AbstractCursor {
  let loading: Promise<void> | undefined;
  /** The documents that are left, the next one last. */
  let rest: unknown[] = [];
  let transform = (doc: unknown) => doc;
  const load = async () => {
    rest = (await cursor.toArray()).reverse();
  };
  const hasNext = async () => {
    loading ??= inTurn(load);
    await loading;
    return rest.length > 0;
  };
  const next = async () => ((await hasNext()) && rest.length > 0 ? transform(rest.pop()) : null);
  const close = async () => {
    await loading?.catch(() => {});
    [loading, rest] = [Promise.resolve(), []];
  };
  async function* iterate() {
    try {
      while (await hasNext()) yield await next();
    } finally {
      await close();
    }
  }
  const members: Document = {
    hasNext,
    next,
    tryNext: next,
    close,
    [Symbol.asyncDispose]: close,
    [Symbol.asyncIterator]: iterate,
    toArray: () => Array.fromAsync(iterate()),
    stream: () => Readable.from(iterate()),
    bufferedCount: () => rest.length,
    readBufferedDocuments: (count = rest.length) => rest.splice(Math.max(0, rest.length - count)).reverse(),
    get closed() {
      return loading !== undefined && rest.length === 0;
    },
    async forEach(visit: (doc: unknown) => unknown) {
      for await (const doc of iterate()) if (visit(doc) === false) break;
    },
    // The driver would apply it while the documents are being fetched, and it may write.
    map(outer: typeof transform) {
      const inner = transform;
      transform = (doc) => outer(inner(doc));
      return proxy;
    },
    rewind() {
      cursor.rewind();
      [loading, rest] = [undefined, []];
    },
    ...overrides,
  };
  const proxy: AbstractCursor = new Proxy(cursor, {
    get(_, name) {
      if (Object.hasOwn(members, name)) return Reflect.get(members, name);
      const member = Reflect.get(cursor, name);
      if (typeof member !== 'function' || name === 'constructor') return member;
      return (...args: unknown[]) => {
        const result = member.apply(cursor, args);
        return result === cursor ? proxy : result;
      };
    },
  });
  return proxy;
}

/** The same for the cursors that raw commands open. */
export class CommandCursors {
  /** By cursor id. */
  private readonly open = new Map<string, { id: unknown; ns: string; rest: Document[] }>();

  /** Fetches the rest of the cursor that `reply` has opened, if it has. */
  async drain({ cursor }: Document, run: (command: Document) => Promise<Document>): Promise<void> {
    if (!cursor || String(cursor.id) === '0') return;
    const { id, ns } = cursor;
    const command = { getMore: Long.fromString(String(id)), collection: ns.slice(ns.indexOf('.') + 1) };
    let rest: Document[] = [];
    for (let batch = cursor; String(batch.id) !== '0'; rest = rest.concat(batch.nextBatch)) {
      batch = (await run(command)).cursor;
    }
    this.open.set(String(id), { id, ns, rest });
  }

  getMore({ getMore, batchSize }: Document): Document {
    const cursor = this.open.get(String(getMore));
    if (!cursor) throw new Error(`cursor id ${getMore} not found`);
    const { id, ns, rest } = cursor;
    const nextBatch = rest.splice(0, Number(batchSize) || rest.length);
    if (rest.length === 0) this.open.delete(String(id));
    return { cursor: { nextBatch, id: rest.length > 0 ? id : 0, ns }, ok: 1 };
  }
}
