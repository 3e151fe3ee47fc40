// `mapReduce` and `group`, which run typed functions over a collection. The engine runs no JavaScript, so they are here.

import { Code, type Document, Double } from 'bson';
import { refuseOptions } from '../arguments.js';
import { MongoInvalidArgumentError } from '../errors.js';
import { callOptions, type Target } from './context.js';
import { type Any, asTyped, type Callable, callBack } from './runtime.js';
import { isPlain, mapLeaves, toExtendedJson } from './values.js';

/** A key's values are reduced whenever this many have gathered, so that memory grows only with the keys. */
const VALUES_PER_REDUCE = 10_000;

/** Takes a function, or its text. */
async function functionFrom({ context }: Target, value: unknown, name: string): Promise<Callable> {
  const text = value instanceof Code ? value.code : value;
  const made = typeof text === 'string' ? await context.evaluate(`(${asTyped(text)}\n)`) : value;
  if (typeof made !== 'function') throw new MongoInvalidArgumentError(`'${name}' must be a function`);
  return made as Callable;
}

/** What is emitted is copied, since the map function may go on to change it. */
const copyOf = (value: unknown) => mapLeaves(value, (leaf) => leaf ?? null);

/** JavaScript's numbers are doubles, and the server stores them as such. */
const asStored = (value: unknown) => mapLeaves(value, (leaf) => (typeof leaf === 'number' ? new Double(leaf) : leaf));

/** The same text for keys that are equal, such as 1 and Long(1). */
const identity = (key: unknown): string => toExtendedJson(key, 0);

/** Longs are read as numbers, which typed functions can add. */
const read = (target: Target, collection: string, filter: Document | undefined, options?: Document) =>
  target.context
    .open(target.name)
    .collection(collection)
    .find(filter ?? {}, { ...callOptions(target), promoteLongs: true, ...options });

interface Output {
  mode: 'replace' | 'merge' | 'reduce';
  collection: string;
  db: string | undefined;
}

function outputFrom(out: unknown): Output | 'inline' {
  if (typeof out === 'string') return { mode: 'replace', collection: out, db: undefined };
  const { db, nonAtomic, sharded, ...rest } = isPlain(out) ? out : ({} as Document);
  const [mode, ...others] = Object.keys(rest);
  if (others.length === 0 && mode === 'inline') return mode;
  if (others.length === 0 && (mode === 'replace' || mode === 'merge' || mode === 'reduce')) {
    return { mode, collection: rest[mode], db };
  }
  throw new MongoInvalidArgumentError(
    "mapReduce needs 'out': a collection's name, { inline: 1 }, or { replace | merge | reduce: name }",
  );
}

export async function mapReduce(target: Target, collection: string, definition: Document): Promise<Document> {
  const { map, reduce, finalize, out, query, sort, limit, scope, collation, maxTimeMS, ...rest } = definition;
  // `jsMode` and `verbose` change nothing in MongoDB either.
  const { jsMode, verbose, bypassDocumentValidation, writeConcern, ...others } = rest;
  refuseOptions(others, 'mapReduce');
  const output = outputFrom(out);
  const mapper = await functionFrom(target, map, 'map');
  const reducer = await functionFrom(target, reduce, 'reduce');
  const finalizer = finalize == null ? undefined : await functionFrom(target, finalize, 'finalize');
  const finish = async (key: unknown, values: unknown[]) => {
    const value = await callBack(reducer, undefined, key, values);
    return copyOf(finalizer ? await callBack(finalizer, undefined, key, value) : value);
  };

  const groups = new Map<string, { key: unknown; values: unknown[] }>();
  const full = new Set<{ key: unknown; values: unknown[] }>();
  const emit = (...pair: unknown[]) => {
    if (pair.length !== 2) throw new TypeError('emit takes a key and a value');
    const [key, value] = copyOf(pair);
    const name = identity(key);
    const entry = groups.get(name) ?? { key, values: [] as unknown[] };
    groups.set(name, entry);
    if (entry.values.push(value) >= VALUES_PER_REDUCE) full.add(entry);
  };

  return target.context.variables.including({ ...scope, emit }, async () => {
    for await (const document of read(target, collection, query, { sort, limit, collation, maxTimeMS })) {
      await callBack(mapper, document);
      for (const entry of full) entry.values = [await callBack(reducer, undefined, entry.key, entry.values)];
      full.clear();
    }
    const results: Document[] = [];
    for (const { key, values } of groups.values()) results.push({ _id: key, value: await finish(key, values) });
    if (output === 'inline') return { results, ok: 1 };

    const db = target.context.open(output.db ?? target.name);
    const options = { signal: target.context.signal(), bypassDocumentValidation };
    if (!(await db.listCollections({ name: output.collection }).hasNext()))
      await db.createCollection(output.collection);
    // One transaction, so that a failure leaves the earlier results.
    await db.transaction(
      async (tx) => {
        const into = tx.collection(output.collection);
        if (output.mode === 'replace') await into.deleteMany({});
        const operations = [];
        for (const { _id, value } of results) {
          const filter = { _id: { $eq: _id } };
          const earlier = output.mode === 'reduce' ? await into.findOne(filter) : null;
          const document = asStored({ _id, value: earlier ? await finish(_id, [earlier.value, value]) : value });
          operations.push(
            output.mode === 'replace'
              ? { insertOne: { document } }
              : {
                  replaceOne: {
                    filter: { _id: { $eq: document._id } },
                    replacement: { value: document.value },
                    upsert: true,
                  },
                },
          );
        }
        if (operations.length > 0) await into.bulkWrite(operations, options);
      },
      { writeConcern },
    );
    return { result: output.db ? { db: output.db, collection: output.collection } : output.collection, ok: 1 };
  });
}

/** The `group` command of MongoDB before 4.2. */
export async function group(target: Target, collection: string, definition: Document): Promise<Document> {
  const { key, keyf, $keyf = keyf, reduce, $reduce = reduce, cond, condition = cond, ...rest } = definition ?? {};
  const { initial, finalize, collation, ...others } = rest;
  refuseOptions(others, 'group');
  if (!isPlain(initial))
    throw new MongoInvalidArgumentError("group needs 'initial', the document that each group starts as");
  if (key && $keyf) throw new MongoInvalidArgumentError("group takes 'key' or 'keyf', not both");
  const reducer = await functionFrom(target, $reduce, 'reduce');
  const finalizer = finalize == null ? undefined : await functionFrom(target, finalize, 'finalize');
  const at = (document: Any, path: string) => path.split('.').reduce((value, part) => value?.[part], document) ?? null;
  const keyOf: Callable = $keyf
    ? await functionFrom(target, $keyf, 'keyf')
    : (document) => Object.fromEntries(Object.keys(key ?? {}).map((path) => [path, at(document, path)]));

  const groups = new Map<string, Document>();
  let count = 0;
  for await (const document of read(target, collection, condition, { collation })) {
    const fields = await callBack(keyOf, undefined, document);
    if (!isPlain(fields)) throw new TypeError("group's 'keyf' must return a document");
    const name = identity(fields);
    if (!groups.has(name)) groups.set(name, copyOf({ ...fields, ...initial }));
    await callBack(reducer, undefined, document, groups.get(name));
    count++;
  }
  const retval: Document[] = [];
  for (const result of groups.values())
    retval.push((finalizer && (await callBack(finalizer, undefined, result))) ?? result);
  return { retval, count, keys: groups.size, ok: 1 };
}
