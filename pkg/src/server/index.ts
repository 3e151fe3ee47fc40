// satcheldb/server: the endpoint between `satcheldb/sync` and MongoDB. All that it must remember is in MongoDB.

import { Buffer } from 'node:buffer';
import { type Document, serialize } from 'bson';
import type { Db } from 'mongodb';
import { CONTENT_TYPE, filesOf, MAX_WAIT_MS, PROTOCOL, Status } from '../sync/protocol.js';
import { Access, type Grant } from './access.js';
import { Feeds } from './feed.js';
import { readChunks } from './files.js';
import { HttpError } from './http-error.js';
import { pull } from './pull.js';
import { Push } from './push.js';
import { type Exact, exact, sizeOf, split } from './raw.js';
import { Rejection, Write } from './writes.js';

export type { CollectionGrant, Grant } from './access.js';
export { toNodeHandler } from './node.js';

export interface SyncHandlerOptions<Context = unknown> {
  /** A database of the official driver, on a replica set or a sharded cluster. */
  db: Db;
  /** Says who is asking and what they may do, or null to refuse. It must leave the request's body unread. */
  authorize(request: Request, context: Context): Grant | null | undefined | Promise<Grant | null | undefined>;
  /** For each user, on each handler; 100 unless given. */
  requestsPerSecond?: number;
  /** Hears of faults, whose details clients are not told. `console.error` unless given. */
  onError?(error: unknown): void;
}

export interface SyncHandler<Context = unknown> {
  (request: Request, context?: Context): Promise<Response>;
  /** Answers the requests that are waiting, refuses later ones and closes the change stream. */
  close(): Promise<void>;
}

/** The largest transaction that the engine allows, and a header. */
const MAX_REQUEST_BYTES = 41 << 20;
const MAX_WRITES = 5000;
const MAX_COLLECTIONS = 1000;

function need<T>(value: unknown, isRight: boolean, what: string): T {
  if (isRight) return value as T;
  throw new HttpError(400, `the request needs ${what}`);
}

function count(fields: Exact, name: string, otherwise?: number): number {
  const value = Number(fields.get(name) ?? otherwise);
  return need(value, Number.isSafeInteger(value) && value >= 0, `a whole number as '${name}'`);
}

function list<T>(fields: Exact, name: string, isItem: (item: unknown) => boolean): T[] {
  const value = fields.get(name);
  return need(
    value,
    Array.isArray(value) && value.length <= MAX_COLLECTIONS && value.every(isItem),
    `a short list as '${name}'`,
  );
}

/** The header and the writes. A client's malformed bytes are its own fault, and no fault of the server. */
async function readBody(request: Request): Promise<[Exact, Write[]]> {
  if (request.bodyUsed) throw new TypeError('the body of the request was read before the sync handler could');
  const parts: Uint8Array[] = [];
  try {
    const reader = request.body?.getReader();
    for (let size = 0, part = await reader?.read(); part?.value; part = await reader?.read()) {
      parts.push(part.value);
      size += part.value.length;
      if (size > MAX_REQUEST_BYTES) {
        await reader?.cancel();
        throw new HttpError(413, 'a request may be at most 41 MB');
      }
    }
    const [first, ...writes] = split(Buffer.concat(parts));
    const header = exact(need(first, first !== undefined, 'a header'));
    if (writes.length > MAX_WRITES) throw new HttpError(413, `a request may hold at most ${MAX_WRITES} writes`);
    const after = count(header, 'after', 0);
    return [header, writes.map((bytes, i) => new Write(bytes, after + 1 + i))];
  } catch (error) {
    if (error instanceof HttpError) throw error;
    throw new HttpError(400, 'the request is not well-formed BSON');
  }
}

/** Each unit is one write, or all those of a transaction. */
function unitsOf(writes: Write[]): Write[][] {
  const units = [];
  for (let at = 0; at < writes.length;) {
    const span = count(writes[at].fields, 'span', 1);
    units.push(
      need<Write[]>(writes.slice(at, at + span), span > 0 && at + span <= writes.length, 'whole transactions'),
    );
    at += span;
  }
  return units;
}

function reply(header: Document, sections: Uint8Array[] = []): Response {
  const body = Buffer.concat([
    serialize({ ...header, size: sizeOf(sections) }, { ignoreUndefined: true }),
    ...sections,
  ]);
  return new Response(body, { headers: { 'content-type': CONTENT_TYPE, 'cache-control': 'no-store' } });
}

export function createSyncHandler<Context = unknown>(options: SyncHandlerOptions<Context>): SyncHandler<Context> {
  const { db, authorize, requestsPerSecond = 100, onError = console.error, ...unknown } = options;
  if (typeof db?.runCursorCommand !== 'function' || !db.client)
    throw new TypeError("createSyncHandler needs a db of the 'mongodb' driver");
  if (typeof authorize !== 'function')
    throw new TypeError('createSyncHandler needs authorize(request), to say who may do what');
  if (!(requestsPerSecond >= 1)) throw new TypeError('requestsPerSecond must be at least 1');
  for (const name in unknown) throw new TypeError(`createSyncHandler does not support the option '${name}'`);
  const feeds = new Feeds(db);
  let recent = { second: 0, requests: new Map<string, number>() };

  function limitRate(user: string): void {
    const second = Math.floor(performance.now() / 1000);
    if (recent.second !== second) recent = { second, requests: new Map() };
    const requests = (recent.requests.get(user) ?? 0) + 1;
    recent.requests.set(user, requests);
    if (requests > requestsPerSecond) throw new HttpError(429, 'too many requests', { 'retry-after': '1' });
  }

  async function answer(request: Request, context: Context): Promise<Response> {
    if (request.method !== 'POST') throw new HttpError(405, 'sync takes POST requests', { allow: 'POST' });
    // No form can send this type, so another site cannot use a visitor's cookies without passing CORS.
    if (request.headers.get('content-type') !== CONTENT_TYPE) throw new HttpError(415, `sync takes ${CONTENT_TYPE}`);
    const reauthorize = async () => {
      const grant = await authorize(request, context);
      return grant ? new Access(grant) : undefined;
    };
    const access = await reauthorize();
    if (!access) throw new HttpError(401, 'not authorized');
    limitRate(access.user);
    const [header, writes] = await readBody(request);
    if (feeds.isClosed) throw new HttpError(503, 'the server is shutting down');
    const protocol = count(header, 'protocol');
    if (protocol !== PROTOCOL) {
      const [status, side] = protocol < PROTOCOL ? [Status.Outdated, 'the app'] : [400, 'the server'];
      throw new HttpError(
        status,
        `upgrade satcheldb in ${side}: this server speaks version ${PROTOCOL} of the protocol`,
      );
    }
    const [op, id, user] = [header.get('op'), header.get('client'), header.get('user')];
    const client = need<string>(id, typeof id === 'string' && id.length <= 64, 'a client id');
    // Otherwise one user's unsent writes would go out in the name of the next to sign in.
    if (user !== access.user && (op !== 'pull' || user != null)) {
      throw new HttpError(403, 'this database was synced by another user; open one database for each user');
    }
    if (op === 'push') {
      const written = new Set(writes.map(({ collection }) => filesOf(collection) ?? collection));
      const feed = await feeds.covering([...written].filter((name) => access.to(name).write));
      return reply(
        await new Push(db, feed, access, client, count(header, 'confirmed'), count(header, 'schemaVersion', 0)).run(
          count(header, 'after'),
          unitsOf(writes),
          request.signal,
        ),
      );
    }
    if (op === 'chunks') {
      const files = list<Exact>(header, 'files', (file) => file instanceof Map && count(file, 'n') >= 0);
      const { seen, sections } = await readChunks(db, access, files);
      return reply({ seen }, sections);
    }
    need(op, op === 'pull', "'pull', 'push' or 'chunks' as its op");
    const due = new AbortController();
    const end = () => due.abort();
    const timer = setTimeout(end, MAX_WAIT_MS);
    request.signal.addEventListener('abort', end);
    if (!header.get('waits') || request.signal.aborted) end();
    try {
      const collections = list<string>(header, 'collections', (name) => typeof name === 'string');
      const checkpoint = String(header.get('checkpoint') ?? '');
      const page = await pull({
        db,
        feeds,
        access,
        client,
        collections,
        checkpoint,
        confirmed: count(header, 'confirmed', 0),
        schemaVersion: count(header, 'schemaVersion', 0),
        due: due.signal,
        gone: request.signal,
        reauthorize,
      });
      return reply(page.header, page.sections);
    } finally {
      clearTimeout(timer);
    }
  }

  const handler = (request: Request, context?: Context) =>
    answer(request, context as Context).catch((error) => {
      if (error instanceof HttpError) return new Response(error.message, error);
      if (error instanceof Rejection) return new Response(error.message, { status: 400 });
      if (!feeds.isClosed) onError(error);
      return new Response('the server could not answer; its log has the cause', { status: 503 });
    });
  return Object.assign(handler, { close: () => feeds.close() });
}
