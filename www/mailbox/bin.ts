// What the page and the server agree on about the bin.

/** Short, so that a visitor can watch the bin empty itself. */
export const BIN_MINUTES = 10;
export const BIN_MS = BIN_MINUTES * 60_000;
