// A worker that needs no file, and so no help from a bundler.

import script from 'generated-browser-worker';
import { MongoCompatibilityError } from '../../errors.js';
import type { EngineWorker } from './client.js';

let url: string | undefined;

export function startBlobWorker(): EngineWorker {
  if (typeof Worker === 'undefined') {
    throw new MongoCompatibilityError(
      "there are no workers here, as in a service worker; leave out the option 'worker'",
    );
  }
  // Kept, since Safari reads it only after the constructor has returned.
  url ??= URL.createObjectURL(new Blob([script], { type: 'text/javascript' }));
  return new Worker(url, { name: 'satcheldb' });
}
