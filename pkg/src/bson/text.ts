// UTF-8 to strings. A call to TextDecoder costs as much as some hundred characters of a loop, and most text is shorter.

const MAX_SHORT = 64;
/** Strings of up to three words, such as states and tags, tend to repeat. Sharing them spares the collector. */
const MAX_SHARED = 12;
const SHARED_BITS = 12;

const utf8 = /* @__PURE__ */ new TextDecoder('utf-8', { ignoreBOM: true });
/** One array of each length, to hand to fromCharCode. */
const codesOfLength: number[][] = /* @__PURE__ */ Array.from({ length: MAX_SHORT + 1 }, (_, length) =>
  Array.from({ length }, () => 0),
);
const shared: string[] = /* @__PURE__ */ Array.from({ length: 1 << SHARED_BITS }, () => '');
/** For each shared string: its first, middle and last four bytes, which cover it, and its length. */
const spellings = /* @__PURE__ */ new Int32Array(4 << SHARED_BITS);

const wordAt = (bytes: Uint8Array, at: number): number =>
  bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);

export function readText(bytes: Uint8Array, start: number, length: number): string {
  if (length < 4 || length > MAX_SHARED) return newText(bytes, start, length);
  const first = wordAt(bytes, start);
  const middle = wordAt(bytes, start + ((length - 4) >> 1));
  const last = wordAt(bytes, start + length - 4);
  const hash = Math.imul(first ^ Math.imul(middle ^ Math.imul(last, 0x2c1b3c6d), 0x85ebca6b), 0x9e3779b1);
  const slot = hash >>> (32 - SHARED_BITS);
  const at = slot << 2;
  if (
    spellings[at] !== first ||
    spellings[at + 1] !== middle ||
    spellings[at + 2] !== last ||
    spellings[at + 3] !== length
  ) {
    shared[slot] = newText(bytes, start, length);
    spellings[at] = first;
    spellings[at + 1] = middle;
    spellings[at + 2] = last;
    spellings[at + 3] = length;
  }
  return shared[slot];
}

function newText(bytes: Uint8Array, start: number, length: number): string {
  if (length <= MAX_SHORT) {
    const codes = codesOfLength[length];
    let all = 0;
    for (let i = 0; i < length; i++) {
      codes[i] = bytes[start + i];
      all |= codes[i];
    }
    if (all < 128) return String.fromCharCode.apply(null, codes);
  }
  return utf8.decode(bytes.subarray(start, start + length));
}
