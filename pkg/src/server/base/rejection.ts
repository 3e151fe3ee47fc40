// The answers to writes that will never succeed.

import { Code } from './codes.js';

/** Its code and message go to the client. */
export class Rejection extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export const invalid = (message: string): Rejection => new Rejection(2, message);

/** One answer for a write that is not allowed and for one that meets a hidden document, so that neither shows. */
export const forbidden = (): Rejection =>
  new Rejection(13, 'this write is not allowed, or needs an id or unique key that is taken');

export const tooLargeToSend = (): Rejection =>
  new Rejection(Code.BSONObjectTooLarge, 'a proxy or host refuses a request of this size');

export const missing = (message = 'the document was deleted, or this user can no longer see it'): Rejection =>
  new Rejection(47, message);

export const conflict = (message: string): Rejection => new Rejection(112, message);

export const changedMeanwhile = (): Rejection => conflict('the document was changed before this write arrived');

export const duplicate = (paths: string[]): Rejection =>
  new Rejection(Code.DuplicateKey, `another document has the same ${paths.join(' and ')}`);
