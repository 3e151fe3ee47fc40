// The two sides. Each has `run(commands)`, which takes BSON and resolves to BSON, so both get the very same bytes.
import { once } from 'node:events';
import { connect } from 'node:net';
import { deserialize, EJSON, serialize } from 'bson';
import { open } from 'satcheldb';
import { decode } from './compare.mjs';

export const DATABASE = 'test';
const OP_MSG = 2013;
/** A message's header, its flags and the kind of its one section. */
const HEAD_BYTES = 21;
const PATIENCE_MILLIS = 60_000;

export function satchel() {
  const db = open(DATABASE, { storage: 'memory' });
  const { connection } = db.caller;
  const send = async (command) => {
    const reply = connection.execute(command);
    return Buffer.from(reply instanceof Uint8Array ? reply : await reply);
  };
  /** Our batches end at 1 MiB, and mongod's at 16. */
  async function inOneBatch(reply) {
    if (reply.length < 2 ** 20) return reply;
    const whole = decode(reply);
    for (let { cursor } = whole; cursor && !cursor.id.isZero();) {
      ({ cursor } = decode(await send(serialize({ getMore: cursor.id, collection: 'c' }))));
      whole.cursor.firstBatch.push(...cursor.nextBatch);
    }
    return Buffer.from(serialize(whole));
  }
  return {
    async run(commands) {
      const replies = [];
      for (const command of commands) replies.push(await inOneBatch(await send(command)));
      return replies;
    },
    close: () => db.close(),
  };
}

function message(command, $db) {
  const address = serialize({ $db }).subarray(4);
  const bytes = Buffer.concat([Buffer.alloc(HEAD_BYTES), command.subarray(0, -1), address]);
  bytes.writeInt32LE(bytes.length, 0);
  bytes.writeInt32LE(OP_MSG, 12);
  bytes.writeInt32LE(bytes.length - HEAD_BYTES, HEAD_BYTES);
  return bytes;
}

/** Sends commands without waiting for replies, which the driver cannot do. The server answers them in order. */
export async function wire(port) {
  const socket = connect(port, '127.0.0.1').setNoDelay();
  await once(socket, 'connect');
  const waiting = [];
  let unread = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 4 && unread.length >= unread.readInt32LE(0)) {
      waiting.shift().resolve(unread.subarray(HEAD_BYTES, unread.readInt32LE(0)));
      unread = unread.subarray(unread.readInt32LE(0));
    }
  });
  socket.setTimeout(PATIENCE_MILLIS).on('timeout', () => waiting.length > 0 && socket.destroy());
  // An error is followed by 'close'.
  socket.on('error', () => {});
  socket.on('close', () => {
    const unanswered = waiting[0] && EJSON.stringify(deserialize(waiting[0].command));
    for (const { reject } of waiting.splice(0)) reject(new Error(`mongod did not answer ${unanswered}`));
  });
  return {
    run(commands, database = DATABASE) {
      socket.write(Buffer.concat(commands.map((command) => message(command, database))));
      return Promise.all(
        commands.map((command) => new Promise((resolve, reject) => waiting.push({ command, resolve, reject }))),
      );
    },
    close: () => socket.destroy(),
  };
}
