// What a tab loads. Each evaluation of its bundle has an engine of its own, as a real tab does.
export * from 'satcheldb';
export { dumpStream, restore } from 'satcheldb/io';
