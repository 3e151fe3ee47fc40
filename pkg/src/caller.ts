// Sends commands with the options in force, which pass down from database to collection to call.
//
// Options that concern the binding are used here. All others go into the command, where the engine refuses by name
// what it does not know.

import { type Document, ObjectId } from 'bson';
import { refuseOptions } from './arguments.js';
import { DEFAULT_DECODING, type DecodeOptions, decode } from './bson/decode.js';
import { encodeCommand, withFields } from './bson/encode.js';
import type { Connection } from './connection.js';
import type { Attachment } from './engine/transport.js';
import { newId } from './engine/transport.js';
import { MongoInvalidArgumentError } from './errors.js';
import { succeeded } from './faults.js';
import type { LiveRun } from './live/run.js';
import type { ClientSession } from './session.js';
import type { PkFactory, ReadPreferenceMode, WriteConcern } from './types/options.js';

export interface Settings extends DecodeOptions {
  ignoreUndefined: boolean;
  pkFactory: PkFactory;
  writeConcern: WriteConcern | undefined;
  readConcern: { level: string } | undefined;
  readPreference: { mode: ReadPreferenceMode } | undefined;
  signal: AbortSignal | undefined;
  session: ClientSession | undefined;
  liveRun: LiveRun | undefined;
}

const DEFAULTS: Settings = {
  ...DEFAULT_DECODING,
  ignoreUndefined: false,
  pkFactory: { createPk: () => new ObjectId() },
  writeConcern: undefined,
  readConcern: undefined,
  readPreference: undefined,
  signal: undefined,
  session: undefined,
  liveRun: undefined,
};

const INTERRUPTED = 11601;

function settingFrom(name: string, value: Document): unknown {
  if (name === 'readPreference') return { mode: value.mode ?? value };
  if (name === 'readConcern') return typeof value === 'string' ? { level: value } : value;
  if (name === 'session' && typeof value.stamp !== 'function') {
    throw new MongoInvalidArgumentError('session must come from startSession()');
  }
  if (name !== 'writeConcern') return value;
  if (typeof value !== 'object') throw new MongoInvalidArgumentError('writeConcern must be an object, like { w: 1 }');
  const { journal, wtimeoutMS, ...concern } = value;
  if (journal !== undefined) concern.j = journal;
  if (wtimeoutMS !== undefined) concern.wtimeout = wtimeoutMS;
  return concern;
}

/** Sorts options into settings, which override `inherited`, and fields for a command. */
function splitOptions(options: object, inherited: Settings = DEFAULTS): [Settings, Document | undefined] {
  if (typeof options !== 'object') throw new MongoInvalidArgumentError('options must be an object');
  let settings = inherited;
  let fields: Document | undefined;
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (!Object.hasOwn(settings, name)) fields = { ...fields, [name === 'timeoutMS' ? 'maxTimeMS' : name]: value };
    else if (value !== null) settings = { ...settings, [name]: settingFrom(name, value) };
  }
  if (settings.useBigInt64 && !(settings.promoteValues && settings.promoteLongs)) {
    throw new MongoInvalidArgumentError('useBigInt64 cannot go with promoteValues or promoteLongs set to false');
  }
  return [settings, fields];
}

/** The settings of a handle, where there is no one command that could take other options. */
export function onlySettings(options: object | undefined, method: string, inherited?: Settings): Settings {
  const [settings, fields] = splitOptions(options ?? {}, inherited);
  if (fields) refuseOptions(fields, method);
  return settings;
}

export class Caller {
  constructor(
    readonly connection: Connection,
    readonly settings: Settings = DEFAULTS,
    /** The options that go into the command. */
    private readonly fields: Document | undefined = undefined,
  ) {
    Object.seal(this);
  }

  /** A caller for one call, with that call's options. */
  with(options: object | undefined): Caller {
    return options == null ? this : new Caller(this.connection, ...splitOptions(options, this.settings));
  }

  /** A caller for a handle, such as a collection, with that handle's options. */
  withOnlySettings(options: object | undefined, method: string): Caller {
    return options == null ? this : new Caller(this.connection, onlySettings(options, method, this.settings));
  }

  /** A caller for a handle that a call returns: the same settings, without what was for that call alone. */
  inherited(handle: Caller): Caller {
    return new Caller(this.connection, { ...this.settings, signal: undefined, session: handle.settings.session });
  }

  withoutFields(): Caller {
    return new Caller(this.connection, this.settings);
  }

  /** Whether the user waits for writes. In a transaction, only its own write concern counts. */
  get acknowledged(): boolean {
    return this.settings.writeConcern?.w !== 0 || (this.settings.session?.inTransaction() ?? false);
  }

  /** Adds the call's options to a command. */
  complete(command: Document): Document {
    for (const name in this.fields) {
      if (command[name] !== undefined) throw new MongoInvalidArgumentError(`'${name}' is not an option of this method`);
      command[name] = this.fields[name];
    }
    return command;
  }

  asRead(command: Document): Document {
    const { readPreference, readConcern } = this.settings;
    if (readPreference) command.$readPreference = readPreference;
    if (readConcern) command.readConcern = readConcern;
    return this.complete(command);
  }

  asWrite(command: Document): Document {
    command.writeConcern = this.settings.writeConcern;
    return this.complete(command);
  }

  /** Sends encoded bytes. A reply that the engine has at once comes back at once, with no promise. */
  send(command: Uint8Array, attachments?: Attachment[]): Document | Promise<Document> {
    const { settings } = this;
    if (settings.signal || settings.session || settings.liveRun) return this.sendInScope(command, attachments);
    const reply = this.connection.execute(command, attachments);
    if (reply instanceof Uint8Array) return succeeded(decode(reply, settings));
    return reply.then((bytes) => succeeded(decode(bytes, settings)));
  }

  /** `send` for a command that belongs to a transaction or a live query, or that can be aborted. */
  private sendInScope(command: Uint8Array, attachments: Attachment[] | undefined): Document | Promise<Document> {
    const { settings, connection } = this;
    const { signal, session, liveRun } = settings;
    signal?.throwIfAborted();
    const opId = signal && newId();
    const live = liveRun?.isStopped ? undefined : liveRun?.id;
    const reply = connection.execute(
      withFields(command, { ...session?.stamp(connection.name), live, opId }),
      attachments,
    );
    const accept = (bytes: Uint8Array) => {
      const decoded = liveRun?.rows ? liveRun.rows.decode(bytes, settings) : decode(bytes, settings);
      if (Number(decoded.code) === INTERRUPTED) signal?.throwIfAborted();
      return succeeded(decoded);
    };
    if (reply instanceof Uint8Array) return accept(reply);
    if (!signal) return reply.then(accept);
    // The reply is awaited all the same, because a write that was past stopping has been stored.
    const interrupt = () => new Caller(connection).tell({ killOp: 1, op: opId });
    signal.addEventListener('abort', interrupt);
    return reply.finally(() => signal.removeEventListener('abort', interrupt)).then(accept);
  }

  /** Sends a command that only frees something. If that fails the database is closed or failing, and all is freed. */
  tell(command: Document): void {
    void (async () => this.run(command))().catch(() => {});
  }

  /** Sends a command as it is. */
  run(command: Document, attachments?: Attachment[]): Document | Promise<Document> {
    return this.send(encodeCommand(command, this.settings.ignoreUndefined), attachments);
  }

  read(command: Document, attachments?: Attachment[]): Document | Promise<Document> {
    return this.run(this.asRead(command), attachments);
  }

  /** Sends a write and waits for it, whatever the write concern. */
  write(command: Document, attachments?: Attachment[]): Document | Promise<Document> {
    return this.run(this.asWrite(command), attachments);
  }

  /** Gives a write's outcome or, under `{ w: 0 }`, `unknown` without waiting. */
  outcome<T>(write: Promise<T>, unknown: () => T): T | Promise<T> {
    if (this.acknowledged) return write;
    this.connection.adopt(write);
    return unknown();
  }
}
