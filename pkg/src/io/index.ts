// `satcheldb/io`: the files that MongoDB's tools read and write. It works on a handle, and holds no engine.

export { dump, dumpStream } from './archive/dump.js';
export { isDump, restore } from './archive/restore.js';
export { ImportError } from './errors.js';
export { exportCollection, exportStream } from './export.js';
export { importFile } from './import.js';
export type * from './types.js';
