// Whole commands to BSON, in one buffer that is used again and again.

import { BSONError, type Document } from 'bson';
import { Encoder, within } from './encoder.js';
import { Place } from './place.js';
import { Tag } from './tags.js';
import { MAX_MESSAGE_BYTES, Refusal } from './writer.js';

const MAX_KEPT_BYTES = 4 * 1024 * 1024;
const MAX_STEPS_SHOWN = 12;

/** Absent while in use, so that a getter which calls the database gets an encoder of its own. */
let spare: Encoder | undefined;
let spareForFields: Encoder | undefined;

function borrow(ignoreUndefined: boolean): Encoder {
  const encoder = spare ?? new Encoder();
  spare = undefined;
  encoder.at = encoder.itemStart = 0;
  encoder.ignoreUndefined = ignoreUndefined;
  return encoder;
}

function giveBack(encoder: Encoder): void {
  if (encoder.bytes.length <= MAX_KEPT_BYTES) spare = encoder;
}

function explain(error: unknown): unknown {
  if (!(error instanceof Refusal)) return error;
  const { path, holders, code } = error;
  const repeat = holders.findIndex((holder, i) => holders.indexOf(holder) < i);
  const steps = repeat < 0 ? path : path.slice(0, repeat);
  const shown = steps.slice(0, MAX_STEPS_SHOWN).join('.') + (steps.length > MAX_STEPS_SHOWN ? '…' : '');
  const reason = repeat < 0 ? error.reason : 'is circular: it refers to an object that holds it';
  return Object.assign(new BSONError(`'${shown}' ${reason}`), { code });
}

/** The bytes are valid until the next call to this module. */
export function encodeCommand(command: Document, ignoreUndefined: boolean): Uint8Array {
  const encoder = borrow(ignoreUndefined);
  try {
    encoder.document(command, Place.Options, 0);
    return encoder.bytes.subarray(0, encoder.at);
  } catch (error) {
    throw explain(error);
  } finally {
    giveBack(encoder);
  }
}

/** A copy of an encoded command, with more fields at its end. */
export function withFields(command: Uint8Array, fields: Document): Uint8Array {
  // The command may lie in the spare encoder's buffer.
  const held = spare;
  spare = spareForFields;
  const more = encodeCommand(fields, true).subarray(4);
  [spare, spareForFields] = [held, spare];
  const joined = new Uint8Array(command.length - 1 + more.length);
  joined.set(command);
  joined.set(more, command.length - 1);
  new DataView(joined.buffer).setInt32(0, joined.length, true);
  return joined;
}

/** A list of documents that goes into one array field of a command. */
export interface Items {
  field: string;
  count: number;
  write(encoder: Encoder, index: number): void;
}

export interface Batch {
  command: Uint8Array;
  /** The index, among all the items, of this batch's first. */
  offset: number;
}

/** As many commands as the items need. If there is only one, its bytes are valid until the next call. */
export function encodeBatches(head: Document, items: Items, ignoreUndefined: boolean): Batch[] {
  const encoder = borrow(ignoreUndefined);
  const batches: Batch[] = [];
  try {
    for (let offset = 0; offset < items.count;) {
      const end = writeBatch(encoder, head, items, offset);
      const command = encoder.bytes.subarray(0, encoder.at);
      batches.push({ command: end - offset === items.count ? command : command.slice(), offset });
      offset = end;
    }
    return batches;
  } catch (error) {
    throw explain(error);
  } finally {
    giveBack(encoder);
  }
}

/** Returns the index of the first item that did not fit. */
function writeBatch(encoder: Encoder, head: Document, items: Items, offset: number): number {
  encoder.at = encoder.itemStart = 0;
  const command = encoder.open();
  encoder.fields(head, Place.Options, 0, undefined);
  encoder.tag(encoder.name(items.field), Tag.Array);
  const array = encoder.open();
  let index = offset;
  try {
    do {
      encoder.itemStart = encoder.at;
      encoder.tag(encoder.index(index - offset), Tag.Document);
      items.write(encoder, index);
    } while (++index < items.count && encoder.at < MAX_MESSAGE_BYTES);
  } catch (error) {
    throw within(error, items, `${items.field}.${index}`);
  }
  encoder.close(array);
  encoder.close(command);
  return index;
}

/** Equal for values that are stored as the same bytes. */
export const spelling = (value: unknown): string => encodeCommand({ value }, true).join();
