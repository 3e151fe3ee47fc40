// The end of a port that uses a database which the other end has.

import { DEFAULT_DECODING, decode } from '../bson/decode.js';
import { encodeCommand } from '../bson/encode.js';
import { Caller, onlySettings } from '../caller.js';
import { Connection, type VersionChange } from '../connection.js';
import { type AnySchema, Db, type Schema } from '../db.js';
import { isCommand } from '../engine/command-name.js';
import { envelopeIn, Peer, SILENCE_SECONDS } from '../engine/port/peer.js';
import { listen, type Port } from '../engine/port/port.js';
import { type Attachment, LazyTransport, type Link, newId, type Secret } from '../engine/transport.js';
import { MongoNetworkError } from '../errors.js';
import type { CollectionOptions } from '../types/options.js';
import { EVERYONE, FROM_CLIENT, FROM_SERVER, pack, requirePort, unpack } from './protocol.js';

const UNKNOWN_OUTCOME = 'A write that was under way is stored whole or not at all';

/** A rename that was called before the database's name was known has left it out. */
function withName(command: Uint8Array, name: string): Uint8Array {
  if (!isCommand(command, 'renameCollection')) return command;
  const rename = decode(command, { ...DEFAULT_DECODING, promoteValues: false });
  for (const field of ['renameCollection', 'to']) if (rename[field]?.[0] === '.') rename[field] = name + rename[field];
  return encodeCommand(rename, true);
}

class PortLink implements Link {
  readonly connection: Connection;
  private readonly peer: Peer;
  private readonly gate = new LazyTransport(() => this.greet());
  private readonly stopListening: () => void;
  private readonly replies = new Set<Promise<unknown>>();
  private reportFault = (_: Error) => {};
  private isGone = false;

  constructor(port: Port) {
    const conversation = newId() + 1;
    const silence = `the other end of the port did not answer within ${SILENCE_SECONDS} seconds; has it called serve()?`;
    this.connection = new Connection('', this);
    this.peer = new Peer(
      port,
      { satcheldb: FROM_CLIENT, conversation },
      {
        pack,
        unpack,
        isWaiting: ({ pending }) => pending.size > 0,
        onSilence: () => this.peer.rejectCalls(new MongoNetworkError(`${silence} ${UNKNOWN_OUTCOME}`)),
      },
    );
    this.peer.handlers = {
      fault: (packed: never) => this.reportFault(unpack(packed)),
      versionchange: (change: VersionChange) => this.connection.announce(change),
      closed: () => this.lose('the other end of the port has stopped serving'),
    };
    const lose = () => this.lose(`the port has closed. ${UNKNOWN_OUTCOME}`);
    const message = (event: unknown) => {
      const envelope = envelopeIn(event, FROM_SERVER);
      if (envelope?.conversation === conversation) this.peer.receive(envelope.items);
      else if (envelope?.conversation === EVERYONE && !this.gate.target) this.peer.repeatCalls();
    };
    this.stopListening = listen(port, { message, close: lose, exit: lose });
  }

  private async greet() {
    const name = (await this.whileThere().call('hello')).value as string;
    this.connection.name = name;
    return {
      execute: (command: Uint8Array, attachments?: Attachment[]) =>
        this.awaited(this.whileThere().execute(withName(command, name), attachments)),
      async close() {},
    };
  }

  private whileThere(): Peer {
    if (this.isGone) throw new MongoNetworkError('the port has closed');
    return this.peer;
  }

  private awaited<T>(reply: Promise<T>): Promise<T> {
    const forget = () => this.replies.delete(reply);
    this.replies.add(reply);
    reply.then(forget, forget);
    return reply;
  }

  private lose(message: string): void {
    this.isGone = true;
    this.peer.rejectCalls(new MongoNetworkError(message));
    void this.connection.close();
  }

  execute(command: Uint8Array, attachments?: Attachment[]): Uint8Array | Promise<Uint8Array> {
    return this.gate.execute(command, attachments);
  }

  async changeSecret(secret: Secret): Promise<void> {
    const change = async () => {
      await this.execute(encodeCommand({ ping: 1 }, false));
      await this.whileThere().call('secret', secret);
    };
    await this.awaited(change());
  }

  onFault(listener: (error: Error) => void): void {
    this.reportFault = listener;
  }

  /** The port is the app's, and stays open. */
  async close(): Promise<void> {
    await this.gate.drained();
    await Promise.allSettled(this.replies);
    if (this.gate.target && !this.isGone) await this.peer.call('goodbye').catch(() => {});
    this.peer.stopWatching();
    this.stopListening();
  }
}

/** Returns at once, with a handle on the database that the other end of `port` serves. */
export function connect<S extends Schema<S> = AnySchema>(port: Port, options?: CollectionOptions): Db<S> {
  requirePort(port);
  const settings = onlySettings(options, 'connect()');
  return new Db(new Caller(new PortLink(port).connection, settings));
}
