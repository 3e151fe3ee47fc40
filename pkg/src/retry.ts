// Runs a transaction again after a conflict, until it gets through.
//
// The first retries are as optimistic as the first run. Then the transaction reserves the collections that it writes,
// which makes other writes to them wait. `src/command/reservation.rs` has the rules.

import type { Document } from 'bson';
import { Caller } from './caller.js';
import type { Connection } from './connection.js';
import { newId } from './engine/transport.js';

/** WriteConflict and SnapshotUnavailable. Any other error would only happen again. */
export const isWorthRetrying = (error: unknown): boolean => [112, 246].includes((error as Document | undefined)?.code);

/** How often a stored lease is renewed: a reservation, or the claim of a migration. */
export const RENEW_EVERY_MS = 400;

/** A lease is worth nothing after a power cut. */
export const RELAXED = { j: false };

const MAX_ATTEMPTS = 50;
const MAX_BACKOFF_MS = 50;

/**
 * The attempts that run under a reservation, each with the milliseconds that it gets beyond twice the callback's usual
 * time. There is a limit because the callback may be waiting for a write that it made outside the transaction.
 */
const RESERVED_ATTEMPTS: Record<number, number> = { 3: 250, 4: 500, 5: 1000, 20: 250, 35: 250 };

/** How long one retry keeps the next waiting. It ends the wait of a transaction that was started inside another. */
const MAX_TURN_MS = 1000;

/** For each database, the end of the line of transactions that wait to run again. */
const retrying = /* @__PURE__ */ new Map<string, Promise<void>>();

/** Joins the line of retries, so that transactions of one tab do not keep defeating each other. Gives the way out. */
async function takeTurn(database: string): Promise<() => void> {
  const before = retrying.get(database);
  let leave!: () => void;
  const turn = new Promise<void>((resolve) => {
    leave = resolve;
  });
  retrying.set(database, turn);
  await before;
  const timer = setTimeout(leave, MAX_TURN_MS);
  return () => {
    clearTimeout(timer);
    if (retrying.get(database) === turn) retrying.delete(database);
    leave();
  };
}

/** One run of a transaction. `fields` go into each of its commands. */
type Attempt<T> = (fields?: Document) => Promise<T>;

/** Runs `attempt` with `collections` reserved for at most `limitMS`. */
async function reserved<T>(connection: Connection, collections: string[], limitMS: number, attempt: Attempt<T>) {
  const caller = new Caller(connection);
  const fields = { reservation: newId() };
  const command = (names: string[]) => ({ reserveCollections: names, ...fields, writeConcern: RELAXED });
  try {
    while (!(await caller.run(command(collections))).reserved);
  } catch {
    // The disk may be too full for the reservation. Any other cause will fail the transaction too, and say more there.
    return attempt();
  }
  const renewing = setInterval(() => caller.tell(command(collections)), RENEW_EVERY_MS);
  const limit = setTimeout(release, limitMS);
  function release(): void {
    if (!connection.cleanups.delete(release)) return;
    clearInterval(renewing);
    clearTimeout(limit);
    caller.tell(command([]));
  }
  connection.cleanups.add(release);
  return attempt(fields).finally(release);
}

export async function retryOnConflict<T>(connection: Connection, attempt: Attempt<T>): Promise<T> {
  const written = new Set<string>();
  let longestMS = 0;
  let endTurn: (() => void) | undefined;
  try {
    for (let attempts = 1; ; attempts++) {
      const spareMS = written.size > 0 && RESERVED_ATTEMPTS[attempts];
      const started = performance.now();
      try {
        return await (spareMS ? reserved(connection, [...written], 2 * longestMS + spareMS, attempt) : attempt());
      } catch (error) {
        if (!isWorthRetrying(error)) throw error;
        if (attempts === MAX_ATTEMPTS) {
          (error as Error).message +=
            `. That happened ${attempts} times: does the callback read or write outside its transaction?`;
          throw error;
        }
        for (const name of (error as Document).collections ?? []) written.add(name);
      }
      // A reserved attempt may have spent its time waiting for itself.
      if (!spareMS) longestMS = Math.max(longestMS, performance.now() - started);
      endTurn ??= await takeTurn(connection.name);
      if (attempts > 4) await new Promise((resolve) => setTimeout(resolve, Math.random() * MAX_BACKOFF_MS));
    }
  } finally {
    endTurn?.();
  }
}
