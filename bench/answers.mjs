// How answers leave the page, and when two of them count as the same.

/** JSON, without the row number that LokiJS adds. A file travels as its digest. */
export async function serialize(answer) {
  if (!(answer instanceof ArrayBuffer)) return JSON.stringify(answer ?? null).replace(/,"\$loki":\d+/g, '');
  return JSON.stringify([...new Uint8Array(await crypto.subtle.digest('SHA-256', answer))].join());
}

/** Fractions may differ in their last digits, since a sum depends on the order of its terms. */
function difference(actual, expected) {
  if (actual === expected) return undefined;
  if (typeof actual === 'number' && typeof expected === 'number' && !Number.isInteger(actual - expected)) {
    if (Math.abs(actual - expected) <= 1e-11 * Math.abs(expected)) return undefined;
  }
  if (!(actual instanceof Object && expected instanceof Object)) {
    return ` is ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`;
  }
  const [found, wanted] = [Object.keys(actual), Object.keys(expected)];
  if (found.length !== wanted.length) return ` has ${found.length} entries, not ${wanted.length}`;
  for (const key of wanted) {
    const inner = difference(actual[key], expected[key]);
    if (inner) return `.${key}${inner}`;
  }
}

/** Throws unless the answers agree. Lists of documents may come in any order, unless `ordered`. */
export function checkAnswer(actual, expected, ordered = false) {
  const arranged = (answer) =>
    Array.isArray(answer) && !ordered ? answer.toSorted((a, b) => (a._id < b._id ? -1 : 1)) : answer;
  const fault = difference(arranged(actual), arranged(expected));
  if (fault) throw new Error(`wrong: answer${fault}`);
}

/** One number for a set of documents, in any order, which spares sending them all out of the page. */
export function digest(documents) {
  let sum = 0;
  for (const { $loki, ...document } of documents) {
    const text = JSON.stringify(document);
    let hash = 0;
    for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
    sum += hash;
  }
  return sum;
}
