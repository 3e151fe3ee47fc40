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

export class Endpoint {
  private wasRefused = false;

  constructor(private readonly options: SyncOptions) {}

  async post<Header>(
    header: Document,
    signal: AbortSignal,
    writes: Uint8Array = new Uint8Array(),
  ): Promise<Reply<Header>> {
    const body = concat([serialize({ protocol: PROTOCOL, ...header }, { ignoreUndefined: true }), writes]);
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

  private async attempt<Header>(
    body: BodyInit & Uint8Array,
    signal: AbortSignal,
    refresh: boolean,
  ): Promise<Reply<Header>> {
    const [response, bytes] = await this.exchange(
      { method: 'POST', headers: await unlessAborted(this.headers(refresh), signal), body },
      body.length,
      signal,
    );
    const { status, headers } = response;
    this.wasRefused = status === 401 || status === 403;
    if (!response.ok) {
      const isPlain = headers.get('content-type')?.startsWith('text/plain');
      const message = `the server answered ${status}${isPlain ? `: ${new TextDecoder().decode(bytes.subarray(0, 300))}` : ''}`;
      const retryMS = 1000 * Math.min(Number(headers.get('retry-after')) || 0, 3600);
      throw new Failure(troubleOf(status), message, retryMS);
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

  private async exchange(init: RequestInit, bytes: number, signal: AbortSignal): Promise<[Response, Uint8Array]> {
    signal.throwIfAborted();
    const { url, fetch = globalThis.fetch } = this.options;
    const attempt = new AbortController();
    const abort = () => attempt.abort(new Error('no answer came in time'));
    let timer = setTimeout(abort, SILENCE_MS + bytes / BYTES_PER_MS);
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
      throw new Failure('offline', messageOf(error));
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    }
  }
}
