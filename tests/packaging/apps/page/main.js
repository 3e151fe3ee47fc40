import * as satcheldb from 'satcheldb';
import { smallJob } from '../job.mjs';

const ownWorker = () => new Worker(new URL('./db.worker.js', import.meta.url), { type: 'module' });

async function run() {
  return [
    await smallJob(satcheldb),
    await smallJob(satcheldb, { worker: true }),
    await smallJob(satcheldb, { worker: ownWorker }),
  ];
}

globalThis.result = run();
