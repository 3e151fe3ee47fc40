// Holds a handle's commands back until its migrations have run and its collections exist, so that no write can slip
// past a unique index; names the code's version in each of them; and tells the handle when newer code has moved on.

import { DEFAULT_DECODING, decode } from '../bson/decode.js';
import { withFields } from '../bson/encode.js';
import { Caller, type Settings } from '../caller.js';
import { Connection } from '../connection.js';
import { isCommand } from '../engine/command-name.js';
import type { LocalLink } from '../engine/local.js';
import { LazyTransport, type Link, type Transport } from '../engine/transport.js';
import type { MongoServerError } from '../errors.js';
import { type DeclaredCollection, declareAll } from './declared.js';
import { Migrator, sideConnection } from './migrate.js';
import type { Migrations } from './versions.js';

export interface SchemaOptions {
  collections: Record<string, DeclaredCollection> | undefined;
  migrations: Migrations | undefined;
}

/** After these, the database may be an empty one. */
const MAY_BE_CLEARED = ['StorageCleared', 'StorageDisconnected'];

/** The commands by which `find` and `dump` read what is left of a damaged database. */
const RESCUE_READS = ['find', 'getMore', 'killCursors', 'listCollections', 'listIndexes', 'abortTransaction'];

/** Whether one of those may go on after the gate has failed. A `find` must have asked for whatever can be had. */
const isRescue = (command: Uint8Array, failure: MongoServerError): boolean =>
  ((failure.cause ?? failure) as MongoServerError).codeName === 'DataCorruption' &&
  (!isCommand(command, 'find') || decode(command, DEFAULT_DECODING).allowPartialResults === true);

export function connectionWithSchema(
  name: string,
  engine: LocalLink,
  { collections, migrations }: SchemaOptions,
  settings: Settings,
): Connection {
  const migrator = migrations && new Migrator(name, engine, migrations, settings, collections);
  const stamp = migrator && { codeVersion: migrator.version };
  const execute: Transport['execute'] = stamp
    ? (command, attachments) => engine.execute(withFields(command, stamp), attachments)
    : engine.execute;
  const caller = new Caller(sideConnection(name, execute));

  const shut = () =>
    new LazyTransport(async () => {
      await migrator?.run(engine.announceMigration);
      if (collections) await declareAll(caller.with({ ignoreUndefined: settings.ignoreUndefined }), collections);
      return { execute, close: engine.close };
    });
  let gate = migrator || collections ? shut() : undefined;

  let announced = 0;
  const checkVersion = async () => {
    // Later, since the engine may be telling of a write that it is refusing just now.
    await undefined;
    if (connection.isClosed) return;
    const { version, assumed } = await caller.run({ schemaVersion: 1 });
    const own = migrator?.version ?? assumed;
    if (version <= Math.max(own, announced)) return;
    announced = version;
    connection.announce({ oldVersion: own, newVersion: version });
  };
  // If storage cannot be read now, the next write finds out.
  const onMigration = () => void checkVersion().catch(() => {});
  engine.onMigration(onMigration);

  const link: Link = {
    execute(command, attachments) {
      if (!gate) return execute(command, attachments);
      // In a damaged database, the gate cannot open before this has run.
      if (!gate.target && isCommand(command, 'repairDatabase')) return execute(command, attachments);
      if (migrator && !gate.target) migrator.hasHeldCall = true;
      if (gate.target || !RESCUE_READS.some((name) => isCommand(command, name)))
        return gate.execute(command, attachments);
      const copy = command.slice();
      return Promise.resolve(gate.execute(copy)).catch((error) => {
        if (!isRescue(copy, error)) throw error;
        const reply = execute(copy);
        return reply instanceof Uint8Array ? reply.slice() : reply;
      });
    },
    changeSecret: engine.changeSecret,
    onFault: (listener) =>
      engine.onFault((error) => {
        const { codeName = '' } = error as MongoServerError;
        if (codeName === 'SchemaVersion') return onMigration();
        if (gate?.target && MAY_BE_CLEARED.includes(codeName)) gate = shut();
        listener(error);
      }),
    close: () => (gate ? gate.drained().then(engine.close) : engine.close()),
  };
  const connection = new Connection(name, link);
  return connection;
}
