// A bounded cache of field names. Each name remembers which one followed it last time, so in a run of like documents
// reading a name is one comparison of bytes.

import { readText } from './text.js';

const SLOTS = 2048;
const MAX_CACHED_BYTES = 128;

export class Name {
  /** The name that came next in the same document. */
  next: Name = this;
  /** Stands before the first name of the document that this field held. */
  inside: Name | undefined = undefined;
  /** The one name that cannot be assigned, since that would set the object's prototype. */
  readonly isProto: boolean;

  constructor(
    readonly text: string,
    /** As encoded, with the terminator. */
    readonly codes: number[],
  ) {
    this.isProto = text === '__proto__';
  }

  isAt(bytes: Uint8Array, at: number): boolean {
    const { codes } = this;
    for (let i = 0; i < codes.length; i++) if (bytes[at + i] !== codes[i]) return false;
    return true;
  }
}

/** A name to stand before a document's first. */
export const beginning = (): Name => new Name('', [0]);

const cache: (Name | undefined)[] = /* @__PURE__ */ Array.from({ length: SLOTS }, () => undefined);

/** Reads a name that `previous` failed to predict. */
export function lookUp(bytes: Uint8Array, at: number, previous: Name): Name {
  let end = at;
  let hash = 0;
  for (; bytes[end] > 0; end++) hash = (Math.imul(hash, 31) + bytes[end]) | 0;
  const slot = hash & (SLOTS - 1);
  let name = cache[slot];
  if (!name?.isAt(bytes, at)) {
    const codes: number[] = [];
    for (let i = at; i <= end; i++) codes.push(bytes[i]);
    const fresh = new Name(readText(bytes, at, end - at), codes);
    if (codes.length > MAX_CACHED_BYTES) return fresh;
    // An evicted name lets go of the others, or chains of them would outgrow the cache.
    if (name) {
      name.next = name;
      name.inside = undefined;
    }
    name = cache[slot] = fresh;
  }
  previous.next = name;
  return name;
}
