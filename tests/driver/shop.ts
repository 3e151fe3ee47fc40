// A shop's data layer, written for the official driver in the ways that people write one. It knows nothing of satcheldb.
import {
  type AggregateOptions,
  type AnyBulkWriteOperation,
  type ChangeStreamInsertDocument,
  type ChangeStreamUpdateDocument,
  type ClientSession,
  type Collection,
  type CollectionInfo,
  type CountOptions,
  type Db,
  Decimal128,
  type DeleteResult,
  type Document,
  type Filter,
  type FilterOperators,
  type FindCursor,
  type FindOneAndUpdateOptions,
  type FindOptions,
  type IndexDescription,
  type IndexOptions,
  type InferIdType,
  Long,
  type MatchKeysAndValues,
  MongoBulkWriteError,
  type MongoClient,
  MongoErrorLabel,
  MongoServerError,
  ObjectId,
  type OptionalId,
  type OptionalUnlessRequiredId,
  type PushOperator,
  ReadConcern,
  ReadPreference,
  ReturnDocument,
  type Sort,
  type SortDirection,
  type StrictFilter,
  type TransactionOptions,
  type UpdateFilter,
  type UpdateOneModel,
  type UpdateResult,
  type WithId,
  type WithoutId,
  type WithTransactionCallback,
  WriteConcern,
  type WriteError,
} from 'mongodb';

interface Entity {
  _id: ObjectId;
  version: number;
  deletedAt?: Date | null;
}

enum Tier {
  Basic = 'basic',
  Trade = 'trade',
}

interface Customer extends Entity {
  email: string;
  tier: Tier;
  address?: { city: string; postcode: string };
  points: Long | number;
}

interface Product {
  _id: string;
  name: string;
  price: number;
  tags: string[];
  stock: Record<string, number>;
  reviews?: { stars: number; text?: string }[];
}

interface Order {
  _id?: ObjectId;
  customerId: ObjectId;
  status: 'open' | 'paid' | 'cancelled';
  lines: { sku: string; qty: number }[];
  total: Decimal128;
  placedAt: Date;
}

class Repository<T extends Entity> {
  protected readonly collection: Collection<T>;

  constructor(db: Db, name: string) {
    this.collection = db.collection<T>(name);
  }

  async add(entity: OptionalUnlessRequiredId<T>): Promise<InferIdType<T>> {
    return (await this.collection.insertOne(entity)).insertedId;
  }

  byId(id: ObjectId): Promise<WithId<T> | null> {
    return this.collection.findOne({ _id: id } as Filter<T>);
  }

  list(filter: Filter<T> = {}, options?: FindOptions): Promise<WithId<T>[]> {
    return this.collection.find({ ...filter, deletedAt: null }, options).toArray();
  }

  count(filter: Filter<T>, options?: CountOptions): Promise<number> {
    return this.collection.countDocuments(filter, options);
  }

  patch(filter: Filter<T>, fields: Partial<T>): Promise<UpdateResult<T>> {
    return this.collection.updateOne(filter, { $set: fields });
  }

  modify(id: ObjectId, update: UpdateFilter<T>): Promise<WithId<T> | null> {
    const options: FindOneAndUpdateOptions = { returnDocument: ReturnDocument.AFTER };
    return this.collection.findOneAndUpdate({ _id: id } as Filter<T>, update, options);
  }

  retire(id: ObjectId, deletedAt: Date): Promise<UpdateResult> {
    return this.collection.updateOne({ _id: id } as Filter<T>, { $set: { deletedAt } } as UpdateFilter<T>);
  }

  replace(filter: Filter<T>, entity: WithoutId<T>): Promise<UpdateResult | Document> {
    return this.collection.replaceOne(filter, entity, { upsert: false });
  }

  remove(filter: Filter<T>): Promise<DeleteResult> {
    return this.collection.deleteMany(filter);
  }
}

interface Search {
  words?: string;
  minPrice?: number;
  maxPrice?: number;
  anyTag?: readonly string[];
  inStockAt?: string;
  minStars?: number;
  sortBy?: 'price' | 'name';
  direction?: SortDirection;
  page?: number;
}

class Catalogue {
  readonly products: Collection<Product>;

  constructor(db: Db) {
    this.products = db.collection('products', { readPreference: ReadPreference.PRIMARY });
  }

  search({ words, minPrice, maxPrice, anyTag, inStockAt, minStars, sortBy = 'name', direction = 1, page = 0 }: Search) {
    const filter: Filter<Product> = {};
    if (words) filter.$text = { $search: words };
    const price: FilterOperators<number> = {};
    if (minPrice !== undefined) price.$gte = minPrice;
    if (maxPrice !== undefined) price.$lte = maxPrice;
    if (Object.keys(price).length > 0) filter.price = price;
    if (anyTag) {
      filter.$or = [];
      for (const tag of anyTag) filter.$or.push({ tags: tag });
    }
    if (inStockAt) filter.$and = [{ [`stock.${inStockAt}`]: { $gt: 0 } }];
    if (minStars) filter['reviews.stars'] = { $gte: minStars };
    const sort: Sort = { [sortBy]: direction, _id: 1 };
    const cursor: FindCursor<WithId<Product>> = this.products.find(filter).sort(sort);
    return cursor
      .skip(page * 3)
      .limit(3)
      .project<Pick<Product, '_id' | 'price'>>({ price: 1 })
      .toArray();
  }

  matching(fields: Record<string, unknown>, more: Document) {
    const conditions: Filter<Product>[] = [fields, more];
    return this.products.distinct('_id', { $and: conditions });
  }

  byField<Key extends 'name' | '_id'>(key: Key, value: string) {
    return this.products.findOne<{ name: string }>({ [key]: value }, { projection: { _id: 0, name: 1 } });
  }

  edit(sku: string, { name, price }: Partial<Product>, tag?: string) {
    const $set: Partial<Product> = {};
    if (name) $set.name = name;
    if (price) $set.price = price;
    const update: UpdateFilter<Product> = { $set };
    if (tag) update.$addToSet = { tags: tag };
    return this.products.updateOne({ _id: sku }, update);
  }

  writeOff(sku: string, depot: string) {
    return this.products.updateOne({ _id: sku }, { $set: { [`stock.${depot}`]: 0, name: `${sku} (ended)` } });
  }

  relabel(filter: StrictFilter<Product>, fields: MatchKeysAndValues<Product>, $push: PushOperator<Product>) {
    return this.products.updateMany(filter as Filter<Product>, { $set: fields, $push });
  }

  restock(depot: string, deliveries: [sku: string, qty: number][]) {
    const operations: AnyBulkWriteOperation<Product>[] = deliveries.map(([sku, qty]) => {
      const updateOne: UpdateOneModel<Product> = {
        filter: { _id: sku },
        update: { $inc: { [`stock.${depot}`]: qty }, $setOnInsert: { name: sku, price: 0, tags: [] } },
        upsert: true,
      };
      return { updateOne };
    });
    return this.products.bulkWrite(operations, { ordered: false });
  }

  review(sku: string, stars: number) {
    return this.products.findOneAndUpdate(
      { _id: sku },
      { $push: { reviews: { $each: [{ stars }], $sort: { stars: -1 }, $slice: 2 } } },
      { returnDocument: 'after', includeResultMetadata: true, projection: { reviews: 1 } },
    );
  }
}

async function prepare(db: Db): Promise<string[]> {
  const $jsonSchema = { required: ['email'], properties: { email: { bsonType: 'string', pattern: '@' } } };
  if (!(await db.listCollections({ name: 'customers' }, { nameOnly: true }).hasNext())) {
    await db.createCollection<Customer>('customers', { validator: { $jsonSchema }, validationLevel: 'strict' });
  }
  await db.createCollection('orders', { changeStreamPreAndPostImages: { enabled: true } });
  await db.createCollection('audit', { capped: true, size: 4096, max: 3 });
  const unique: IndexOptions = { unique: true, background: true, collation: { locale: 'en', strength: 2 } };
  const indexes: IndexDescription[] = [{ key: { name: 'text' }, textIndexVersion: 3 }, { key: { tags: 1, price: -1 } }];
  return [
    await db.collection('customers').createIndex({ email: 1 }, unique, { comment: 'schema' }),
    await db.createIndex('orders', ['customerId', 'placedAt']),
    ...(await db.collection('products').createIndexes(indexes)),
  ];
}

const DURABLE: TransactionOptions = {
  readPreference: ReadPreference.primary,
  readConcern: new ReadConcern('snapshot'),
  writeConcern: new WriteConcern('majority'),
};

async function atomically<T>(client: MongoClient, work: WithTransactionCallback<T>): Promise<T> {
  await using session = client.startSession();
  return await session.withTransaction(work, DURABLE);
}

async function checkOut(db: Db, order: OptionalId<Order>, session: ClientSession): Promise<ObjectId> {
  const { insertedId } = await db.collection<Order>('orders').insertOne(order, { session });
  for (const { sku, qty } of order.lines) {
    const { modifiedCount } = await db
      .collection<Product>('products')
      .updateOne({ _id: sku, 'stock.north': { $gte: qty } }, { $inc: { 'stock.north': -qty } }, { session });
    const seen = await db.collection<Order>('orders').countDocuments({ 'lines.sku': sku }, { session });
    if (modifiedCount === 0) throw new Error(`${sku} is sold out, with ${seen} orders`);
  }
  return insertedId;
}

function salesReport(db: Db) {
  const options: AggregateOptions = { allowDiskUse: true, maxTimeMS: 60_000 };
  const pipeline: Document[] = [
    { $match: { status: { $ne: 'cancelled' } } },
    { $unwind: '$lines' },
    { $lookup: { from: 'products', localField: 'lines.sku', foreignField: '_id', as: 'product' } },
    { $group: { _id: '$lines.sku', revenue: { $sum: { $multiply: ['$lines.qty', { $first: '$product.price' }] } } } },
  ];
  return db.collection<Order>('orders').aggregate<{ _id: string; revenue: number }>(pipeline, options).sort({ _id: 1 });
}

function describe(error: unknown): unknown {
  if (error instanceof MongoBulkWriteError) {
    const failures = ([] as WriteError[]).concat(error.writeErrors).map(({ index, code }) => ({ index, code }));
    return { failures, inserted: error.result.insertedCount, concern: error.result.getWriteConcernError() };
  }
  if (!(error instanceof MongoServerError)) return (error as Error).message;
  const isTransient = error.hasErrorLabel(MongoErrorLabel.TransientTransactionError);
  return { name: error.name, code: error.code, keyPattern: error.keyPattern, index: error.index, isTransient };
}

const id = (n: number) => ObjectId.createFromTime(n);
const day = (n: number) => new Date(Date.UTC(2024, 0, n));

/** Uses all of the above, and returns what each step gave. */
export async function tradeForADay(db: Db): Promise<Record<string, unknown>> {
  const seen: Record<string, unknown> = {};
  seen.healthy = (await db.admin().ping()).ok;
  seen.indexes = await prepare(db);

  const customers = new Repository<Customer>(db, 'customers');
  const customer = (n: number, email: string): Customer => ({
    _id: id(n),
    email,
    version: 1,
    tier: Tier.Basic,
    points: 0,
  });
  seen.added = await customers.add(customer(1, 'buying@example.com'));
  await customers.add(customer(2, 'stores@example.org'));
  seen.duplicate = await customers.add(customer(3, 'BUYING@example.com')).catch(describe);
  seen.invalid = await customers.add(customer(4, 'no address')).catch(describe);
  seen.patched = await customers.patch({ email: /^stores/ }, { address: { city: 'Leeds', postcode: 'LS1' } });
  seen.modified = await customers.modify(id(2), {
    $set: { tier: Tier.Trade },
    $inc: { version: 1, points: Long.fromString('9007199254740993') },
  });
  seen.replaced = await customers.replace(
    { _id: id(1) },
    { email: 'a@example.com', tier: Tier.Basic, version: 2, points: 1 },
  );
  seen.retired = await customers.retire(id(1), day(2));
  seen.active = await customers.list({ 'address.city': { $exists: true } }, { sort: [['email', 'asc']] });
  seen.counted = await customers.count({ tier: { $in: [Tier.Basic, Tier.Trade] } }, { limit: 5 });
  seen.nobody = await customers.byId(id(9));

  const catalogue = new Catalogue(db);
  const stocked = ['green tea', 'black tea', 'tea pot', 'mug', 'kettle'].map<Product>((name, i) => ({
    _id: name.replace(' ', '-'),
    name,
    price: 2.5 + i * 4,
    tags: i < 2 ? ['leaf'] : ['ware'],
    stock: { north: i },
  }));
  seen.stocked = await catalogue.products.insertMany(stocked.slice(0, 3));
  seen.overlap = await catalogue.products.insertMany(stocked.slice(1), { ordered: false }).catch(describe);
  seen.restocked = {
    ...(await catalogue.restock('south', [
      ['mug', 4],
      ['cosy', 2],
    ])),
  };
  seen.edited = await catalogue.edit('cosy', { price: 7 }, 'wool');
  seen.writtenOff = await catalogue.writeOff('tea-pot', 'north');
  seen.relabelled = await catalogue.relabel({ tags: ['leaf'] }, { 'stock.west': 1 }, { tags: 'dry' });
  for (const stars of [3, 5, 4]) {
    const { value, lastErrorObject, ok } = await catalogue.review('mug', stars);
    seen.reviewed = { value, lastErrorObject, ok };
  }
  seen.searches = await Promise.all([
    catalogue.search({ words: 'teas', inStockAt: 'north' }),
    catalogue.search({ minPrice: 3, maxPrice: 15, sortBy: 'price', direction: 'desc' }),
    catalogue.search({ anyTag: ['ware', 'wool'], page: 1 }),
    catalogue.search({ minStars: 5 }),
    catalogue.matching({ tags: 'ware' }, { price: { $lt: 15 } }),
    catalogue.byField('name', 'mug'),
  ]);

  const orders = db.collection<Order>('orders');
  await using changes = orders.watch<Order, ChangeStreamInsertDocument<Order> | ChangeStreamUpdateDocument<Order>>([], {
    fullDocument: 'required',
    maxAwaitTimeMS: 10,
  });
  await changes.tryNext();
  for (const [n, qty] of [3, 3, 1].entries()) {
    const lines = [{ sku: 'kettle', qty }];
    const total = Decimal128.fromString((qty * 18.5).toFixed(2));
    const order: Order = { _id: id(10 + n), customerId: id(2), status: 'open', lines, total, placedAt: day(3 + n) };
    seen[`order ${n}`] = await atomically(db.client, (session) => checkOut(db, order, session)).catch(describe);
  }
  seen.paid = await orders.updateOne(
    { placedAt: { $lt: day(4) } },
    { $set: { status: 'paid', 'lines.$[large].qty': 2 } },
    { arrayFilters: [{ 'large.qty': { $gt: 2 } }] },
  );
  const events: unknown[] = [];
  for await (const change of changes) {
    const fields = change.operationType === 'update' && change.updateDescription.updatedFields?.status;
    events.push([change.operationType, change.documentKey._id, change.fullDocument?.total, fields]);
    if (events.length === 3) break;
  }
  seen.events = events;

  await using report = salesReport(db);
  seen.report = [await report.next(), await report.hasNext()];
  for (let n = 0; n < 5; n++) await db.collection('audit').insertOne({ n });
  seen.audit = await db
    .collection('audit')
    .find({}, { allowPartialResults: false })
    .map(({ n }) => n)
    .toArray();
  const collections = await db.listCollections<CollectionInfo>({}, { authorizedCollections: true }).toArray();
  seen.collections = collections.map(({ name, options }) => [name, options?.capped]).sort();
  seen.productIndexes = await catalogue.products.indexes();
  seen.removed = await customers.remove({ deletedAt: { $type: 'date' } });
  seen.products = await catalogue.products.find().sort('_id', 1).toArray();
  return seen;
}
