// One HTTP server for both clients, on the same MongoDB.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createSyncHandler, toNodeHandler } from '../../pkg/dist/server.js';

/** The cheapest pull that RxDB can have: one range of the _id index, with no filter, timestamps or tombstones. */
async function pullForRxdb(db, query) {
  const after = query.get('after');
  const limit = Number(query.get('limit'));
  const pipeline = [
    { $match: { _id: { $gt: after } } },
    { $sort: { _id: 1 } },
    { $limit: limit },
    { $set: { id: '$_id', _deleted: false } },
    { $unset: '_id' },
  ];
  const documents = await db
    .collection('orders')
    .aggregate(pipeline, { batchSize: limit + 1 })
    .toArray();
  return JSON.stringify({ documents, checkpoint: { id: documents.at(-1)?.id ?? after } });
}

/**
 * @param {import('mongodb').Db} db
 * @param {Record<string, Uint8Array>} files
 */
export async function serveBoth(db, files) {
  const authorize = (request) => {
    const user = request.headers.get('authorization') ?? 'bench';
    const own = { read: { owner: user }, write: { owner: user } };
    return { user, collections: { orders: { read: {} }, notes: own } };
  };
  const handler = createSyncHandler({ db, authorize });
  const sync = toNodeHandler(handler);
  const traffic = { waiting: 0, answered: 0, bytes: 0 };
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://127.0.0.1');
    if (pathname === '/sync') {
      const sentBefore = request.socket.bytesWritten;
      traffic.waiting++;
      await sync(request, response);
      traffic.waiting--;
      traffic.answered++;
      traffic.bytes += request.socket.bytesWritten - sentBefore;
    } else if (pathname === '/rxdb') {
      response.setHeader('content-type', 'application/json').end(await pullForRxdb(db, searchParams));
    } else {
      response
        .setHeader('content-type', pathname in files ? 'text/javascript' : 'text/html')
        .end(files[pathname] ?? '');
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    traffic,
    close() {
      server.close().closeAllConnections();
      return handler.close();
    },
  };
}
