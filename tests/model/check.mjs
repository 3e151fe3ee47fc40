// Assertions that also work in a page.

export function same(actual, expected, what) {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value));
  if (got === wanted) return;
  const brief = (text) => text?.replace(/"[^"]{200,}"/g, '…').slice(0, 600);
  throw new Error(`${what}: got ${brief(got)}, wanted ${brief(wanted)}`);
}

/** Undefined if the promise resolves, and otherwise the name of its error's code. */
export const failureOf = (promise) =>
  promise.then(
    () => undefined,
    (error) => error.codeName ?? error.message,
  );
