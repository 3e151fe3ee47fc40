// Inside a worker: runs an engine for each conversation. It needs no BSON library, and passes bytes along unread.

import { Instance } from '../instance.js';
import type { Disk } from '../platform.js';
import { envelopeIn, Peer } from '../port/peer.js';
import { listen, type Port } from '../port/port.js';
import { type Running, runEngine } from '../running.js';
import type { Secret } from '../transport.js';
import { FROM_HANDLE, FROM_WORKER, type Start } from './protocol.js';

export function hostEngines(port: Port, diskAt?: (path: string) => Disk): void {
  const peers = new Map<number, Peer>();

  function begin(conversation: number): Peer {
    const peer = new Peer(
      port,
      { satcheldb: FROM_WORKER, conversation },
      {
        carriesBlobs: !diskAt,
        transfers: true,
        pack: (error) => error.message,
        unpack: Error,
        isWaiting: () => false,
        onSilence() {},
      },
    );
    let engine: Running | undefined;
    peer.handlers = {
      async start({ module, ...setup }: Start) {
        if (setup.path !== undefined && !diskAt) throw new Error('this worker has no files on disk');
        const instance = await Instance.of(module);
        engine = runEngine(instance, setup, setup.path === undefined ? undefined : diskAt?.(setup.path), {
          fault: (reply) => peer.tell('fault', reply),
          crash: (error) => peer.tell('crash', error.message),
        });
      },
      execute: (command: Uint8Array, attachments) => engine?.execute(command, attachments),
      secret: (secret: Secret | undefined) => engine?.applySecret(secret),
      close: () => engine?.close().finally(() => peers.delete(conversation)),
    };
    peers.set(conversation, peer);
    return peer;
  }

  listen(port, {
    message(event) {
      const envelope = envelopeIn(event, FROM_HANDLE);
      if (envelope) (peers.get(envelope.conversation) ?? begin(envelope.conversation)).receive(envelope.items);
    },
  });
}
