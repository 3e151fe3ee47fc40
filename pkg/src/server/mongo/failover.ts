// Gives up on a server as soon as the driver knows that it is no longer the primary, or a mongos that is up.
//
// Left alone, the driver waits for that very server: 30 s to close a cursor on one that has died, and longer for a
// reply from one that has gone silent. The new primary is usually up long before.

import type { MongoClient, TopologyDescription } from 'mongodb';
import { unlessAborted } from '../../abort.js';

/** One listener for each client, however many handlers share it. */
const watched = new WeakMap<MongoClient, AbortController>();

const writableIn = ({ servers }: TopologyDescription): string[] =>
  [...servers.values()].filter((server) => server.isWritable).map(({ address }) => address);

/** Aborts at the next failover. */
export function nextFailover(client: MongoClient): AbortSignal {
  if (!watched.has(client)) {
    watched.set(client, new AbortController());
    client.on('topologyDescriptionChanged', ({ previousDescription, newDescription }) => {
      // The client is closing, and to try again would reconnect it.
      if (newDescription.servers.size === 0) return;
      const remaining = writableIn(newDescription);
      if (writableIn(previousDescription).every((address) => remaining.includes(address))) return;
      const ended = watched.get(client);
      watched.set(client, new AbortController());
      ended?.abort();
    });
  }
  return (watched.get(client) as AbortController).signal;
}

/** Starts `work` again after each failover. It must be safe to run twice at once, and should stop at its signal. */
export async function retryOnFailover<T>(client: MongoClient, work: (failover: AbortSignal) => Promise<T>): Promise<T> {
  for (;;) {
    const failover = nextFailover(client);
    try {
      return await unlessAborted(work(failover), failover);
    } catch (error) {
      if (!failover.aborted) throw error;
    }
  }
}
