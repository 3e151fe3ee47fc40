// The driver's error classes. Names are spelt out because a minifier renames classes.

import type { Document } from 'bson';

export class MongoError extends Error {
  override name = 'MongoError';
  declare code?: number | string;
  declare errorLabels?: string[];

  get errmsg(): string {
    return this.message;
  }

  hasErrorLabel(label: string): boolean {
    return this.errorLabels?.includes(label) ?? false;
  }
}

/** The engine refused a command or a write. Every field of its answer is also a property. */
export class MongoServerError extends MongoError {
  override name = 'MongoServerError';
  declare code: number;
  declare codeName?: string;
  declare errInfo?: Document;
  declare keyPattern?: Document;
  declare keyValue?: Document;
  [detail: string]: Document[string];

  constructor(readonly errorResponse: Document) {
    super(errorResponse.errmsg);
    const { errmsg, ...details } = errorResponse;
    Object.assign(this, details, { code: Number(details.code) });
  }
}

/** A fault found before the engine was asked, or in what it gave. */
export class MongoDriverError extends MongoError {
  override name = 'MongoDriverError';
}

export class MongoAPIError extends MongoDriverError {
  override name = 'MongoAPIError';
}

export class MongoRuntimeError extends MongoDriverError {
  override name = 'MongoRuntimeError';
}

export class MongoInvalidArgumentError extends MongoAPIError {
  override name = 'MongoInvalidArgumentError';
}

/** The feature, or what it needs from the host, is not there. */
export class MongoCompatibilityError extends MongoAPIError {
  override name = 'MongoCompatibilityError';
}

export class MongoNotConnectedError extends MongoAPIError {
  override name = 'MongoNotConnectedError';
}

export class MongoCursorInUseError extends MongoAPIError {
  override name = 'MongoCursorInUseError';
}

export class MongoCursorExhaustedError extends MongoAPIError {
  override name = 'MongoCursorExhaustedError';
}

/** A stored file lacks a chunk, or has one of the wrong size. */
export class MongoGridFSChunkError extends MongoRuntimeError {
  override name = 'MongoGridFSChunkError';
}

export class MongoTransactionError extends MongoAPIError {
  override name = 'MongoTransactionError';
}

export class MongoExpiredSessionError extends MongoAPIError {
  override name = 'MongoExpiredSessionError';
}

/** A port closed or fell silent. A write that was under way is stored whole or not at all. */
export class MongoNetworkError extends MongoError {
  override name = 'MongoNetworkError';
}

// Nothing throws the rest, but code that was written for a server tests for them.

export class MongoServerSelectionError extends MongoError {
  override name = 'MongoServerSelectionError';
}

export class MongoWriteConcernError extends MongoError {
  override name = 'MongoWriteConcernError';
}
