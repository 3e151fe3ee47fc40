// The parts of write commands, the same for a single write and for one among many.

import type { Document } from 'bson';
import { filterFrom, requireDocument, sortFrom } from '../arguments.js';
import type { Encoder } from '../bson/encoder.js';
import type { PkFactory } from '../types/options.js';

/** Writes a document that is to be inserted and returns its `_id`, which it first sets if it is missing. */
export function writeInserted(encoder: Encoder, document: unknown, pkFactory: PkFactory): unknown {
  requireDocument(document, 'a document to insert');
  const isMap = document instanceof Map;
  let id = isMap ? document.get('_id') : document._id;
  if (id === undefined) {
    id = pkFactory.createPk();
    if (isMap) document.set('_id', id);
    else if (Object.isExtensible(document)) document._id = id;
  }
  let stored: Document = document;
  if (typeof stored.toBSON === 'function') {
    stored = stored.toBSON();
    requireDocument(stored, 'the result of toBSON()');
    id = stored._id ?? id;
  }
  encoder.identified(stored, id);
  return id;
}

/** A statement, and the options that are not its own. */
export type Split = [statement: Document, rest: Document | undefined];

export function updateStatement(filter: unknown, u: unknown, multi: boolean, options: Document | undefined): Split {
  const q = filterFrom(filter);
  if (!options) return [{ q, u, multi }, undefined];
  const { upsert, arrayFilters, hint, collation, sort, ...rest } = options;
  return [{ q, u, multi, upsert, arrayFilters, hint, collation, sort: sortFrom(sort) }, rest];
}

export function deleteStatement(filter: unknown, limit: 0 | 1, options: Document | undefined): Split {
  const q = filterFrom(filter);
  if (!options) return [{ q, limit }, undefined];
  const { hint, collation, ...rest } = options;
  return [{ q, limit, hint, collation }, rest];
}
