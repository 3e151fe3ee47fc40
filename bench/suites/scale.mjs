// What must not grow with the data: the time to open, and memory.
import { city } from '../orders.mjs';
import { rows as main } from './main.mjs';

/** @type {Record<string, import('./index.mjs').Row>} */
export const rows = {
  'memory-loaded': {
    title: 'Wasm memory after loading (MB; cache budget 128)',
    gauge: (trial) => trial.read('wasmMegabytes'),
  },
  'cold-get': { ...main['cold-get'], samples: 7 },
  'memory-scanned': {
    title: 'Wasm memory after opening and a full scan (MB; cache budget 128)',
    gauge: (trial) => trial.afterColdCall('inCity', city(1), 'wasmMegabytes'),
  },
  disk: main.disk,
};
