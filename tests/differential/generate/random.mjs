// One seeded stream of choices (mulberry32), shared by all the generators.
let state = 0;

export function seed(number) {
  state = Math.imul(number, 0x85ebca6b) ^ (number >>> 13);
}

/** From 0 up to, but not including, 1. */
export function fraction() {
  state = (state + 0x6d2b79f5) | 0;
  let bits = Math.imul(state ^ (state >>> 15), state | 1);
  bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
  return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
}

export const between = (least, most) => least + Math.floor(fraction() * (most - least + 1));
export const chance = (probability) => fraction() < probability;
export const pick = (choices) => choices[between(0, choices.length - 1)];
export const oneOf = (...makers) => pick(makers)();
export const some = (least, most, make) => Array.from({ length: between(least, most) }, (_, i) => make(i));
/** To spread into an object. */
export const maybe = (probability, make) => (chance(probability) ? make() : {});
export const merged = (least, most, make) => Object.assign({}, ...some(least, most, make));
export const words = (text) => text.trim().split(/\s+/);
