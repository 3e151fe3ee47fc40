// Lists and creates collections, with the pre-images that sync needs of them.

import { type Document, deserialize } from 'bson';
import { Code, codeOf } from '../base/codes.js';
import { MAJORITY, type Reader } from './mongo.js';

/** Only the document as it was says who must hear that it has gone. */
const IMAGES = { changeStreamPreAndPostImages: { enabled: true } };

export async function listCollections(reader: Reader, names: string[]): Promise<Map<string, Document>> {
  const listed = await reader.all({ listCollections: 1, filter: { name: { $in: names } }, cursor: {} });
  return new Map(listed.map(decodeDefinition).map((info) => [info.name, info]));
}

/** A validator or a partial index may hold a regex that JavaScript cannot compile. */
export const decodeDefinition = (bytes: Uint8Array): Document => deserialize(bytes, { bsonRegExp: true });

/** The role `readWrite` may turn images on for a new collection, but not for one that exists. */
export async function createCollection(reader: Reader, name: string, hasImages: boolean): Promise<void> {
  await reader.command({ create: name, ...(hasImages && IMAGES), writeConcern: MAJORITY }).catch((error) => {
    if (codeOf(error) !== Code.NamespaceExists) throw error;
  });
}

export async function enableImages(reader: Reader, name: string): Promise<void> {
  await reader.command({ collMod: name, ...IMAGES, writeConcern: MAJORITY }).catch((cause) => {
    if (codeOf(cause) !== Code.Unauthorized) throw cause;
    const advice = 'turn it on with collMod, or give this user that privilege';
    throw new Error(`'${name}' cannot be synced without changeStreamPreAndPostImages; ${advice}`, { cause });
  });
}
