// What the browser tests load.
export * from 'satcheldb';
export { sync } from 'satcheldb/sync';
export { edit } from './edits.mjs';
