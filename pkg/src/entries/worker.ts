// The script of a browser's worker. The build makes it a string for Blob workers, and the file `satcheldb/worker`.

import { hostEngines } from '../engine/worker/host.js';

hostEngines(globalThis as never);
