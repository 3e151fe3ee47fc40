export { records, withRecords } from '../browser/page/records.mjs';
export * from './contents.mjs';
