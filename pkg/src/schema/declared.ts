// Declared collections: makes what is missing, and brings indexes and the options that can change up to date.

import type { Document } from 'bson';
import { namedIndex } from '../arguments.js';
import { spelling } from '../bson/encode.js';
import type { Caller } from '../caller.js';
import { Collection } from '../collection.js';
import type { Db } from '../db.js';
import type { CollectionDefinition, IndexDescription } from '../types/options.js';

export interface DeclaredCollection extends CollectionDefinition {
  indexes?: readonly IndexDescription[];
}

const NAMESPACE_EXISTS = 48;

/** The options that `collMod` changes, each with its name there. */
const CHANGEABLE: Record<string, string> = {
  validator: 'validator',
  validationLevel: 'validationLevel',
  validationAction: 'validationAction',
  changeStreamPreAndPostImages: 'changeStreamPreAndPostImages',
  viewOn: 'viewOn',
  pipeline: 'pipeline',
  size: 'cappedSize',
  max: 'cappedMax',
};

/** These are stored with every field filled in, and `capped: false` is not stored. */
const isMet = (option: string, declared: Document, stored: Document | undefined) =>
  option === 'collation' || option === 'clusteredIndex'
    ? Object.entries(declared).every(
        ([field, value]) => spelling(value) === spelling((stored ?? { locale: 'simple' })[field]),
      )
    : spelling(declared) === spelling(stored ?? false);

async function define(caller: Caller, name: string, definition: Document): Promise<void> {
  try {
    await caller.with(definition).write({ create: name });
  } catch (error) {
    if ((error as Document).code !== NAMESPACE_EXISTS) throw error;
    const stored = await new Collection(caller, name).options();
    const changes = Object.entries(definition).filter(
      ([option, value]) => value !== undefined && !isMet(option, value, stored[option]),
    );
    if (changes.some(([option]) => !CHANGEABLE[option])) throw error;
    const fields = Object.fromEntries(changes.map(([option, value]) => [CHANGEABLE[option], value]));
    if (changes.length > 0) await caller.write({ collMod: name, ...fields });
  }
}

async function declare(caller: Caller, name: string, { indexes, ...definition }: DeclaredCollection): Promise<void> {
  // createIndexes makes a plain collection itself.
  if (!indexes?.length || Object.keys(definition).length > 0) await define(caller, name, definition);
  if (indexes?.length) await new Collection(caller.with({ replace: true }), name).createIndexes(indexes);
}

/** Runs a migration with the declared indexes in place, and then removes what it had to make for that. */
export async function withDeclaredIndexes(
  tx: Db,
  collections: Record<string, DeclaredCollection>,
  migration: () => unknown,
): Promise<void> {
  const existing = (await tx.collections()).map(({ collectionName }) => collectionName);
  const made: { collection: Collection; indexes: string[]; options: string }[] = [];
  for (const [name, { indexes = [] }] of Object.entries(collections)) {
    const collection = tx.collection(name);
    const present = await collection.indexInformation();
    const missing = indexes.filter((index) => !Object.hasOwn(present, namedIndex(index).name));
    if (missing.length === 0) continue;
    const names = await collection.createIndexes(missing);
    made.push({ collection, indexes: names, options: spelling(await collection.options()) });
  }
  await migration();
  // They have the shape of the last release, which the migrations that follow this one may not expect yet.
  for (const { collection, indexes, options } of made) {
    for (const index of indexes) await collection.dropIndex(index);
    if (existing.includes(collection.collectionName) || (await collection.findOne())) continue;
    const isUnchanged = spelling(await collection.options()) === options && (await collection.indexes()).length <= 1;
    if (isUnchanged) await collection.drop();
  }
}

/** For each collection that has any, the declared options that it must be created with. */
export function fixedOptions(collections: Record<string, DeclaredCollection>): Document {
  const fixed = Object.entries(collections).flatMap(([name, { capped, size, max, collation, clusteredIndex }]) =>
    capped || collation || clusteredIndex ? [[name, { capped, size, max, collation, clusteredIndex }]] : [],
  );
  return Object.fromEntries(fixed);
}

export async function declareAll(caller: Caller, collections: Record<string, DeclaredCollection>): Promise<void> {
  await Promise.all(Object.entries(collections).map(([name, declared]) => declare(caller, name, declared)));
}
