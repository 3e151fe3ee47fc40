// Waits for a condition, in Node or in a page.
const PATIENCE_MILLIS = 60_000;

/** Resolves to what `check` gives, once that is truthy. */
export async function until(check, pauseMillis = 5) {
  for (const start = Date.now(); Date.now() - start < PATIENCE_MILLIS;) {
    const result = await check();
    if (result) return result;
    await new Promise((resolve) => setTimeout(resolve, pauseMillis));
  }
  throw new Error(`never true: ${check}`);
}
