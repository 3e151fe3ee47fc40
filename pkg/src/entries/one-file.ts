// For a CDN or a script tag, where a second file could not share this one's classes.

export * from '../index.js';
export { connect, serve } from '../remote/index.js';
