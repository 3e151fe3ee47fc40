// Sessions and their transactions, as in the driver. The engine does the work; this keeps the driver's states.

import { type Document, UUID } from 'bson';
import { refuseOptions } from './arguments.js';
import { Caller } from './caller.js';
import { MongoExpiredSessionError, MongoInvalidArgumentError, MongoTransactionError } from './errors.js';
import { retryOnConflict } from './retry.js';
import type { CollectionOptions } from './types/options.js';

export interface TransactionOptions extends Pick<CollectionOptions, 'writeConcern' | 'readConcern' | 'readPreference'> {
  /** How long the commit may take. */
  maxCommitTimeMS?: number;
}

export interface ClientSessionOptions {
  defaultTransactionOptions?: TransactionOptions;
  /** Always true here: a read sees every write that has resolved. */
  causalConsistency?: boolean;
}

type State = 'none' | 'starting' | 'in_progress' | 'committed' | 'aborted';

/** Ends the transaction of a session that was forgotten, sooner than the engine's timeout would. */
const forgotten = /* @__PURE__ */ new FinalizationRegistry<() => void>((abort) => abort());

/** Sends `abortTransaction`. It refers to no session, so that a forgotten one can be collected. */
function aborter({ connection }: Caller, fields: Document): () => void {
  const abort = () => {
    connection.cleanups.delete(abort);
    new Caller(connection).tell({ abortTransaction: 1, ...fields });
  };
  connection.cleanups.add(abort);
  return abort;
}

export class ClientSession {
  readonly id = { id: new UUID() };
  hasEnded = false;
  readonly transaction = { state: 'none' as State, number: 0, options: {} as TransactionOptions };
  private commit: Promise<unknown> | undefined = undefined;
  private abort: (() => void) | undefined = undefined;
  /** What else the commands of the present transaction carry. */
  private extra: Document | undefined = undefined;
  private readonly defaults: TransactionOptions | undefined;

  constructor(
    private readonly caller: Caller,
    options: ClientSessionOptions | undefined,
  ) {
    const { defaultTransactionOptions, causalConsistency, ...rest } = options ?? {};
    refuseOptions(rest, 'a session');
    this.defaults = defaultTransactionOptions;
    Object.seal(this);
  }

  inTransaction(): boolean {
    return this.transaction.state === 'starting' || this.transaction.state === 'in_progress';
  }

  /** Whether its transaction is a migration, in which an absent collection counts as an empty one. */
  get isMigrating(): boolean {
    return this.extra?.migrationClaim !== undefined;
  }

  private get fields(): Document {
    return { lsid: this.id, txnNumber: BigInt(this.transaction.number), autocommit: false, ...this.extra };
  }

  /** What a command that is about to be sent to `database` with this session must carry. */
  stamp(database: string): Document | undefined {
    if (this.hasEnded) throw new MongoExpiredSessionError('this session or transaction has ended');
    if (database !== this.caller.connection.name) {
      throw new MongoInvalidArgumentError(
        `a session of '${this.caller.connection.name}' cannot be used on '${database}'`,
      );
    }
    const { transaction, fields } = this;
    if (transaction.state === 'in_progress') return fields;
    if (transaction.state !== 'starting') {
      transaction.state = 'none';
      return undefined;
    }
    transaction.state = 'in_progress';
    this.abort = aborter(this.caller, fields);
    forgotten.register(this, this.abort, this);
    return { ...fields, startTransaction: true };
  }

  startTransaction(options?: TransactionOptions): void {
    if (this.hasEnded) throw new MongoExpiredSessionError('this session has ended');
    if (this.inTransaction()) throw new MongoTransactionError('Transaction already in progress');
    const { maxCommitTimeMS, ...settings } = { ...this.defaults, ...options };
    if (!this.caller.withOnlySettings(settings, 'a transaction').acknowledged) {
      throw new MongoTransactionError('Transactions do not support unacknowledged write concerns');
    }
    const number = this.transaction.number + 1;
    Object.assign(this.transaction, { state: 'starting', number, options: { ...settings, maxCommitTimeMS } });
    this.commit = this.extra = undefined;
  }

  /** `startTransaction` for a caller that is sure to end it, so the engine never takes it for forgotten. */
  startScoped(options: TransactionOptions | undefined, fields?: Document): void {
    this.startTransaction(options);
    this.extra = { scopedTransaction: true, ...fields };
  }

  /** Leaves the transaction, and gives what would abort it in the engine if it has reached it. */
  private leave(state: State): (() => void) | undefined {
    const { abort } = this;
    this.transaction.state = state;
    this.abort = undefined;
    forgotten.unregister(this);
    return abort;
  }

  /** Calling it again gives the same outcome. */
  async commitTransaction(): Promise<void> {
    const { state, options } = this.transaction;
    if (state === 'none') throw new MongoTransactionError('No transaction started');
    if (state === 'aborted')
      throw new MongoTransactionError('Cannot call commitTransaction after calling abortTransaction');
    const abort = this.leave('committed');
    if (abort) {
      this.caller.connection.cleanups.delete(abort);
      const caller = this.caller.with({ writeConcern: options.writeConcern, maxTimeMS: options.maxCommitTimeMS });
      this.commit = (async () => caller.write({ commitTransaction: 1, ...this.fields }))();
    }
    await this.commit;
  }

  async abortTransaction(): Promise<void> {
    const { state } = this.transaction;
    if (state === 'none') throw new MongoTransactionError('No transaction started');
    if (state === 'aborted') throw new MongoTransactionError('Cannot call abortTransaction twice');
    if (state === 'committed')
      throw new MongoTransactionError('Cannot call abortTransaction after calling commitTransaction');
    this.leave('aborted')?.();
  }

  /** Commits what `work` did, or aborts if it throws. After a write conflict `work` runs again. */
  withTransaction<T>(work: (session: ClientSession) => T | Promise<T>, options?: TransactionOptions): Promise<T> {
    return retryOnConflict(this.caller.connection, (fields) => this.attempt(work, options, fields));
  }

  /** One try of `withTransaction`. `fields` go into each of its commands. */
  async attempt<T>(
    work: (session: ClientSession) => T | Promise<T>,
    options?: TransactionOptions,
    fields?: Document,
  ): Promise<T> {
    this.startScoped(options, fields);
    try {
      const result = await work(this);
      if (this.inTransaction()) await this.commitTransaction();
      return result;
    } finally {
      if (this.inTransaction()) await this.abortTransaction();
    }
  }

  /** Aborts a transaction that is still open. */
  async endSession(): Promise<void> {
    this.hasEnded = true;
    if (this.inTransaction()) await this.abortTransaction();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.endSession();
  }
}
