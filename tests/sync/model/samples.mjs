// Devices as release 0.1.0 left them, each with the server's side. `samples/README.md` says how they were made.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { brotliCompressSync, brotliDecompressSync } from 'node:zlib';
import { BSON } from 'mongodb';
import { bytesOf, records, withRecords } from '../../browser/page/records.mjs';
import { Device } from './device.mjs';

const FOLDER = join(import.meta.dirname, 'samples');
/** Its records are random filler, and a database that has spent them is as valid as any. */
const RESERVE = 0x08;

/** A sample is lines of Extended JSON, each with one of the fields `write`, `document`, `record` and `judged`. */
function readSample(file) {
  const lines = readFileSync(join(FOLDER, file), 'utf8').trim().split('\n');
  const all = (field) => lines.map((line) => BSON.EJSON.parse(line)).filter((entry) => field in entry);
  const groups = [...Map.groupBy(all('document'), ({ collection }) => collection)];
  return {
    name: basename(file, '.jsonl'),
    server: Object.fromEntries(groups.map(([name, entries]) => [name, entries.map(({ document }) => document)])),
    writes: all('write').map(({ write }) => write),
    records: all('record'),
    judged: all('judged')[0].judged,
  };
}

export const SAMPLES = readdirSync(FOLDER)
  .filter((file) => file.endsWith('.jsonl'))
  .sort()
  .map(readSample);

/** `EJSON` is that of the driver which read `server`. */
export async function writeSample(name, device, server, EJSON) {
  const stored = (await records(device.databaseName)).filter(({ key }) => key[0] !== RESERVE);
  const describe = async (record) => ({
    record: record.key.toHex(),
    isBlob: record.isBlob,
    brotli: brotliCompressSync(await bytesOf(record)).toString('base64'),
  });
  const entries = [
    ...device.writes.map(({ followed, ...write }) => ({ write })),
    { judged: device.arrivals.seq },
    ...Object.entries(server).flatMap(([collection, docs]) => docs.map((document) => ({ collection, document }))),
    ...(await Promise.all(stored.map(describe))),
  ];
  const lines = entries.map((entry) => EJSON.stringify(entry, { ignoreUndefined: true }));
  writeFileSync(join(FOLDER, `${name}.jsonl`), `${lines.join('\n')}\n`, { flag: 'wx' });
}

/** A device whose IndexedDB holds the sample. */
export async function deviceFrom(sample, name, release, options) {
  const device = new Device(name, release, { ...options, storage: 'indexeddb' });
  const empty = await release.open(device.databaseName).ready();
  await empty.close();
  await withRecords(device.databaseName, (store) => [
    store.clear(),
    ...sample.records.map(({ record, isBlob, brotli }) => {
      const bytes = new Uint8Array(brotliDecompressSync(Buffer.from(brotli, 'base64')));
      return store.put(isBlob ? new Blob([bytes]) : bytes, Uint8Array.fromHex(record));
    }),
  ]);
  for (const write of structuredClone(sample.writes)) device.record({ ...write, isFromOldRelease: true });
  return device;
}
