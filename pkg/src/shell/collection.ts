// `db.orders`: a collection with mongosh's methods and results, and the classic shell's.

import { type Document, ObjectId } from 'bson';
import { callOptions, type Target } from './context.js';
import { Aggregation, type Cursor, changes, Find } from './cursor.js';
import { PRINTED } from './format.js';
import { helpOn } from './help.js';
import { group, mapReduce } from './map-reduce.js';
import { type Any, expose } from './runtime.js';
import { isPlain } from './values.js';

/** Lets `object.anything` name a collection. As in MongoDB's shells, a name with `_` in front needs getCollection. */
export const withCollections = <T extends object>(object: T, named: (name: string) => unknown): T =>
  new Proxy(object, {
    get: (own, name) =>
      typeof name === 'symbol' || name in own || name.startsWith('_') ? Reflect.get(own, name) : named(name),
  });

/** Private fields do not pass through a proxy, and any named field would hide a collection. */
export const TARGET: unique symbol = /* @__PURE__ */ Symbol();
const NAME = /* @__PURE__ */ Symbol();

function filterOf(filter: Any): Document {
  // As in the classic shell.
  if (filter instanceof ObjectId) return { _id: filter };
  // As text it reaches the engine, which says what to use instead.
  return typeof filter?.$where === 'function' ? { ...filter, $where: String(filter.$where) } : (filter ?? {});
}

const updated = ({ acknowledged, upsertedId, matchedCount, modifiedCount, upsertedCount }: Document) => ({
  acknowledged,
  insertedId: upsertedId,
  matchedCount,
  modifiedCount,
  upsertedCount,
});

const inserted = ({ acknowledged, insertedIds }: Document) => ({ acknowledged, insertedIds });

function written(result: Document): Document {
  const { insertedCount, insertedIds, matchedCount, modifiedCount, deletedCount, upsertedCount, upsertedIds } = result;
  return {
    acknowledged: true,
    insertedCount,
    insertedIds,
    matchedCount,
    modifiedCount,
    deletedCount,
    upsertedCount,
    upsertedIds,
  };
}

function returning({ returnNewDocument, ...options }: Document = {}): Document {
  return returnNewDocument ? { returnDocument: 'after', ...options } : options;
}

/** The driver's builder, whose `execute` needs no `await` and gives what `bulkWrite` does. */
function bulk(builder: Any): unknown {
  const run = builder.execute.bind(builder);
  const own = { execute: async (writeConcern?: Document) => written(await run(writeConcern && { writeConcern })) };
  expose(own);
  return Object.assign(builder, own, { [PRINTED]: () => `[Bulk of ${builder.length} operations]` });
}

const driver = ({ [TARGET]: target, [NAME]: name }: Collection): Any =>
  target.context.open(target.name).collection(name, callOptions(target));

const command = ({ [TARGET]: target }: Collection, body: Document): Promise<Document> =>
  target.context.open(target.name).command(body, callOptions(target));

export class Collection {
  readonly [TARGET]: Target;
  readonly [NAME]: string;

  private constructor(target: Target, name: string) {
    this[TARGET] = target;
    this[NAME] = name;
  }

  static named(target: Target, name: string): Collection {
    if (typeof name !== 'string' || name === '') throw new TypeError("a collection's name must be a string");
    return withCollections(new Collection(target, name), (part) => Collection.named(target, `${name}.${part}`));
  }

  getName(): string {
    return this[NAME];
  }

  getFullName(): string {
    return `${this[TARGET].name}.${this[NAME]}`;
  }

  toString(): string {
    return this.getFullName();
  }

  [PRINTED](): string {
    return this.getFullName();
  }

  help(): string {
    return helpOn('collection');
  }

  // Reading

  find(filter?: Document, projection?: Document, options?: Document): Find {
    return new Find(this[TARGET], this[NAME], filterOf(filter), { projection: projection ?? undefined, ...options });
  }

  async findOne(filter?: Document, projection?: Document, options?: Document): Promise<Document | null> {
    return driver(this).findOne(filterOf(filter), { projection: projection ?? undefined, ...options });
  }

  aggregate(...args: unknown[]): unknown {
    return Aggregation.start(this[TARGET], this[NAME], args);
  }

  async countDocuments(filter?: Document, options?: Document): Promise<number> {
    return driver(this).countDocuments(filterOf(filter), options);
  }

  async count(filter?: Document, options?: Document): Promise<number> {
    return this.countDocuments(filter, options);
  }

  async estimatedDocumentCount(options?: Document): Promise<number> {
    return driver(this).estimatedDocumentCount(options);
  }

  async distinct(field: string, filter?: Document, options?: Document): Promise<unknown[]> {
    return driver(this).distinct(field, filterOf(filter), options);
  }

  async search(text: string, options?: Document): Promise<Document[]> {
    return driver(this).search(text, options);
  }

  async watch(pipeline?: Document[], options?: Document): Promise<Cursor> {
    return changes(this[TARGET], driver(this).watch(pipeline, options));
  }

  async mapReduce(map: unknown, reduce: unknown, options?: Document | string): Promise<Document> {
    const named = typeof options === 'string' ? { out: options } : options;
    return mapReduce(this[TARGET], this[NAME], { ...named, map, reduce });
  }

  async group(options: Document): Promise<Document[]> {
    return (await group(this[TARGET], this[NAME], options)).retval;
  }

  /** The same methods, which tell their plans instead of running. */
  explain(verbosity: Any = 'queryPlanner'): object {
    const name = this[NAME];
    const level = typeof verbosity === 'string' ? verbosity : verbosity ? 'allPlansExecution' : 'queryPlanner';
    const explain = async (body: Document) => command(this, { explain: body, verbosity: level });
    const methods = {
      find: (...args: Any[]) => Object.assign(this.find(...args), { explainsAs: level }),
      aggregate: async (...args: Any[]) => {
        const [pipeline, options] = Array.isArray(args[0]) ? args : [args];
        return this.aggregate(pipeline, { ...options, explain: level });
      },
      count: async (query = {}, options?: Document) => explain({ count: name, query, ...options }),
      distinct: async (key: string, query = {}) => explain({ distinct: name, key, query }),
      findAndModify: async (options: Document) => explain({ findAndModify: name, ...options }),
      update: async (q: Document, u: Document, options?: Document) =>
        explain({ update: name, updates: [{ q, u, ...options }] }),
      remove: async (q: Document, justOne?: Any) =>
        explain({ delete: name, deletes: [{ q, limit: (justOne?.justOne ?? justOne === true) ? 1 : 0 }] }),
      [PRINTED]: () => `Explainable(${this.getFullName()})`,
    };
    expose(methods);
    return methods;
  }

  // Writing

  async insertOne(document: Document, options?: Document): Promise<Document> {
    return driver(this).insertOne(document, options);
  }

  async insertMany(documents: Document[], options?: Document): Promise<Document> {
    return inserted(await driver(this).insertMany(documents, options));
  }

  async insert(documents: Document | Document[], options?: Document): Promise<Document> {
    if (Array.isArray(documents)) return this.insertMany(documents, options);
    const { ordered, ...rest } = options ?? {};
    const { acknowledged, insertedId } = await this.insertOne(documents, rest);
    return { acknowledged, insertedIds: { 0: insertedId } };
  }

  /** Inserts a document, or replaces the one with its `_id`. */
  async save(document: Document, options?: Document): Promise<Document> {
    if (document?._id === undefined) return this.insertOne(document, options);
    return this.replaceOne({ _id: { $eq: document._id } }, document, { ...options, upsert: true });
  }

  async updateOne(filter: Document, update: Document, options?: Document): Promise<Document> {
    return updated(await driver(this).updateOne(filter, update, options));
  }

  async updateMany(filter: Document, update: Document, options?: Document): Promise<Document> {
    return updated(await driver(this).updateMany(filter, update, options));
  }

  async replaceOne(filter: Document, replacement: Document, options?: Document): Promise<Document> {
    return updated(await driver(this).replaceOne(filter, replacement, options));
  }

  /** Takes options, or `upsert` and `multi` by position. */
  async update(filter: Document, change: Document, upsert?: Any, multi?: unknown): Promise<Document> {
    const options = isPlain(upsert) ? upsert : { upsert: Boolean(upsert), multi: Boolean(multi) };
    return updated(await driver(this).update(filter, change, options));
  }

  async deleteOne(filter: Document, options?: Document): Promise<Document> {
    return driver(this).deleteOne(required(filter, 'deleteOne'), options);
  }

  async deleteMany(filter: Document, options?: Document): Promise<Document> {
    return driver(this).deleteMany(required(filter, 'deleteMany'), options);
  }

  async remove(filter: Document, justOne?: Any): Promise<Document> {
    return driver(this).remove(required(filter, 'remove'), isPlain(justOne) ? justOne : { justOne: Boolean(justOne) });
  }

  async findOneAndUpdate(filter: Document, update: Document, options?: Document): Promise<Document | null> {
    return driver(this).findOneAndUpdate(filter, update, returning(options));
  }

  async findOneAndReplace(filter: Document, replacement: Document, options?: Document): Promise<Document | null> {
    return driver(this).findOneAndReplace(filter, replacement, returning(options));
  }

  async findOneAndDelete(filter: Document, options?: Document): Promise<Document | null> {
    return driver(this).findOneAndDelete(filter, options);
  }

  async findAndModify(options: Document): Promise<Document | null> {
    const query = required(options?.query, 'findAndModify');
    return (await command(this, { findAndModify: this[NAME], ...options, query })).value;
  }

  async bulkWrite(operations: Document[], options?: Document): Promise<Document> {
    return written(await driver(this).bulkWrite(operations, options));
  }

  initializeOrderedBulkOp(): unknown {
    return bulk(driver(this).initializeOrderedBulkOp());
  }

  initializeUnorderedBulkOp(): unknown {
    return bulk(driver(this).initializeUnorderedBulkOp());
  }

  // Indexes

  async createIndex(key: Document, options?: Document): Promise<string> {
    return (await this.createIndexes([key], options))[0];
  }

  async createIndexes(keys: Document[], options?: Document): Promise<string[]> {
    const { writeConcern, ...index } = options ?? {};
    return driver(this).createIndexes(
      keys.map((key) => ({ ...index, key })),
      { writeConcern },
    );
  }

  async ensureIndex(key: Document, options?: Document | boolean): Promise<string[]> {
    return this.createIndexes([key], typeof options === 'boolean' ? { unique: options } : options);
  }

  async getIndexes(): Promise<Document[]> {
    return driver(this).indexes();
  }

  async getIndexKeys(): Promise<Document[]> {
    return (await this.getIndexes()).map(({ key }) => key);
  }

  /** Takes a name or a key. */
  async dropIndex(index: Document | string): Promise<Document> {
    if (index === '*' || index == null) throw new TypeError('dropIndex needs a name or a key; dropIndexes() drops all');
    return this.dropIndexes(index);
  }

  async dropIndexes(index: unknown = '*'): Promise<Document> {
    const { ok, ...reply } = await command(this, { dropIndexes: this[NAME], index });
    return { ...reply, ...(index === '*' && { msg: 'non-_id indexes dropped for collection' }), ok };
  }

  async hideIndex(index: Document | string): Promise<Document> {
    return command(this, hiding(this[NAME], index, true));
  }

  async unhideIndex(index: Document | string): Promise<Document> {
    return command(this, hiding(this[NAME], index, false));
  }

  async reIndex(): Promise<Document> {
    return command(this, { reIndex: this[NAME] });
  }

  // The collection itself

  async drop(): Promise<boolean> {
    return driver(this).drop();
  }

  async renameCollection(name: string, dropTarget = false): Promise<Document> {
    await driver(this).rename(name, { dropTarget });
    return { ok: 1 };
  }

  async stats(scale?: Any): Promise<Document> {
    return command(this, { collStats: this[NAME], scale: isPlain(scale) ? scale.scale : scale });
  }

  async dataSize(): Promise<number> {
    return (await this.stats()).size;
  }

  async totalIndexSize(): Promise<number> {
    return (await this.stats()).totalIndexSize;
  }

  async totalSize(): Promise<number> {
    return (await this.stats()).totalSize;
  }

  async isCapped(): Promise<boolean> {
    return (await this.stats()).capped;
  }

  async exists(): Promise<Document | null> {
    return (await command(this, { listCollections: 1, filter: { name: this[NAME] } })).cursor.firstBatch[0] ?? null;
  }

  async validate(): Promise<Document> {
    return driver(this).validate();
  }

  async runCommand(name: string, options?: Document): Promise<Document> {
    return command(this, { [name]: this[NAME], ...options });
  }
}

function required(filter: unknown, method: string): Document {
  if (filter == null) throw new TypeError(`${method} needs a filter; {} matches every document`);
  return filterOf(filter);
}

const hiding = (collMod: string, index: Document | string, hidden: boolean): Document => ({
  collMod,
  index: { [typeof index === 'string' ? 'name' : 'keyPattern']: index, hidden },
});
