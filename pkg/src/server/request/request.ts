// Reads a request's body, and the fields of its header. Whatever is malformed is answered with 400 or 413.

import { Buffer } from 'node:buffer';
import type { Db } from 'mongodb';
import type { Access } from '../base/access.js';
import { HttpError } from '../base/http-error.js';
import { type Exact, exact, split } from '../base/raw.js';
import type { Feeds } from '../feed/feed.js';
import { Write } from './writes.js';

/** A request that has been authorized, and what it needs of the handler. */
export interface Call {
  db: Db;
  feeds: Feeds;
  access: Access;
  /** Asks `authorize` again. */
  reauthorize(): Promise<Access | undefined>;
  onError(error: unknown): void;
  header: Exact;
  writes: Write[];
  client: string;
  /** The last write that has left the client's outbox. */
  confirmed: number;
  schemaVersion: number;
  /** How long the request should take at most. */
  waitMS: number;
  /** Aborts after that time, or once nobody wants the answer. */
  due: AbortSignal;
}

/** The largest transaction that the engine allows, and a header. */
const MAX_REQUEST_BYTES = 41 << 20;
const MAX_WRITES = 5000;
const MAX_COLLECTIONS = 1000;

export function need<T>(value: unknown, isRight: boolean, what: string): T {
  if (isRight) return value as T;
  throw new HttpError(400, `the request needs ${what}`);
}

export function count(fields: Exact, name: string, otherwise?: number): number {
  const value = Number(fields.get(name) ?? otherwise);
  return need(value, Number.isSafeInteger(value) && value >= 0, `a whole number as '${name}'`);
}

export function list<T>(fields: Exact, name: string, isItem: (item: unknown) => boolean): T[] {
  const value = fields.get(name);
  return need(
    value,
    Array.isArray(value) && value.length <= MAX_COLLECTIONS && value.every(isItem),
    `a short list as '${name}'`,
  );
}

/** The header and the writes. A client's malformed bytes are its own fault, and no fault of the server. */
export async function readBody(request: Request): Promise<[Exact, Write[]]> {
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
export function unitsOf(writes: Write[]): Write[][] {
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
