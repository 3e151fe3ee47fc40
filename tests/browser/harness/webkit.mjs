// WebKitGTK's MiniBrowser on a virtual display, over classic WebDriver.
// An automated session is always private: it takes no profile, and keeps IndexedDB in memory.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { webkitDriver } from '../../../scripts/setup.mjs';

const START_ATTEMPTS = 300;
/** How long one page's job may keep the driver from the others. */
const TURN_MS = 500;

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

async function send(method, url, body) {
  const response = await fetch(url, { method, body: body && JSON.stringify(body) });
  const { value } = await response.json();
  if (!response.ok) throw new Error(`WebDriver: ${value.error}: ${value.message}`);
  return value;
}

/** The driver runs one command at a time, in one window. So a job is started, and then asked after. */
class Page extends EventEmitter {
  #jobs = 0;

  /** @param {(method: string, path: string, body?: object) => Promise<any>} command */
  constructor(command) {
    super();
    this.command = command;
  }

  #execute(script, ...args) {
    return this.command('POST', '/execute/sync', { script, args });
  }

  async goto(url) {
    await this.command('POST', '/url', { url });
    await this.#execute(`
      window.driven = { jobs: {}, errors: [] };
      addEventListener('error', (event) => driven.errors.push(event.message));
      addEventListener('unhandledrejection', (event) => driven.errors.push(String(event.reason)));`);
  }

  async evaluate(job, argument) {
    const id = this.#jobs++;
    const start = `driven.jobs[${id}] = (${job})(arguments[0])
      .then((value) => ({ value }), (error) => ({ error: String(error) }))
      .then(JSON.stringify)`;
    const ask = `Promise.race([driven.jobs[${id}], new Promise((resolve) => setTimeout(resolve, ${TURN_MS}))])
      .then((outcome) => arguments[0]([outcome, driven.errors.splice(0)]))`;
    await this.#execute(start, argument);
    for (;;) {
      const [outcome, errors] = await this.command('POST', '/execute/async', { script: ask, args: [] });
      for (const message of errors) this.emit('pageerror', new Error(message));
      if (outcome) {
        const { value, error } = JSON.parse(outcome);
        if (error) throw new Error(error);
        return value;
      }
    }
  }

  close() {
    return this.command('DELETE', '/window');
  }
}

/** Has the shape of `chromium`. */
export async function webkit() {
  const port = await freePort();
  const driver = spawn('xvfb-run', ['-a', webkitDriver(), `--port=${port}`], { detached: true, stdio: 'ignore' });
  const exited = once(driver, 'exit');
  const stop = () => process.kill(-driver.pid) && exited;
  const url = `http://127.0.0.1:${port}`;
  try {
    for (let attempt = 0; attempt < START_ATTEMPTS; attempt++) {
      if (await send('GET', `${url}/status`).catch(() => sleep(100))) break;
    }
    const session = `${url}/session/${(await send('POST', `${url}/session`, { capabilities: {} })).sessionId}`;
    let [queue, current] = [Promise.resolve()];
    const inWindow = (handle) => (method, path, body) => {
      const sent = queue.then(async () => {
        if (current !== handle) await send('POST', `${session}/window`, { handle });
        current = handle;
        return send(method, session + path, body);
      });
      queue = sent.catch(() => {});
      return sent;
    };
    const inFirstWindow = inWindow(await send('GET', `${session}/window`));
    const context = Object.assign(new EventEmitter(), {
      newPage: async () => new Page(inWindow((await inFirstWindow('POST', '/window/new', { type: 'window' })).handle)),
      close: () => send('DELETE', session).finally(stop),
    });
    return { context, processIds: async () => [-driver.pid] };
  } catch (error) {
    await stop();
    throw error;
  }
}
