// One request to the server, and what its failure means.

import { type Document, deserialize, serialize } from 'bson';
import { unlessAborted } from '../abort.js';
import { concat } from '../bytes.js';
import { CONTENT_TYPE, MAX_WAIT_MS, PROTOCOL, Status } from './protocol.js';
import type { SyncOptions, Trouble } from './types.js';

/** A connection that brings nothing for this long is taken to be dead. */
const SILENCE_MS = MAX_WAIT_MS + 35_000;
/** The slowest upload that is waited for. */
const BYTES_PER_MS = 5;
/** A request that fails sooner than this did not meet a proxy's time limit. */
const MIN_CUT_MS = 1000;
/** How proxies say that their time limit has passed. 524 is Cloudflare's. */
const CUT_STATUSES = [408, 502, 504, 524];
const NO_LIMIT = { waitMS: MAX_WAIT_MS, until: 0 };
/** After this long the full wait is tried again, since the device may be on another network by then. */
const LEARNT_FOR_MS = 600_000;
const REACH_MS = 5000;
const MAX_RETRY_AFTER_MS = 3_600_000;

type Body = BodyInit & Uint8Array;

export class Failure extends Error {
  constructor(
    /** Undefined if the server only asks for patience. */
    readonly trouble: Trouble | undefined,
    message: string,
    readonly retryMS = 0,
  ) {
    super(message);
  }
}

/** A request that a proxy or host has refused for its size. */
export class TooLarge extends Failure {}

/** A request that ended unanswered after some time, although the network works. */
class Cut extends Failure {
  constructor(
    message: string,
    readonly afterMS: number,
  ) {
    super('error', message);
  }
}

export interface Reply<Header> {
  header: Header;
  /** All of it, header included, for the engine. */
  bytes: Uint8Array;
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

function troubleOf(status: number): Trouble | undefined {
  if (status === 401 || status === 403) return 'unauthorized';
  if (status === Status.Outdated) return 'outdated';
  return status === Status.TooManyRequests || status === Status.Migrating ? undefined : 'error';
}

/** What a response's Retry-After asks for. A date is compared with the server's clock, where that can be read. */
function retryAfterMS(headers: Headers): number {
  const value = headers.get('retry-after') ?? '';
  const now = Date.parse(headers.get('date') ?? '') || Date.now();
  const millis = /^[\d.]+$/.test(value) ? 1000 * Number(value) : Date.parse(value) - now;
  return Math.min(Math.max(millis || 0, 0), MAX_RETRY_AFTER_MS);
}

export class Endpoint {
  private wasRefused = false;
  /** How long the server may take without a proxy cutting the request, as far as we have learnt. */
  private learnt = NO_LIMIT;

  constructor(private readonly options: SyncOptions) {}

  /** Any request may be repeated, so one that a proxy has cut is sent again at once, asking for a shorter wait. */
  async post<Header>(
    header: Document,
    signal: AbortSignal,
    writes: Uint8Array = new Uint8Array(),
  ): Promise<Reply<Header>> {
    const known = performance.now() < this.learnt.until ? this.learnt.waitMS : MAX_WAIT_MS;
    for (let waitMS = known; ;) {
      const head = serialize({ protocol: PROTOCOL, waitMS, ...header }, { ignoreUndefined: true });
      const start = performance.now();
      try {
        const reply = await this.authorized<Header>(concat([head, writes]), signal);
        if (waitMS < known) this.learn(waitMS);
        // It has outlasted the request that was cut, so there is no such limit.
        else if (performance.now() - start > 2 * this.learnt.waitMS) this.learnt = NO_LIMIT;
        return reply;
      } catch (error) {
        if (!(error instanceof Cut)) throw error;
        const shorter = Math.floor(error.afterMS / 2);
        // The server was given time enough to answer, so a shorter wait would not help.
        if (shorter > 0.9 * waitMS) throw error;
        waitMS = shorter;
      }
    }
  }

  /** A server that restarts also cuts requests, and must not make every client poll. So it takes a second cut. */
  private learn(waitMS: number): void {
    this.learnt = { waitMS, until: this.learnt === NO_LIMIT ? 0 : performance.now() + LEARNT_FOR_MS };
  }

  private async authorized<Header>(body: Body, signal: AbortSignal): Promise<Reply<Header>> {
    const refresh = this.wasRefused;
    try {
      return await this.attempt(body, signal, refresh);
    } catch (error) {
      // A token that has merely expired should not show in the status.
      if (refresh || !this.wasRefused || !(error instanceof Failure && error.trouble === 'unauthorized')) throw error;
      return this.attempt(body, signal, true);
    }
  }

  private async headers(refresh: boolean): Promise<Headers> {
    try {
      const headers = new Headers(await this.options.headers?.({ refresh }));
      headers.set('content-type', CONTENT_TYPE);
      return headers;
    } catch (error) {
      throw new Failure(
        globalThis.navigator?.onLine === false ? 'offline' : 'unauthorized',
        `headers() failed: ${messageOf(error)}`,
      );
    }
  }

  private async attempt<Header>(body: Body, signal: AbortSignal, refresh: boolean): Promise<Reply<Header>> {
    const init = { method: 'POST', headers: await unlessAborted(this.headers(refresh), signal), body };
    const start = performance.now();
    const firstByteMS = SILENCE_MS + body.length / BYTES_PER_MS;
    const [response, bytes] = await this.exchange(init, firstByteMS, signal).catch(async (failure: Failure) => {
      const afterMS = performance.now() - start;
      if (afterMS < MIN_CUT_MS || !(await this.isReachable(init, signal))) throw failure;
      throw new Cut(`the server can be reached, but did not answer in time: ${failure.message}`, afterMS);
    });
    const { status, headers } = response;
    this.wasRefused = status === 401 || status === 403;
    if (!response.ok) {
      const isPlain = headers.get('content-type')?.startsWith('text/plain');
      const message = `the server answered ${status}${isPlain ? `: ${new TextDecoder().decode(bytes.subarray(0, 300))}` : ''}`;
      const [afterMS, retryMS] = [performance.now() - start, retryAfterMS(headers)];
      if (CUT_STATUSES.includes(status) && afterMS >= MIN_CUT_MS && !retryMS) throw new Cut(message, afterMS);
      throw new (status === 413 ? TooLarge : Failure)(troubleOf(status), message, retryMS);
    }
    if (headers.get('content-type') !== CONTENT_TYPE) {
      throw new Failure(
        'error',
        `${this.options.url} answered with ${headers.get('content-type')}, so it is not a sync handler`,
      );
    }
    const header = deserialize(bytes, { allowObjectSmallerThanBufferSize: true });
    const expected = new DataView(bytes.buffer, bytes.byteOffset).getInt32(0, true) + header.size;
    if (bytes.length !== expected) throw new Failure('offline', 'the answer was cut short');
    return { header: header as Header, bytes };
  }

  /** Any answer will do. The handler refuses an empty request at once, without asking MongoDB. */
  private isReachable(init: RequestInit, signal: AbortSignal): Promise<boolean> {
    return this.exchange({ ...init, body: new Uint8Array() }, REACH_MS, signal).then(
      () => true,
      () => false,
    );
  }

  private async exchange(init: RequestInit, firstByteMS: number, signal: AbortSignal): Promise<[Response, Uint8Array]> {
    signal.throwIfAborted();
    const { url, fetch = globalThis.fetch } = this.options;
    const attempt = new AbortController();
    const abort = () => attempt.abort(new Error('no answer came in time'));
    let timer = setTimeout(abort, firstByteMS);
    signal.addEventListener('abort', abort);
    try {
      const response = await fetch(url, { ...init, signal: attempt.signal });
      const [reader, parts] = [response.body?.getReader(), [] as Uint8Array[]];
      for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
        parts.push(part.value);
        clearTimeout(timer);
        timer = setTimeout(abort, SILENCE_MS);
      }
      return [response, concat(parts)];
    } catch (error) {
      throw new Failure('offline', messageOf(signal.reason ?? error));
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    }
  }
}
