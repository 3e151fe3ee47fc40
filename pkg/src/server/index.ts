// satcheldb/server: the endpoint between `satcheldb/sync` and MongoDB. All that it must remember is in MongoDB.
//
// Each folder imports only from those before it: base, mongo, records, migration and feed, request, pull and push.

import { Buffer } from 'node:buffer';
import { serialize } from 'bson';
import type { Db } from 'mongodb';
import type { Migrations } from '../schema/versions.js';
import { CONTENT_TYPE, MAX_WAIT_MS, PROTOCOL, Status } from '../sync/protocol.js';
import { Access, type Grant } from './base/access.js';
import { HttpError } from './base/http-error.js';
import { sizeOf } from './base/raw.js';
import { Feeds } from './feed/feed.js';
import { Migrator } from './migration/migrator.js';
import { retryOnFailover } from './mongo/failover.js';
import { retryOnFilterFailure } from './mongo/filters.js';
import { requireDriver } from './mongo/requirements.js';
import { OPERATIONS, type Reply } from './operations.js';
import { count, need, readBody } from './request/request.js';

export type { CollectionGrant, Grant } from './base/access.js';
export { toNodeHandler } from './node.js';

export interface SyncHandlerOptions<Context = unknown> {
  /** A database of the official driver, on a replica set or a sharded cluster. */
  db: Db;
  /** Says who is asking and what they may do, or null to refuse. It must leave the request's body unread. */
  authorize(request: Request, context: Context): Grant | null | undefined | Promise<Grant | null | undefined>;
  /** The map that `open` takes. Each runs once on the server, and only devices at the server's version may sync. */
  migrations?: Migrations;
  /** For each user, on each handler; 100 unless given. */
  requestsPerSecond?: number;
  /** Hears of faults, whose details clients are not told. `console.error` unless given. */
  onError?(error: unknown): void;
}

export interface SyncHandler<Context = unknown> {
  (request: Request, context?: Context): Promise<Response>;
  /** Answers the requests that are waiting, refuses later ones, closes the change stream and ends a migration. */
  close(): Promise<void>;
}

function responseOf({ header, sections = [] }: Reply): Response {
  const body = Buffer.concat([
    serialize({ ...header, size: sizeOf(sections) }, { ignoreUndefined: true }),
    ...sections,
  ]);
  return new Response(body, { headers: { 'content-type': CONTENT_TYPE, 'cache-control': 'no-store' } });
}

export function createSyncHandler<Context = unknown>(options: SyncHandlerOptions<Context>): SyncHandler<Context> {
  const { db, authorize, migrations, requestsPerSecond = 100, onError = console.error, ...unknown } = options;
  requireDriver(db);
  if (typeof authorize !== 'function')
    throw new TypeError('createSyncHandler needs authorize(request), to say who may do what');
  if (!(requestsPerSecond >= 1)) throw new TypeError('requestsPerSecond must be at least 1');
  for (const name in unknown) throw new TypeError(`createSyncHandler does not support the option '${name}'`);
  const migrator = migrations === undefined ? undefined : new Migrator(db, migrations, onError);
  const feeds = new Feeds(db, async () => migrator?.prepare());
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
    // This is how a client learns that the handler can be reached at all, and `authorize` may be what is stalling.
    if (request.headers.get('content-length') === '0') throw new HttpError(400, 'the request is empty');
    const reauthorize = async () => {
      const grant = await authorize(request, context);
      return grant ? new Access(grant, onError) : undefined;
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
    // A client that has met a proxy's time limit asks for less.
    const waitMS = Math.max(1, Math.min(count(header, 'waitMS', MAX_WAIT_MS), MAX_WAIT_MS));
    const [confirmed, schemaVersion] = [count(header, 'confirmed', 0), count(header, 'schemaVersion', 0)];
    const call = { db, feeds, access, reauthorize, onError, header, writes, client, confirmed, schemaVersion, waitMS };
    const operation = OPERATIONS.get(op);
    if (!operation) throw new HttpError(400, "the request needs 'pull', 'push' or 'chunks' as its op");
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(), waitMS);
    const due = AbortSignal.any([timeout.signal, request.signal]);
    try {
      // On a serverless host, a migration runs only while a request does.
      await migrator?.wait(due);
      const attempt = (failover: AbortSignal) =>
        retryOnFilterFailure(() => operation({ ...call, due: AbortSignal.any([due, failover]) }));
      return responseOf(await retryOnFailover(db.client, attempt));
    } finally {
      clearTimeout(timer);
    }
  }

  const handler = (request: Request, context?: Context) =>
    answer(request, context as Context).catch((error) => {
      if (error instanceof HttpError) return new Response(error.message, error);
      if (!feeds.isClosed) onError(error);
      return new Response('the server could not answer; its log has the cause', { status: 503 });
    });
  const close = async () => void (await Promise.all([feeds.close(), migrator?.close()]));
  return Object.assign(handler, { close });
}
