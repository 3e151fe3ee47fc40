// Makes a database ready for sync, and learns what a checkpoint depends on.

import { Buffer } from 'node:buffer';
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { type Document, deserialize, serialize } from 'bson';
import type { Db } from 'mongodb';
import { chunksOf } from '../sync/protocol.js';
import { CLIENTS, CONFLICTS, codeOf, KEYS, MAJORITY, Reader, SCHEMA, TRIALS, UPLOADS } from './mongo.js';

const NAMESPACE_EXISTS = 48;
const IMAGES = { changeStreamPreAndPostImages: { enabled: true } };
const [NONCE_BYTES, TAG_BYTES, PADDING] = [12, 16, 256];

export class Catalog {
  private constructor(
    /** The UUID of each collection, by name. */
    readonly collections: ReadonlyMap<string, string>,
    readonly isSharded: boolean,
    private readonly key: Uint8Array,
  ) {}

  static async prepare(db: Db, names: readonly string[]): Promise<Catalog> {
    const reader = new Reader(db);
    const { msg, setName } = await reader.command({ hello: 1 });
    if (msg !== 'isdbgrid' && !setName)
      throw new Error('sync needs a replica set or a sharded cluster; one member is enough');
    const buckets = names.flatMap((name) => chunksOf(name) ?? []);
    const needed = [CLIENTS, UPLOADS, KEYS, CONFLICTS, TRIALS, SCHEMA, ...buckets, ...names];
    const list = async () => {
      const listed = await reader.all({ listCollections: 1, filter: { name: { $in: needed } }, cursor: {} });
      return new Map(listed.map((bytes) => deserialize(bytes)).map((info) => [info.name as string, info]));
    };
    const before = await list();
    for (const name of needed) {
      if (before.get(name)?.options.collation) {
        const danger = "under which one user's filter could match another's name; put the collation on its indexes";
        throw new Error(`'${name}' cannot be synced: it has a default collation, ${danger}`);
      }
      if (!before.has(name)) {
        await reader.command({ create: name, writeConcern: MAJORITY }).catch((error) => {
          if (codeOf(error) !== NAMESPACE_EXISTS) throw error;
        });
        const indexes = [{ key: { files_id: 1, n: 1 }, name: 'files_id_1_n_1', unique: true }];
        if (buckets.includes(name)) await reader.command({ createIndexes: name, indexes, writeConcern: MAJORITY });
      }
      // Only the document as it was says who must hear that it has gone.
      if (names.includes(name) && !before.get(name)?.options.changeStreamPreAndPostImages?.enabled) {
        await reader.command({ collMod: name, ...IMAGES, writeConcern: MAJORITY });
      }
    }
    const { value } = await reader.command({
      findAndModify: KEYS,
      query: { _id: 'checkpoints' },
      update: { $setOnInsert: { key: randomBytes(32).toString('hex') } },
      upsert: true,
      new: true,
      writeConcern: MAJORITY,
    });
    const uuids = Array.from(await list(), ([name, { info }]) => [name, String(info.uuid)] as const);
    return new Catalog(new Map(uuids), msg === 'isdbgrid', Buffer.from(value.key, 'hex'));
  }

  /** What a checkpoint is good for: one view of these very collections. A drop, rename or restore changes it. */
  scope(view: string, names: readonly string[]): Uint8Array {
    return Buffer.from([view, ...[CLIENTS, ...names].map((name) => this.collections.get(name))].join());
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
