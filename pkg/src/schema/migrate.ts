// Runs migrations, each as a transaction under a claim. `src/command/migration.rs` has the rules.

import { Caller, type Settings } from '../caller.js';
import { Connection } from '../connection.js';
import { Db } from '../db.js';
import type { Transport } from '../engine/transport.js';
import { newId } from '../engine/transport.js';
import { MongoInvalidArgumentError, MongoRuntimeError } from '../errors.js';
import { storageError } from '../faults.js';
import { isWorthRetrying, RELAXED, RENEW_EVERY_MS } from '../retry.js';
import type { ClientSession } from '../session.js';
import { type DeclaredCollection, fixedOptions, withDeclaredIndexes } from './declared.js';
import { type Migrations, nextMigration, versionOf } from './versions.js';

/** How long a frozen tab holds up the others. It doubles each time that a tab which was only slow loses its claim. */
const FIRST_TERM_MS = 2000;
const LOOK_EVERY_MS = 100;
const MAX_ATTEMPTS = 8;
const STALLED_SECONDS = 30;

/** What a hint, `$text`, `$near` and `$merge` fail with when their index is absent. */
const MAY_LACK_INDEX = [2, 27, 291, 51183];

/** A connection of the binding layer's own, over a handle's transport. */
export const sideConnection = (name: string, execute: Transport['execute']): Connection =>
  new Connection(name, {
    execute,
    changeSecret: () => Promise.reject(new MongoInvalidArgumentError('a migration cannot change the passphrase')),
    onFault() {},
    async close() {},
  });

export class Migrator {
  readonly version: number;
  /** Set by the handle when it has to hold a call back. */
  hasHeldCall = false;
  private hasWarned = false;
  private readonly caller: Caller;

  constructor(
    private readonly name: string,
    private readonly engine: Transport,
    private readonly migrations: Migrations,
    private readonly settings: Settings,
    private readonly declared: Record<string, DeclaredCollection> = {},
  ) {
    this.version = versionOf(migrations);
    this.caller = new Caller(sideConnection(name, engine.execute));
  }

  /** Brings the database to this code's version, and calls `announce` after each step. */
  async run(announce: () => void): Promise<void> {
    for (let attempt = 0; ;) {
      const { version } = await this.caller.run({ schemaVersion: 1, codeVersion: this.version });
      if (version === this.version) return;
      if (version > this.version) {
        const errmsg = `'${this.name}' is at version ${version}, and this code knows only ${this.version}; load the newer code`;
        throw storageError('SchemaVersion', errmsg);
      }
      const number = nextMigration(this.migrations, version);
      const [token, millis] = [newId() + 1, FIRST_TERM_MS * 2 ** attempt];
      if (!(await this.claim(token, millis, version))) {
        await new Promise((resolve) => setTimeout(resolve, LOOK_EVERY_MS));
        continue;
      }
      const renewing = setInterval(() => this.claim(token, millis).catch(() => {}), RENEW_EVERY_MS);
      try {
        await this.apply(number, token, this.migrations[number]).catch((error) => {
          if (!MAY_LACK_INDEX.includes(error?.code) || Object.keys(this.declared).length === 0) throw error;
          // An upgraded database has the indexes that earlier releases declared, but a new install has none yet.
          return this.apply(number, token, (tx) =>
            withDeclaredIndexes(tx, this.declared, () => this.migrations[number](tx)),
          );
        });
        attempt = 0;
        announce();
      } catch (cause) {
        // Without the claim, it may have failed only because another tab had done its work already.
        const wasOurs = await this.claim(token, 0).catch(() => true);
        const isFinal = wasOurs && !isWorthRetrying(cause);
        if (isFinal || ++attempt === MAX_ATTEMPTS) {
          const reason = (cause as Error)?.message ?? cause;
          throw new MongoRuntimeError(`migration ${number} of '${this.name}' failed: ${reason}`, { cause });
        }
      } finally {
        clearInterval(renewing);
      }
    }
  }

  private async claim(token: number, millis: number, from?: number): Promise<boolean> {
    return (await this.caller.run({ claimMigration: token, from, millis, writeConcern: RELAXED })).claimed;
  }

  /** `src/command/sync/migration/mod.rs` says what the steps around the migration do for synced collections. */
  private async apply(number: number, token: number, migration: Migrations[number]): Promise<void> {
    if ((await this.caller.run({ syncState: 1 })).pending > 0) {
      const rehearse = async (tx: Db, session: ClientSession) => {
        await tx.command({ beginRehearsal: 1 });
        await migration(tx);
        await tx.command({ endRehearsal: 1 });
        await session.abortTransaction();
      };
      // Without a rehearsal, unsent writes are only left unconverted. A fault that matters comes again in the real run.
      await this.transact(number, token, rehearse).catch(() => {});
    }
    const { leftAlone } = await this.transact(number, token, async (tx) => {
      await migration(tx);
      return tx.command({ reconcileMigration: 1 });
    });
    if (leftAlone > 0 && !this.hasWarned) {
      this.hasWarned = true;
      console.warn(
        `satcheldb: migration ${number} of '${this.name}' left synced documents as they were, because the server ` +
          'owns their shape and records no version. Pass the same migrations to createSyncHandler, but read ' +
          '"Migrations" in docs/sync-writes.md first: it would also migrate documents that have the new shape already.',
      );
    }
  }

  private async transact<T>(
    number: number,
    token: number,
    work: (tx: Db, session: ClientSession) => Promise<T>,
  ): Promise<T> {
    const stamp = { codeVersion: number, migrationClaim: token };
    let [running, quietSeconds] = [0, 0];
    const connection = sideConnection(this.name, (command, attachments) => {
      quietSeconds = 0;
      const reply = this.engine.execute(command, attachments);
      if (reply instanceof Uint8Array) return reply;
      running++;
      return reply.finally(() => running--);
    });
    let timer: ReturnType<typeof setInterval> | undefined;
    // The handle's calls wait for the migration, so one that awaits such a call would wait for ever.
    const stalled = new Promise<never>((_, reject) => {
      this.hasHeldCall = false;
      timer = setInterval(() => {
        if (running > 0 || !this.hasHeldCall || ++quietSeconds < STALLED_SECONDS) return;
        reject(
          new Error(`it did nothing for ${STALLED_SECONDS} seconds; does it use the database's handle, not its own?`),
        );
      }, 1000);
    });
    const caller = new Caller(connection, { ...this.settings, writeConcern: undefined });
    try {
      return await new Db(caller).withSession((session) =>
        session.attempt(() => Promise.race([work(new Db(caller.with({ session })), session), stalled]), undefined, {
          ...stamp,
          implicitOptions: fixedOptions(this.declared),
        }),
      );
    } finally {
      clearInterval(timer);
      await connection.close();
    }
  }
}
