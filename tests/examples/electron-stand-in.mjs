// As much of Electron as www/electron uses, after its documentation. A window is a Chromium tab on a file: URL, whose
// preload script runs in an isolated world. A port's messages cross as JSON, over the DevTools protocol.
import { EventEmitter } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

/** Set by the test: `browser`, `appPath` and `userData`. */
export const host = { windows: [] };

const toText = (message) => JSON.stringify(message, (_, v) => (v instanceof Uint8Array ? { bytes: [...v] } : v));
const fromText = (text) => JSON.parse(text, (_, v) => (v?.bytes ? Uint8Array.from(v.bytes) : v));

export const app = Object.assign(new EventEmitter(), {
  getAppPath: () => host.appPath,
  getPath: (name) => host[name],
  requestSingleInstanceLock: () => true,
  whenReady: async () => {},
  quit: () => app.emit('quit'),
});

export const dialog = { showErrorBox: (title, content) => app.emit('error', new Error(`${title}: ${content}`)) };

/** Has Node's events and not the DOM's, holds messages until `start()`, and transfers nothing but ports. */
class MessagePortMain extends EventEmitter {
  waiting = [];

  postMessage(message, transfer = []) {
    if (transfer.some((item) => !(item instanceof MessagePortMain))) throw new TypeError('not a valid port');
    this.other.receive(toText(message));
  }

  receive(text) {
    if (this.waiting) this.waiting.push(text);
    else this.emit('message', { data: fromText(text), ports: [] });
  }

  start() {
    const { waiting = [] } = this;
    this.waiting = undefined;
    for (const text of waiting) this.receive(text);
  }
}

export class MessageChannelMain {
  port1 = new MessagePortMain();
  port2 = new MessagePortMain();

  constructor() {
    this.port1.other = this.port2;
    this.port2.other = this.port1;
  }
}

const isolatedWorld = (preload) => `{
  const listeners = {};
  const require = (name) => ({ electron: { ipcRenderer: { on: (channel, f) => (listeners[channel] = f) } } })[name];
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = ({ data }) => toMain((${toText})(data));
  globalThis.bringPort = (channel) => listeners[channel]({ ports: [port2] });
  globalThis.fromMain = (text) => port1.postMessage((${fromText})(text));
  ${readFileSync(preload, 'utf8')}
}`;

export class BrowserWindow {
  webContents = Object.assign(new EventEmitter(), {
    setWindowOpenHandler() {},
    postMessage: (channel, _, [port]) => {
      this.port = port;
      this.call('bringPort', channel);
      port.on('message', ({ data }) => this.call('fromMain', toText(data))).start();
    },
  });

  constructor({ webPreferences }) {
    this.webPreferences = webPreferences;
    host.windows.push(this);
  }

  call(name, text) {
    const call = { expression: `${name}(${JSON.stringify(text)})`, contextId: this.world };
    // As with a real port, a message to a page that has gone is dropped.
    this.devtools.send('Runtime.evaluate', call).catch(() => {});
  }

  closePort() {
    this.port?.other.emit('close');
    this.port = undefined;
  }

  async loadFile(file) {
    this.tab = await host.browser.tab('');
    this.devtools = await this.tab.devtools();
    const { page } = this.tab;
    const [source, worldName] = [isolatedWorld(this.webPreferences.preload), 'preload'];
    this.devtools.on('Runtime.executionContextCreated', ({ context }) => {
      if (context.name !== worldName) return;
      this.closePort();
      this.world = context.id;
    });
    this.devtools.on('Runtime.bindingCalled', ({ payload }) => this.port?.postMessage(fromText(payload)));
    this.devtools.on('Page.loadEventFired', () => this.webContents.emit('did-finish-load'));
    await this.devtools.send('Runtime.enable');
    await this.devtools.send('Page.enable');
    await this.devtools.send('Runtime.addBinding', { name: 'toMain', executionContextName: worldName });
    await this.devtools.send('Page.addScriptToEvaluateOnNewDocument', { source, worldName });
    await page.goto(pathToFileURL(join(host.appPath, file)).href);
    app.emit('stand-in-loaded', this);
  }

  async close() {
    await this.tab.close();
    this.closePort();
    host.windows.splice(host.windows.indexOf(this), 1);
    if (host.windows.length === 0) app.emit('window-all-closed');
  }
}
