// What the viewer shows, and how it is read from a cursor.

import type { Document } from 'satcheldb';
import type { Cursor, Origin, Shell } from 'satcheldb/shell';

export type View = 'table' | 'tree' | 'json' | 'text' | 'chart' | 'plan';

/** How an answer is first shown. */
export interface Look {
  view?: View;
  isLive?: boolean;
}

export interface Answer {
  rows: readonly unknown[];
  /** The query, if it can be asked again. */
  origin?: Origin;
  /** As mongosh prints it. */
  text?: string;
  /** Set if the answer is itself a plan. */
  plan?: Document;
  isLoading?: boolean;
  /** These are only the first rows. */
  isCutShort?: boolean;
  /** New rows keep coming, at the end. */
  isEndless?: boolean;
  /** Reads further rows, if there are any. */
  more?: () => Promise<void>;
}

/** Enough to fill the screen. They are shown if the rest takes a while. */
const FIRST_ROWS = 200;
const PATIENCE_MS = 150;
const ROWS_AT_A_TIME = 100_000;
/** More would make a list taller than Firefox lets an element be. */
const MAX_ROWS = 400_000;
const FOLLOWED_ROWS = 10_000;

/** With a `shell`, the first page is also printed by it, and the rest stays in the cursor for `it`. */
export async function readAnswer(cursor: Cursor, publish: (answer: Answer) => void, shell?: Shell): Promise<void> {
  const { origin } = cursor;
  const first = await cursor.peek(FIRST_ROWS);
  const text = await shell?.display(cursor);
  const printed = first.slice(0, shell?.pageSize ?? 0);
  const read = async (limit: number) => {
    const rows = printed.concat(await cursor.peek(limit + 1 - printed.length));
    const isCutShort = rows.length > limit;
    const more = isCutShort && limit < MAX_ROWS ? () => read(limit + ROWS_AT_A_TIME) : undefined;
    publish({ rows: isCutShort ? rows.slice(0, limit) : rows, origin, text, isCutShort, more });
  };
  const early = setTimeout(publish, PATIENCE_MS, { rows: first, origin, text, isLoading: true });
  try {
    await read(ROWS_AT_A_TIME);
  } catch (error) {
    publish({ rows: first, text, isCutShort: true });
    throw error;
  } finally {
    clearTimeout(early);
  }
}

/** Shows an endless cursor's documents as they come, until it is interrupted. */
export async function follow(cursor: Cursor, publish: (answer: Answer) => void): Promise<void> {
  let rows: unknown[] = [];
  publish({ rows, isEndless: true });
  while (await cursor.hasNext()) {
    rows = rows.concat(await cursor.take(cursor.objsLeftInBatch())).slice(-FOLLOWED_ROWS);
    publish({ rows, isEndless: true });
  }
}
