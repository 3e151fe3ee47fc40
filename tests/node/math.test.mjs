// Math functions on doubles, to the last bit. The expected values are those of mongod 8.3 on Linux.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Double } from 'satcheldb';
import { freshDb } from './support.mjs';

/** Arguments for which a math library that is one unit off, or exact where glibc is not, gives another answer. */
const LAST_BITS = [
  ['$exp', 1, Math.E],
  ['$exp', 0.27, 1.3099644507332473],
  ['$ln', 3, 1.0986122886681098],
  ['$ln', 2.3, 0.8329091229351039],
  ['$log10', 0.6, -0.22184874961635637],
  ['$log10', 1.1, 0.04139268515822507],
  ['$sin', 0.48, 0.4617791755414829],
  ['$sin', 0.51, 0.4881772468829075],
  ['$cos', 2.3, -0.6662760212798241],
  ['$cos', 0.24, 0.9713379748520297],
  ['$tan', 7, 0.8714479827243188],
  ['$tan', 0.36, 0.37640285164202697],
  ['$asin', 0.32, 0.3257294872946302],
  ['$asin', 0.58, 0.618728690672251],
  ['$acos', 0.05, 1.5207754699891265],
  ['$acos', 0.08, 1.4907107467612375],
  ['$atan', 0.23, 0.22606838799388393],
  ['$atan', 0.36, 0.34555558058171215],
  ['$sinh', 710, 1.1169973830808557e308],
  ['$cosh', 1, 1.5430806348152437],
  ['$cosh', 0.4, 1.081072371838455],
  ['$tanh', 0.3, 0.2913126124515909],
  ['$tanh', 0.7, 0.6043677771171636],
  ['$asinh', 5.4, 2.3880113222846497],
  ['$asinh', 2.02, 1.4525441362473799],
  ['$acosh', 3, 1.762747174039086],
  ['$acosh', 2.3, 1.4750447812414251],
  ['$atanh', 0.03, 0.030009004863126472],
  ['$atanh', 0.04, 0.04002135383676821],
  ['$sigmoid', 0.34, 0.5841905229354074],
  ['$sigmoid', 0.44, 0.6082590307465143],
  ['$pow', [2, 2.5], 5.656854249492381],
  ['$pow', [0.7, 2.5], 0.409963413001697],
  ['$atan2', [2, 2.5], 0.6747409422235526],
  ['$atan2', [0.9, 2.5], 0.34555558058171215],
  ['$log', [3, 2.5], 1.19897784671579],
  ['$log', [2.3, 2.5], 0.9090009251010268],
];

const EXTREMES = [
  ['$log10', 1000, 3],
  ['$log10', 1e-5, -5],
  ['$log10', 5e-324, -323.3062153431158],
  ['$log10', Infinity, Infinity],
  ['$exp', -Infinity, 0],
  ['$sinh', -710, -1.1169973830808557e308],
  ['$sinh', -0, -0],
  ['$cosh', 711, Infinity],
  ['$cosh', NaN, NaN],
  ['$tanh', -1000, -1],
  ['$tanh', -0, -0],
  ['$tanh', 1e-300, 1e-300],
  ['$asinh', -1e308, -709.889355822726],
  ['$acosh', 1, 0],
  ['$atanh', -1, -Infinity],
  ['$sin', 1e22, -0.8522008497671888],
  ['$pow', [-8, 0.5], NaN],
  ['$pow', [1, NaN], 1],
  ['$atan2', [-0, -1], -Math.PI],
];

test('math functions give the very double that mongod does', async (t) => {
  const db = freshDb(t);
  for (const [name, given, expected] of [...LAST_BITS, ...EXTREMES]) {
    const operands = Array.isArray(given) ? given.map((number) => new Double(number)) : new Double(given);
    const { value } = await db.aggregate([{ $documents: [{ value: { [name]: operands } }] }]).next();
    assert.equal(value, expected, `${name} of ${given}`);
  }
});
