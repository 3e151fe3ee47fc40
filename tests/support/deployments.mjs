// Replica sets and sharded clusters on loopback, for the sync tests, its benchmark and its demo.
import { setTimeout as sleep } from 'node:timers/promises';
import { MongoClient } from 'mongodb';
import { startMongod } from './mongod.mjs';

/** @typedef {Awaited<ReturnType<typeof startMongod>>} Server */
/** @typedef {{ uri: string, servers: Server[], stop(): Promise<unknown> }} Deployment */

/** Runs `work` with the admin database of one server. */
async function asAdmin(server, work) {
  const client = new MongoClient(server.uri);
  try {
    return await work(client.db('admin'));
  } finally {
    await client.close();
  }
}

const stopAll = (servers) => Promise.all(servers.map((server) => server.stop()));

/**
 * Resolves once the set has a primary.
 * @param {{ name?: string, members?: number, args?: string[] }} options `args` go to each mongod
 * @returns {Promise<Deployment>}
 */
export async function startReplicaSet({ name = 'rs', members = 1, args = [] } = {}) {
  const oplog = args.includes('--oplogSize') ? [] : ['--oplogSize', '256'];
  const servers = await Promise.all(
    Array.from({ length: members }, () => startMongod(['--replSet', name, ...oplog, ...args])),
  );
  const replSetInitiate = {
    _id: name,
    configsvr: args.includes('--configsvr'),
    members: servers.map(({ host }, _id) => ({ _id, host })),
    settings: { electionTimeoutMillis: 3000, heartbeatIntervalMillis: 500 },
  };
  await asAdmin(servers[0], async (admin) => {
    await admin.command({ replSetInitiate });
    const isReady = ({ members }) =>
      members.every(({ state }) => state === 1 || state === 2) && members.some(({ state }) => state === 1);
    while (!isReady(await admin.command({ replSetGetStatus: 1 }))) await sleep(100);
  });
  const hosts = servers.map(({ host }) => host).join();
  return { uri: `mongodb://${hosts}/?replicaSet=${name}`, servers, stop: () => stopAll(servers) };
}

/** The names of a cluster's shards. */
export const SHARDS = ['shard1', 'shard2'];

/**
 * Two shards, a config server and a mongos.
 * @returns {Promise<Deployment>}
 */
export async function startCluster() {
  // A change stream through mongos moves at the pace of the quietest shard. A chunk moves once transactions have ended.
  const parameters = ['periodicNoopIntervalSecs=1', 'migrationLockAcquisitionMaxWaitMS=30000'];
  const args = parameters.flatMap((parameter) => ['--setParameter', parameter]);
  const start = (name, role) => startReplicaSet({ name, args: [role, ...args] });
  const sets = await Promise.all([start('config', '--configsvr'), ...SHARDS.map((name) => start(name, '--shardsvr'))]);
  const [config, ...shards] = sets.map(({ servers }) => servers[0]);
  const mongos = await startMongod(['--configdb', `config/${config.host}`], { program: 'mongos' });
  await asAdmin(mongos, async (admin) => {
    for (const [i, name] of SHARDS.entries()) await admin.command({ addShard: `${name}/${shards[i].host}`, name });
  });
  const servers = [mongos, config, ...shards];
  return { uri: `mongodb://${mongos.host}/`, servers, stop: () => stopAll(servers) };
}
