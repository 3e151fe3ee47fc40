// `satcheldb/remote`: one database, shared over message ports. This entry holds no engine.

export type { Port } from '../engine/port/port.js';
export * from '../entries/common.js';
export { connect } from './connect.js';
export { serve } from './serve.js';
