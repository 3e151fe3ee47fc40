// The two clients, as the page runs them. Each resolves once it has stored every order, with a way to read them back.
import { createRxDatabase } from 'rxdb/plugins/core';
import { replicateRxCollection } from 'rxdb/plugins/replication';
import { getRxStorageDexie } from 'rxdb/plugins/storage-dexie';
import { open } from '../../pkg/dist/index.js';
import { sync } from '../../pkg/dist/sync.js';

export { open, sync };

export const clients = {
  async satcheldb() {
    const db = open('first');
    await sync(db, { url: '/sync', collections: ['orders'] }).firstSync;
    return () => db.collection('orders').find().toArray();
  },

  async rxdb(batchSize) {
    const db = await createRxDatabase({ name: 'first', storage: getRxStorageDexie(), multiInstance: false });
    const properties = { id: { type: 'string', maxLength: 32 } };
    const { orders } = await db.addCollections({
      orders: { schema: { version: 0, primaryKey: 'id', type: 'object', properties, required: ['id'] } },
    });
    const handler = async (checkpoint, limit) =>
      (await fetch(`/rxdb?${new URLSearchParams({ after: checkpoint?.id ?? '', limit })}`)).json();
    const replication = replicateRxCollection({
      collection: orders,
      replicationIdentifier: 'orders',
      pull: { handler, batchSize },
    });
    await replication.awaitInitialReplication();
    return async () =>
      (await orders.find().exec()).map((order) => order.toJSON()).map(({ id, ...rest }) => ({ _id: id, ...rest }));
  },
};
