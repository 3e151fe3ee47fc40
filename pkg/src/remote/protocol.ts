// What `serve` and `connect` agree on.

import { DEFAULT_DECODING, decode } from '../bson/decode.js';
import { encodeCommand } from '../bson/encode.js';
import * as errors from '../errors.js';
import { errorFrom, MongoEngineCrashError } from '../faults.js';

export const FROM_CLIENT = 'client';
export const FROM_SERVER = 'server';

/** The conversation that every client hears. */
export const EVERYONE = 0;

interface PackedError {
  name: string;
  message: string;
  /** The engine's reply, in BSON. */
  reply?: Uint8Array;
}

export function pack(error: Error): PackedError {
  const { name, message } = error;
  if (!(error instanceof errors.MongoServerError)) return { name, message };
  return { name, message, reply: encodeCommand({ ...error.errorResponse, errmsg: message }, true).slice() };
}

export function unpack({ name, message, reply }: PackedError): Error {
  if (reply) return errorFrom(decode(reply, DEFAULT_DECODING));
  const { MongoServerError, ...classes } = { ...errors, MongoEngineCrashError };
  const Class = Object.hasOwn(classes, name) ? classes[name as keyof typeof classes] : Error;
  return Object.assign(new Class(message), { name });
}

export function requirePort(port: unknown): void {
  const has = (method: string) => typeof (port as Record<string, unknown> | undefined)?.[method] === 'function';
  if (has('postMessage') && (has('addEventListener') || has('on'))) return;
  throw new errors.MongoInvalidArgumentError('a port must have postMessage(), and addEventListener() or on()');
}
