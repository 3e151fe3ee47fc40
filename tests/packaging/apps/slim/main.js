import url from 'satcheldb/satcheldb.wasm?url';
import * as slim from 'satcheldb/slim';
import { smallJob } from '../job.mjs';

slim.setWasm(url);
globalThis.result = smallJob(slim);
