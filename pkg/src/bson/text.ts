// UTF-8 to strings. A call to TextDecoder costs as much as some fifty characters of a loop, and most text is shorter.

const MAX_SHORT = 48;
/** Strings up to this length, such as states and tags, tend to repeat. Sharing them spares the collector. */
const MAX_SHARED = 12;
const SHARED_SLOTS = 1024;

const utf8 = /* @__PURE__ */ new TextDecoder('utf-8', { ignoreBOM: true });
/** One array of each length, to hand to fromCharCode. */
const codesOfLength: number[][] = /* @__PURE__ */ Array.from({ length: MAX_SHORT + 1 }, (_, length) =>
  Array.from({ length }, () => 0),
);
const shared: string[] = /* @__PURE__ */ Array.from({ length: SHARED_SLOTS }, () => '');

export function readText(bytes: Uint8Array, start: number, length: number): string {
  if (length <= MAX_SHORT) {
    const codes = codesOfLength[length];
    let all = 0;
    let hash = 0;
    for (let i = 0; i < length; i++) {
      const code = bytes[start + i];
      codes[i] = code;
      all |= code;
      hash = (Math.imul(hash, 31) + code) | 0;
    }
    if (all < 128) {
      if (length > MAX_SHARED) return String.fromCharCode.apply(null, codes);
      const slot = hash & (SHARED_SLOTS - 1);
      if (!spells(shared[slot], codes)) shared[slot] = String.fromCharCode.apply(null, codes);
      return shared[slot];
    }
  }
  return utf8.decode(bytes.subarray(start, start + length));
}

function spells(text: string, codes: number[]): boolean {
  if (text.length !== codes.length) return false;
  for (let i = codes.length - 1; i >= 0; i--) if (text.charCodeAt(i) !== codes[i]) return false;
  return true;
}
