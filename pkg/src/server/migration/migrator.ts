// Runs an app's migrations on the server: each once and in order, however many handlers start or crash.
//
// 1. Store a claim. From then on, a push that begins is refused.
// 2. Write to every client's record. A push holds its record for the whole of its transaction, so one that began
//    before the claim has either ended by the time this write has, or conflicts with it and begins again.
// 3. Run each migration as one transaction, which also stores its number if the claim is still there.
// 4. Release the claim. If the handler dies first, the claim lapses, and whoever meets it next releases it.

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ClientSession, Db } from 'mongodb';
import { unlessAborted } from '../../abort.js';
import { type Migrations, nextMigration, versionOf } from '../../schema/versions.js';
import { chunksOf, filesOf } from '../../sync/protocol.js';
import { createCollection, listCollections } from '../mongo/collections.js';
import { CLIENTS, MAJORITY, Reader } from '../mongo/mongo.js';
import { requireDeployment } from '../mongo/requirements.js';
import { Transaction } from '../mongo/transaction.js';
import {
  migrating,
  readSchema,
  recordFirstVersion,
  release,
  releaseIfLapsed,
  renew,
  storeVersion,
  takeClaim,
} from '../records/schema.js';
import { followMigratedFiles } from '../records/uploads.js';
import { type Footprint, withMigrationDb } from './db.js';

const PREPARE_MS = 2000;
const RENEW_EVERY_MS = 3000;
/** How often a handler looks whether another has finished. */
const POLL_MS = 200;
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 300_000;
/** Pushes wait while a migration conflicts with other writers, so it soon gives way and tries later. */
const MAX_ATTEMPTS = 5;
const DEFAULT_LIFETIME_SECONDS = 60;
/** `setTimeout` takes no more. */
const MAX_LIFETIME_SECONDS = 2_000_000;

class MissingCollections extends Error {
  constructor(readonly names: string[]) {
    super('the migration needs collections that are not there');
  }
}

/** In seconds. Reading the setting takes a privilege, and without that it is taken to be MongoDB's default. */
async function transactionLifetime(db: Db): Promise<number> {
  const command = { getParameter: 1, transactionLifetimeLimitSeconds: 1 };
  const reply = await new Reader(db.client.db('admin')).command(command).catch(() => undefined);
  return Math.min(Number(reply?.transactionLifetimeLimitSeconds ?? DEFAULT_LIFETIME_SECONDS), MAX_LIFETIME_SECONDS);
}

export class Migrator {
  private readonly version: number;
  private readonly reader: Reader;
  private readonly stopper = new AbortController();
  private running: Promise<void> | undefined;
  /** Set from a failure until the next try. */
  private retryTimer: NodeJS.Timeout | undefined;
  private retryMS = FIRST_RETRY_MS;

  constructor(
    private readonly db: Db,
    private readonly migrations: Migrations,
    private readonly onError: (error: unknown) => void,
  ) {
    this.version = versionOf(migrations);
    this.reader = new Reader(db);
    this.startInBackground();
  }

  /** Starts the migrations and waits a moment, before a database is first served. Most end before a device notices. */
  async prepare(): Promise<void> {
    await this.start();
    await this.wait(AbortSignal.timeout(PREPARE_MS)).catch(() => {});
  }

  /** Resolves once the database records a version, and the migrations that it lacks have been started. */
  private async start(): Promise<void> {
    await requireDeployment(this.db);
    await recordFirstVersion(this.db);
    const { version = 0 } = await readSchema(this.reader);
    if (version >= this.version || this.running || this.retryTimer) return;
    this.running = this.migrate()
      .catch((error) => this.retryLater(error))
      .finally(() => {
        this.running = undefined;
      });
  }

  /** Waits for the migrations that are running. If `due` aborts first, it throws the answer that says so. */
  async wait(due: AbortSignal): Promise<void> {
    if (!this.running) return;
    await unlessAborted(this.running, due).catch(() => {
      throw migrating();
    });
  }

  /** Aborts a migration that is running, and releases its claim. */
  async close(): Promise<void> {
    this.stopper.abort(new Error('the sync handler is closed'));
    clearTimeout(this.retryTimer);
    await this.running;
  }

  private startInBackground(): void {
    this.retryTimer = undefined;
    this.start().catch((error) => this.retryLater(error));
  }

  private retryLater(error: unknown): void {
    if (this.stopper.signal.aborted) return;
    clearTimeout(this.retryTimer);
    this.retryTimer = setTimeout(() => this.startInBackground(), this.retryMS).unref();
    this.retryMS = Math.min(2 * this.retryMS, LAST_RETRY_MS);
    this.onError(error);
  }

  private async migrate(): Promise<void> {
    const { signal } = this.stopper;
    while (!signal.aborted) {
      const { version, claim } = await readSchema(this.reader);
      if (version === undefined) {
        await recordFirstVersion(this.db);
      } else if (version >= this.version) {
        return;
      } else if (claim) {
        await releaseIfLapsed(this.db, claim);
        await sleep(POLL_MS);
      } else {
        await this.migrateUnderClaim(version);
      }
    }
  }

  /** Does nothing if another handler is first with its claim. */
  private async migrateUnderClaim(from: number): Promise<void> {
    const claim = randomUUID();
    // A renewal that fails can only make the claim lapse, which the transaction notices.
    const renewing = setInterval(() => renew(this.db, claim).catch(() => {}), RENEW_EVERY_MS);
    try {
      if (!(await takeClaim(this.db, claim, from))) return;
      await this.reader.write({ update: CLIENTS, updates: [{ q: {}, u: { $set: { fence: claim } }, multi: true }] });
      for (let version = from; version < this.version;) {
        version = nextMigration(this.migrations, version);
        await this.apply(version, claim).catch((cause) => {
          const reason = cause?.message ?? cause;
          throw new Error(`migration ${version} of '${this.db.databaseName}' failed: ${reason}`, { cause });
        });
      }
    } finally {
      clearInterval(renewing);
      // A claim that cannot be released lapses.
      await release(this.db, claim).catch(() => {});
    }
  }

  /**
   * A collection that the transaction creates would lack pre-images, and the role `readWrite` cannot add them later.
   * So such a try is rolled back, and the migration runs again once the collections are there.
   */
  private async apply(number: number, claim: string): Promise<void> {
    for (;;) {
      try {
        return await this.commit(number, claim);
      } catch (error) {
        if (!(error instanceof MissingCollections)) throw error;
        for (const name of error.names) await createCollection(this.reader, name, !filesOf(name));
      }
    }
  }

  /** MongoDB ends the transaction after its time limit, but a migration that hangs would never notice. */
  private async runInTime(number: number, session: ClientSession, seconds: number): Promise<Footprint> {
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(new Error(`it did not end within ${seconds} s`)), 1000 * seconds);
    try {
      const signal = AbortSignal.any([this.stopper.signal, deadline.signal]);
      return await withMigrationDb(this.db, session, this.migrations[number], signal);
    } finally {
      clearTimeout(timer);
    }
  }

  private async commit(number: number, claim: string): Promise<void> {
    const { signal } = this.stopper;
    const seconds = await transactionLifetime(this.db);
    const lapsed = () => new Error('its claim lapsed, so it was rolled back');
    let attempts = 0;
    await this.db.client.withSession((session) => {
      const transaction = new Transaction(this.db, session);
      const attempt = async () => {
        signal.throwIfAborted();
        if ((await readSchema(transaction)).claim !== claim) throw lapsed();
        const { written, inserted } = await this.runInTime(number, session, seconds);
        const existing = await listCollections(this.reader, [...inserted]);
        const missing = [...inserted].filter((name) => !existing.has(name));
        if (missing.length > 0) throw new MissingCollections(missing);
        for (const chunks of [...written].map(chunksOf)) {
          if (chunks && !written.has(chunks)) await followMigratedFiles(transaction, chunks);
        }
        // Last, because whoever releases a lapsed claim would wait for this write until the transaction has ended.
        if (!(await storeVersion(transaction, claim, number))) throw lapsed();
      };
      // The driver tries a transient error again, but not one that is wrapped.
      const giveUpAtLast = (cause: Error) => {
        throw ++attempts < MAX_ATTEMPTS || cause instanceof MissingCollections
          ? cause
          : new Error(cause.message, { cause });
      };
      return session.withTransaction(() => attempt().catch(giveUpAtLast), {
        readConcern: { level: 'snapshot' },
        writeConcern: MAJORITY,
        readPreference: 'primary',
      });
    });
  }
}
