// Makes a database ready for sync, and learns what a checkpoint depends on.

import { Buffer } from 'node:buffer';
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { type Document, deserialize, serialize } from 'bson';
import type { Db } from 'mongodb';
import { chunksOf, PROTOCOL } from '../../sync/protocol.js';
import { createCollection, decodeDefinition, enableImages, listCollections } from '../mongo/collections.js';
import { CLIENTS, CONFLICTS, KEYS, MAJORITY, Reader, SCHEMA, TRIALS, UPLOADS } from '../mongo/mongo.js';
import { requireDeployment } from '../mongo/requirements.js';

const [NONCE_BYTES, TAG_BYTES, PADDING] = [12, 16, 256];

/** Without a unique index, two uploads under one id could mix their chunks. Some drivers make one that is not unique. */
async function indexChunks(reader: Reader, chunks: string): Promise<void> {
  const existing = (await reader.all({ listIndexes: chunks, cursor: {} })).map(decodeDefinition);
  const serves = ({ key, unique, partialFilterExpression }: Document) =>
    unique && !partialFilterExpression && Object.keys(key).join() === 'files_id,n';
  if (existing.some(serves)) return;
  const usual = 'files_id_1_n_1';
  const name = existing.some((index) => index.name === usual) ? `${usual}_unique` : usual;
  const indexes = [{ key: { files_id: 1, n: 1 }, name, unique: true }];
  await reader.command({ createIndexes: chunks, indexes, writeConcern: MAJORITY }).catch((cause) => {
    throw new Error(`'${chunks}' needs a unique index on files_id and n: ${cause.message}`, { cause });
  });
}

export class Catalog {
  private constructor(
    /** The UUID of each collection, by name. */
    readonly collections: ReadonlyMap<string, string>,
    readonly isSharded: boolean,
    private readonly key: Uint8Array,
  ) {}

  static async prepare(db: Db, names: readonly string[]): Promise<Catalog> {
    const reader = new Reader(db);
    const { isSharded } = await requireDeployment(db);
    const buckets = names.flatMap((name) => chunksOf(name) ?? []);
    const needed = [CLIENTS, UPLOADS, KEYS, CONFLICTS, TRIALS, SCHEMA, ...buckets, ...names];
    const before = await listCollections(reader, needed);
    for (const name of needed.filter((name) => !before.has(name)))
      await createCollection(reader, name, names.includes(name));
    // Another program may have made one of them meanwhile, with options of its own.
    const listed = await listCollections(reader, needed);
    for (const [name, { type, options }] of listed) {
      if (options.capped) throw new Error(`'${name}' cannot be synced: it is capped`);
      if (type !== 'collection') throw new Error(`'${name}' cannot be synced: it is a ${type}`);
      if (options.collation) {
        const danger = "under which one user's filter could match another's name; put the collation on its indexes";
        throw new Error(`'${name}' cannot be synced: it has a default collation, ${danger}`);
      }
      if (names.includes(name) && !options.changeStreamPreAndPostImages?.enabled) await enableImages(reader, name);
    }
    for (const chunks of buckets) await indexChunks(reader, chunks);
    const { value } = await reader.command({
      findAndModify: KEYS,
      query: { _id: 'checkpoints' },
      update: { $setOnInsert: { key: randomBytes(32).toString('hex') } },
      upsert: true,
      new: true,
      writeConcern: MAJORITY,
    });
    const uuids = Array.from(listed, ([name, { info }]) => [name, String(info.uuid)] as const);
    return new Catalog(new Map(uuids), isSharded, Buffer.from(value.key, 'hex'));
  }

  /** What a checkpoint is good for: one view of these very collections, in one shape. A drop or restore changes it. */
  scope(view: string, names: readonly string[], schemaVersion: number | undefined): Uint8Array {
    const uuids = [CLIENTS, ...names].map((name) => this.collections.get(name));
    return Buffer.from([PROTOCOL, schemaVersion, view, ...uuids].join());
  }

  /** A resume token names the document of its event, which may be another user's. So clients get it encrypted. */
  seal(content: Document, scope: Uint8Array): string {
    const [nonce, bytes] = [randomBytes(NONCE_BYTES), serialize(content, { ignoreUndefined: true })];
    const cipher = createCipheriv('aes-256-gcm', this.key, nonce).setAAD(scope);
    const padded = Buffer.concat([bytes], Math.ceil(bytes.length / PADDING) * PADDING);
    return Buffer.concat([nonce, cipher.update(padded), cipher.final(), cipher.getAuthTag()]).toString('base64');
  }

  /** Undefined unless this deployment sealed it for this scope. */
  unseal(checkpoint: string, scope: Uint8Array): Document | undefined {
    const sealed = Buffer.from(checkpoint, 'base64');
    try {
      const decipher = createDecipheriv('aes-256-gcm', this.key, sealed.subarray(0, NONCE_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAAD(scope).setAuthTag(sealed.subarray(-TAG_BYTES));
      const bytes = Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return deserialize(bytes, { promoteBuffers: true, allowObjectSmallerThanBufferSize: true });
    } catch {
      return undefined;
    }
  }
}
