// The end of a port that has the database.

import type { Connection, VersionChange } from '../connection.js';
import { callerOf, type Db } from '../db.js';
import { envelopeIn, Peer } from '../engine/port/peer.js';
import { listen, type Port } from '../engine/port/port.js';
import { requireSecret } from '../engine/secret.js';
import { MongoInvalidArgumentError, MongoNotConnectedError } from '../errors.js';
import { Holdings } from './holdings.js';
import { EVERYONE, FROM_CLIENT, FROM_SERVER, pack, requirePort, unpack } from './protocol.js';

/** One `connect()`. */
class Client {
  readonly peer: Peer;
  private readonly holdings: Holdings;

  constructor(connection: Connection, port: Port, conversation: number, forget: () => void) {
    const holdings = new Holdings(connection);
    const leave = () => {
      forget();
      this.peer.stopWatching();
      holdings.release();
    };
    this.holdings = holdings;
    this.peer = new Peer(
      port,
      { satcheldb: FROM_SERVER, conversation },
      { pack, unpack, isWaiting: () => holdings.size > 0, onSilence: leave },
    );
    this.peer.handlers = {
      hello: () => connection.name,
      execute: (command: unknown, attachments) => {
        const isWellFormed = [command, ...(attachments ?? [])].every((bytes) => bytes instanceof Uint8Array);
        if (!isWellFormed) throw new MongoInvalidArgumentError('the port must carry a Uint8Array as a Uint8Array');
        const reply = holdings.execute(command as Uint8Array, attachments);
        this.peer.watch();
        return reply;
      },
      secret: (secret: unknown) => connection.changeSecret(requireSecret(secret)),
      goodbye: leave,
    };
  }

  /** Frees what it holds, answers what it has asked, and tells it that there will be no more. */
  async dismiss(): Promise<void> {
    this.holdings.release();
    await this.peer.answered();
    // A read that was under way may have opened a cursor.
    this.holdings.release();
    this.peer.stopWatching();
    this.peer.tell('closed');
  }
}

/**
 * Lets the other end of `port` use `db`, with all of its rights, through `connect`. It lasts until the port or `db`
 * closes, or the function that this returns is called.
 */
export function serve(db: Db, port: Port): () => void {
  const connection = db && callerOf(db)?.connection;
  if (!connection) throw new MongoInvalidArgumentError('serve() takes a database and then a port');
  if (connection.isClosed) throw new MongoNotConnectedError(`this handle on '${connection.name}' is closed`);
  requirePort(port);
  const clients = new Map<number, Client>();

  const tellAll = (method: string, value: unknown) => {
    for (const { peer } of clients.values()) peer.tell(method, value);
  };
  const observer = {
    fault: (error: Error) => tellAll('fault', pack(error)),
    versionchange: (change: VersionChange) => tellAll('versionchange', change),
  };
  const stop = () => {
    stopListening();
    connection.cleanups.delete(stop);
    connection.observers.delete(observer);
    for (const client of clients.values()) void client.dismiss();
    clients.clear();
  };
  const message = (event: unknown) => {
    const envelope = envelopeIn(event, FROM_CLIENT);
    if (!envelope) return;
    const { conversation, items } = envelope;
    const client =
      clients.get(conversation) ?? new Client(connection, port, conversation, () => clients.delete(conversation));
    clients.set(conversation, client);
    client.peer.receive(items);
  };

  const stopListening = listen(port, { message, close: stop, exit: stop });
  connection.cleanups.add(stop);
  connection.observers.add(observer);
  // A worker drops the messages that come before it listens.
  port.postMessage({ satcheldb: FROM_SERVER, conversation: EVERYONE, items: [] });
  return stop;
}
