// The main process has the database, on disk, and gives each window a port to it.

import { join } from 'node:path';
import { app, BrowserWindow, dialog, MessageChannelMain } from 'electron';
import { type Db, open } from 'satcheldb';
import { serve } from 'satcheldb/remote';
import { PORT_MESSAGE, type Schema } from './shared.js';

async function openWindow(db: Db<Schema>, x: number): Promise<void> {
  const preload = join(app.getAppPath(), 'dist/preload.cjs');
  const webPreferences = { preload, contextIsolation: true, sandbox: true };
  const window = new BrowserWindow({ x, y: 80, width: 420, height: 560, webPreferences });
  const { webContents } = window;

  // A port carries every right to the database, so the window shows our own page and no other.
  webContents.on('will-navigate', (event) => event.preventDefault());
  webContents.setWindowOpenHandler(() => ({ action: 'deny' }));

  // Each load needs a new port. The old one closes with its page, which frees what that page held.
  webContents.on('did-finish-load', () => {
    const { port1, port2 } = new MessageChannelMain();
    serve(db, port1);
    webContents.postMessage(PORT_MESSAGE, null, [port2]);
  });
  await window.loadFile('src/index.html');
}

async function start(): Promise<void> {
  const db = await open<Schema>('notes', {
    path: join(app.getPath('userData'), 'notes.satchel'),
    collections: { notes: { indexes: [{ key: { at: -1 } }] } },
  }).ready();
  app.on('window-all-closed', () => db.close().finally(() => app.quit()));
  await Promise.all([openWindow(db, 80), openWindow(db, 520)]);
}

function giveUp(error: Error): void {
  dialog.showErrorBox('Notes could not start', error.message);
  app.quit();
}

// One process at a time has the database. `whenReady` is not awaited, since it waits for this module to end.
if (app.requestSingleInstanceLock()) app.whenReady().then(start).catch(giveUp);
else app.quit();
