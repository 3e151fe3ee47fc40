// Hands the port from this isolated world to the page. contextBridge cannot carry a port, but postMessage can.

import { ipcRenderer } from 'electron';
import { PORT_MESSAGE } from './shared.js';

ipcRenderer.on(PORT_MESSAGE, ({ ports }) => window.postMessage(PORT_MESSAGE, '*', ports));
