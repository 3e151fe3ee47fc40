// What sync needs of the driver and of MongoDB. Whatever lacks it is refused by name, rather than failing obscurely.

import { MinKey } from 'bson';
import type { Db } from 'mongodb';
import { Reader } from './mongo.js';

const OLDEST_DRIVER = 7;
/** The wire version of MongoDB 8.0, the first with `bulkWrite`. */
const OLDEST_WIRE_VERSION = 25;

/** The major version of the `bson` package that made a value. */
const bsonVersionOf = (value: unknown): number => Object(value)[Symbol.for('@@mdb.bson.version')];

/** The driver does not give its version, but it has the same major version as its `bson`, which makes session ids. */
function driverVersionOf({ client }: Db): number {
  const session = client.startSession();
  const version = bsonVersionOf(session.id?.id);
  void session.endSession();
  return version;
}

export function requireDriver(db: Db): void {
  if (typeof db?.runCursorCommand !== 'function' || !db.client) {
    throw new TypeError("createSyncHandler needs a db of the 'mongodb' driver, version 7.10 or later");
  }
  const [driver, bson] = [driverVersionOf(db), bsonVersionOf(new MinKey())];
  if (driver < OLDEST_DRIVER) {
    throw new TypeError(`createSyncHandler needs version 7.10 or later of the 'mongodb' driver, not ${driver}`);
  }
  if (driver !== bson) {
    const problem = `version ${driver} of the 'mongodb' driver refuses values of 'bson' ${bson}, which satcheldb has loaded`;
    throw new TypeError(`${problem}; install bson@${driver} beside them`);
  }
  if (db.client.options.serverApi?.strict) {
    throw new TypeError(
      "createSyncHandler does not support 'serverApi: { strict: true }', under which MongoDB refuses pre-images; " +
        'give it a db of a MongoClient without strict',
    );
  }
}

export async function requireDeployment(db: Db): Promise<{ isSharded: boolean }> {
  const { msg, setName, maxWireVersion } = await new Reader(db).command({ hello: 1 });
  const isSharded = msg === 'isdbgrid';
  if (maxWireVersion < OLDEST_WIRE_VERSION) throw new Error('sync needs MongoDB 8.0 or later');
  if (!isSharded && !setName) throw new Error('sync needs a replica set or a sharded cluster; one member is enough');
  return { isSharded };
}
