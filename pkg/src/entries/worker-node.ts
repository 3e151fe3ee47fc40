// The script of a worker thread. The build makes it a string, and `satcheldb/worker` in Node.

import { LevelDisk } from '../engine/node/disk.js';
import { builtin, setPackageBase } from '../engine/node/modules.js';
import { hostEngines } from '../engine/worker/host.js';

const { parentPort, workerData } = builtin('node:worker_threads');

if (workerData?.satcheldbBase) setPackageBase(workerData.satcheldbBase);
if (parentPort) hostEngines(parentPort, (path) => new LevelDisk(path));
