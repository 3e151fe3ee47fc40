// A growing buffer with BSON's primitives. It knows nothing about JavaScript objects.

import { OLD_BINARY, type Tag } from './tags.js';

/** The most that one command, or one item of a batch, may take. Stored documents have the engine's lower limit. */
export const MAX_MESSAGE_BYTES = 48_000_000;

const INITIAL_BYTES = 16 * 1024;
/** Every field leaves this much room after its name, so that fixed-size values need no check of their own. */
const SLACK = 32;
/** From this length on, calling the host's encoder is quicker than a loop. */
const LONG_TEXT = 64;

const utf8 = /* @__PURE__ */ new TextEncoder();

/** Why a value cannot be encoded. It collects the path to the value as it unwinds. */
export class Refusal {
  readonly path: (string | number)[] = [];
  readonly holders: object[] = [];

  constructor(
    readonly reason: string,
    /** MongoDB's code for the same fault; BadValue unless given. */
    readonly code = 2,
  ) {}
}

export class Writer {
  bytes = new Uint8Array(INITIAL_BYTES);
  view = new DataView(this.bytes.buffer);
  at = 0;
  /** Where the command or batch item that is being written began. */
  itemStart = 0;

  private reserve(size: number): void {
    if (this.at + size + SLACK > this.bytes.length) this.grow(size + SLACK);
  }

  private grow(size: number): void {
    this.checkSize(0);
    const larger = new Uint8Array(Math.max(this.bytes.length * 2, this.at + size));
    larger.set(this.bytes.subarray(0, this.at));
    this.bytes = larger;
    this.view = new DataView(larger.buffer);
  }

  private checkSize(more: number): void {
    if (this.at - this.itemStart + more > MAX_MESSAGE_BYTES) {
      throw new Refusal('takes the document far over the limit of 16 MiB; keep large data in GridFS', 10334);
    }
  }

  /** Starts a field, and returns the place of its tag, to be set once the value's type is known. */
  name(name: string): number {
    const tagAt = this.at++;
    this.cstring(name);
    return tagAt;
  }

  /** As `name`, for an array's element. */
  index(index: number): number {
    this.reserve(12);
    const { bytes, at } = this;
    let digits = 1;
    for (let rest = index; rest > 9; rest = (rest / 10) | 0) digits++;
    for (let i = digits, rest = index; i > 0; i--, rest = (rest / 10) | 0) bytes[at + i] = 48 + (rest % 10);
    bytes[at + digits + 1] = 0;
    this.at = at + digits + 2;
    return at;
  }

  tag(tagAt: number, tag: Tag): void {
    this.bytes[tagAt] = tag;
  }

  /** Leaves room for a length, and returns its place for `close`. */
  open(): number {
    this.reserve(4);
    this.at += 4;
    return this.at - 4;
  }

  close(start: number): void {
    this.reserve(1);
    this.bytes[this.at++] = 0;
    this.view.setInt32(start, this.at - start, true);
  }

  byte(value: number): void {
    this.bytes[this.at++] = value;
  }

  int32(value: number): void {
    this.view.setInt32(this.at, value, true);
    this.at += 4;
  }

  double(value: number): void {
    this.view.setFloat64(this.at, value, true);
    this.at += 8;
  }

  raw(data: Uint8Array): void {
    this.checkSize(data.length);
    this.reserve(data.length);
    this.bytes.set(data, this.at);
    this.at += data.length;
  }

  binary(data: Uint8Array, subtype: number): void {
    this.int32(data.length + (subtype === OLD_BINARY ? 4 : 0));
    this.byte(subtype);
    if (subtype === OLD_BINARY) this.int32(data.length);
    this.raw(data);
  }

  cstring(text: string): void {
    if (this.shortAscii(text)) return;
    if (text.includes('\0')) throw new Refusal('has a null character in its name or pattern, which BSON cannot hold');
    this.anyText(text);
  }

  string(text: string): void {
    const start = this.at;
    this.at = start + 4;
    if (!this.shortAscii(text)) this.anyText(text);
    this.view.setInt32(start, this.at - start - 4, true);
  }

  /** Writes terminated text if it is short, ASCII and free of null characters. */
  private shortAscii(text: string): boolean {
    const length = text.length;
    if (length >= LONG_TEXT) return false;
    this.reserve(LONG_TEXT);
    const { bytes, at } = this;
    for (let i = 0; i < length; i++) {
      const code = text.charCodeAt(i);
      if (code === 0 || code > 127) return false;
      bytes[at + i] = code;
    }
    bytes[at + length] = 0;
    this.at = at + length + 1;
    return true;
  }

  private anyText(text: string): void {
    this.checkSize(text.length);
    this.reserve(text.length * 3 + 1);
    this.at += utf8.encodeInto(text, this.bytes.subarray(this.at)).written;
    this.bytes[this.at++] = 0;
  }
}
