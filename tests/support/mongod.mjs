// A real mongod (or mongos) on loopback, in a temporary folder, for the tests that compare with one.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { mongod } from '../../scripts/setup.mjs';

const HOST = '127.0.0.1';
const binary = mongod();

/** Test options that skip a suite where no mongod can be had. */
export const needsMongod = { skip: !binary && 'no mongod on PATH, and no micromamba to install one' };

async function freePort() {
  const server = createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

async function accepts(port) {
  const socket = connect(port, HOST);
  try {
    await once(socket, 'connect');
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

/**
 * Starts a server and resolves once it accepts connections. It is killed, at the latest, when this process exits.
 * @param {string[]} args further arguments, such as `['--replSet', 'rs']`
 * @param {{ program?: 'mongod' | 'mongos', port?: number, folder?: string }} options to restart a server, pass the
 *   `port` and `folder` of one that was stopped with `{ keep: true }`
 * @returns {Promise<{ host: string, port: number, uri: string, folder: string, pid: number,
 *   restart: () => Promise<void>,
 *   stop: (options?: { signal?: NodeJS.Signals, keep?: boolean }) => Promise<void> }>} `host` includes the port
 */
export async function startMongod(args = [], { program = 'mongod', port, folder } = {}) {
  port ??= await freePort();
  folder ??= mkdtempSync(join(tmpdir(), `satchel-${program}-`));
  const log = join(folder, 'server.log');
  const network = ['--bind_ip', HOST, '--port', String(port), '--nounixsocket'];
  const logging = ['--logpath', log, '--logappend', '--setParameter', 'diagnosticDataCollectionEnabled=false'];
  const storage = program === 'mongod' ? ['--dbpath', folder, '--wiredTigerCacheSizeGB', '0.25'] : [];
  const child = spawn(join(dirname(binary), program), [...network, ...logging, ...storage, ...args], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const exited = once(child, 'exit');
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);

  async function stop({ signal = 'SIGKILL', keep = false } = {}) {
    process.off('exit', kill);
    child.kill(signal);
    await exited;
    if (!keep) rmSync(folder, { recursive: true, force: true });
  }

  while (!(await accepts(port))) {
    if (child.exitCode !== null || child.signalCode !== null) {
      const lastWords = readFileSync(log, { encoding: 'utf8', flag: 'a+' }).slice(-2000);
      await stop();
      throw new Error(`${program} ${args.join(' ')} ended before it listened:\n${lastWords}`);
    }
    await sleep(100);
  }
  const host = `${HOST}:${port}`;
  const server = { host, port, uri: `mongodb://${host}/?directConnection=true`, folder, pid: child.pid, stop };
  const restart = async () =>
    void Object.assign(server, await startMongod(args, { program, port, folder }), { restart });
  return Object.assign(server, { restart });
}
