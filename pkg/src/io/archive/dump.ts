import type { Document } from 'bson';
import { refuseOptions } from '../../arguments.js';
import { encodeCommand } from '../../bson/encode.js';
import { concat } from '../../bytes.js';
import type { Db } from '../../db.js';
import { callerOfDb, inSnapshot, RAW, rawDocuments, rawList, schemaVersionOf } from '../handles.js';
import { stringifyDocument } from '../json/stringify.js';
import { Fields } from '../raw.js';
import { type Bytes, type Chunks, gzipped, toBlob, toStream } from '../streams.js';
import type { DumpOptions } from '../types.js';
import { Checksum, MAGIC, TERMINATOR } from './format.js';
import { isOrdinary, select } from './selection.js';

/** mongorestore parses `server_version`, and warns when it is not of the server's own major version. */
const HEADER = { concurrent_collections: 1, version: '0.1', server_version: '8.0.0', tool_version: 'satcheldb' };
const MAX_DATABASE_NAME = 63;

const encode = (document: Document) => encodeCommand(document, false).slice();

function word(value: number): Bytes {
  const bytes = new Uint8Array(4);
  new DataView(bytes.buffer).setInt32(0, value, true);
  return bytes;
}

interface Listed {
  name: string;
  /** 'collection' or 'view'. */
  type: string;
  info: Uint8Array;
}

function listed(info: Uint8Array): Listed {
  const text = (name: string) => {
    const fields = new Fields(info);
    fields.find(name);
    return fields.string;
  };
  return { name: text('name'), type: text('type'), info };
}

/** From raw replies, since an index's key may have numeric names whose order an object would change. */
async function metadataOf(db: Db, { name, type, info }: Listed): Promise<string> {
  const specs = type === 'view' ? [] : await rawList(db, { listIndexes: name });
  const indexes = specs.map((spec) => stringifyDocument(new Fields(spec), true));
  const fields = new Fields(info);
  const options = fields.find('options') ? stringifyDocument(fields.inside(), true) : '{}';
  return `{"options":${options},"indexes":[${indexes}],"collectionName":${JSON.stringify(name)},"type":"${type}"}`;
}

function archived(handle: Db, options: DumpOptions | undefined): Chunks {
  const { gzip, as, collections, exclude, allowPartialResults, signal, onProgress, ...unknown } = options ?? {};
  refuseOptions(unknown, 'a dump');
  const caller = callerOfDb(handle);
  // Any text names a database here, but a server is stricter.
  const name = as ?? handle.databaseName.replace(/[^\w-]/g, '_').slice(0, MAX_DATABASE_NAME);

  const chunks = inSnapshot(caller, async function* (db) {
    signal?.throwIfAborted();
    const infos = await rawList(db, { listCollections: 1 });
    const all = infos.map(listed).filter(({ name }) => isOrdinary(name));
    const chosen = select(all, { collections, exclude }, 'the database');

    // A damaged database may refuse to tell its version, or to count.
    const version = allowPartialResults ? undefined : BigInt(await schemaVersionOf(db));
    const prelude = [word(MAGIC), encode({ ...HEADER, schema_version: version })];
    let total = onProgress && !allowPartialResults ? 0 : undefined;
    for (const one of chosen) {
      const { name: collection, type } = one;
      prelude.push(encode({ db: name, collection, metadata: await metadataOf(db, one), size: 0, type }));
      if (total !== undefined && type !== 'view') total += await db.collection(collection).countDocuments();
    }
    yield concat([...prelude, word(TERMINATOR)]);

    const reading = { ...RAW, allowPartialResults };
    let loaded = 0;
    onProgress?.({ loaded, total, documents: loaded });
    for (const { name: collection, type } of chosen) {
      const checksum = new Checksum();
      const head = encode({ db: name, collection, EOF: false, CRC: 0n });
      const batches = type === 'view' ? [] : rawDocuments(db.collection(collection).find({}, reading), signal);
      for await (const documents of batches) {
        for (const document of documents) checksum.add(document);
        yield concat([head, ...documents, word(TERMINATOR)]);
        loaded += documents.length;
        onProgress?.({ loaded, total, documents: loaded });
      }
      yield concat([encode({ db: name, collection, EOF: true, CRC: checksum.value }), word(TERMINATOR)]);
    }
  });
  return gzip ? gzipped(chunks) : chunks;
}

/** The whole database at one moment, as an archive for `restore` or `mongorestore --archive`. */
export async function dump(db: Db, options?: DumpOptions): Promise<Blob> {
  return toBlob(archived(db, options), options?.gzip ? 'application/gzip' : 'application/octet-stream');
}

/** `dump` for a database too large to hold. The moment is that of the first read. */
export function dumpStream(db: Db, options?: DumpOptions): ReadableStream<Uint8Array<ArrayBuffer>> {
  return toStream(archived(db, options));
}
