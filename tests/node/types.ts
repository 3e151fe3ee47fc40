// Compiled, never run: each line under @ts-expect-error must be refused, and every other line accepted.
import {
  type Collection,
  type Db,
  type Document,
  type Filter,
  GridFSBucket,
  Long,
  ObjectId,
  open,
  type UpdateFilter,
  type WithId,
} from 'satcheldb';

interface Order {
  total: number;
  state: 'new' | 'paid';
  placed: Date;
  note?: string;
  tags: string[];
  customer: { name: string; address?: { city: string; zip: number } };
  items: { sku: string; qty: number; parts: { name: string; sizes: number[] }[] }[];
  counts: Record<string, number>;
  extra: Document;
}
interface Folder {
  _id: string;
  name: string;
  children: Folder[];
  parent?: Folder;
}
type Shape = { kind: 'circle'; radius: number } | { kind: 'square'; side: number };

const is = <T>(value: T) => value;
declare const order: Order;

const db = open<{ orders: Order; folders: Folder }>('shop', {
  collections: { orders: { indexes: [{ key: { total: 1 } }] } },
});
const orders = db.collection('orders');
const folders = db.collection('folders');
const shapes = db.collection<Shape>('shapes');
const loose = open('any').collection('things');
new GridFSBucket(db).find({ filename: /png$/, 'metadata.owner.name': 'a' });
is<Db>(db);

// Results
is<WithId<Order> | null>(await orders.findOne({ _id: new ObjectId() }));
is<number[]>(
  await orders
    .find()
    .map((o) => o.total)
    .toArray(),
);
is<ObjectId>((await orders.insertOne(order)).insertedId);
is<number>((await orders.insert([order])).insertedCount);
is<string | undefined>((await folders.findOne())?._id);
is<string[]>(await orders.distinct('tags'));
is<number | undefined>((await orders.findOneAndUpdate({}, { $inc: { total: 1 } }, { upsert: true }))?.total);
is<number | undefined>((await orders.findOneAndDelete({}, { includeResultMetadata: true })).value?.total);
is<{ n: number }[]>(await orders.aggregate<{ n: number }>([{ $count: 'n' }]).toArray());
// @ts-expect-error a missing field
orders.insertOne({ total: 1 });
// @ts-expect-error a required id
folders.insertOne({ name: 'a', children: [] });
// @ts-expect-error a misspelt field of a result
(await orders.findOne())?.totl;

// Filters
orders.find({ total: { $gt: 1, $lt: Long.fromInt(9) }, state: { $in: ['new'] }, note: null, tags: /^a/ });
orders.find({ 'customer.address.city': { $regex: '^A', $options: 'i' }, 'items.qty': 1, 'items.0.sku': 'a' });
orders.find({ items: { $elemMatch: { qty: { $gt: 1 }, 'parts.sizes': 3 } }, tags: { $all: ['a'], $size: 2 } });
orders.find({ $or: [{ 'counts.x': { $gte: 1 } }, { 'extra.a.b': [1] }], placed: { $not: { $lt: new Date() } } });
folders.find({ 'children.children.name': 'a', 'parent.parent.parent.parent.parent.parent.parent.name': 'b' });
shapes.find({ kind: 'circle', radius: { $gt: 1 } });
loose.find({ _id: 1, 'any.path': { $gt: 'thing' }, $or: [{ a: 1 }] });
// @ts-expect-error a misspelt field
orders.find({ totl: 1 });
// @ts-expect-error a misspelt field beside a good one
orders.findOne({ total: 1, 'customer.nme': 'a' });
// @ts-expect-error a misspelt field under $or
orders.find({ $or: [{ totl: 1 }] });
// @ts-expect-error a misspelt field under $elemMatch
orders.find({ items: { $elemMatch: { qt: 1 } } });
// @ts-expect-error a misspelt operator
orders.find({ total: { $greater: 1 } });
// @ts-expect-error a wrong type
orders.find({ total: '1' });
// @ts-expect-error a wrong type at a path
orders.find({ 'items.qty': { $gt: 'a' } });
// @ts-expect-error a value outside the union
orders.find({ state: 'payed' });
// @ts-expect-error a pattern for a number
orders.find({ total: /1/ });
// @ts-expect-error a string for an ObjectId
orders.deleteOne({ _id: 'abc' });
// @ts-expect-error a wrong type at a position, beside a good field
orders.find({ total: 1, 'items.0.qty': 'a' });
// @ts-expect-error a wrong type under a key of a record
orders.find({ total: 1, 'counts.x': 'a' });
// @ts-expect-error a wrong type at a position, under $or
orders.find({ $or: [{ total: 1, 'items.0.qty': 'a' }] });
// @ts-expect-error a misspelt field past a position
orders.find({ total: 1, 'items.0.qt': 1 });
// @ts-expect-error a misspelt field in a count
orders.countDocuments({ stat: 'new' });
// @ts-expect-error a wrong type in a list
orders.deleteMany({ total: { $in: [1, '2'] } });
// @ts-expect-error a string for a date
orders.find({ placed: { $gte: '2024-01-01' } });
// @ts-expect-error a misspelt field in a search
orders.search('tea', { filter: { stat: 'new' } });
// @ts-expect-error a misspelt field in a transaction
db.transaction((tx) => tx.collection('orders').findOne({ totl: 1 }));
// @ts-expect-error a misspelt field in a live query
db.live((db) => db.collection('orders').findOne({ totl: 1 }));

// Updates
orders.updateOne({}, { $set: { 'customer.name': 'a', 'items.$.qty': 1, 'counts.x': 2 }, $inc: { 'items.$[].qty': 1 } });
orders.updateMany({}, { $push: { tags: { $each: ['a'], $slice: -3 } }, $pull: { items: { qty: { $lt: 1 } } } });
orders.updateOne({}, { $set: { 'items.$[i].parts.$[p].name': 'a' }, $addToSet: { 'items.0.parts.0.sizes': 1 } });
orders.updateOne({}, { $set: { 'items.$[i].parts.$[p].sizes.$[s]': 1 } });
orders.updateOne({}, { $unset: { note: '' }, $currentDate: { placed: true }, $pop: { tags: 1 }, $pull: { tags: 'a' } });
orders.updateOne({}, [{ $set: { total: { $add: ['$total', 1] } } }]);
orders.bulkWrite([{ insertOne: { document: order } }, { updateOne: { filter: {}, update: { $inc: { total: 1 } } } }]);
loose.updateOne({}, { $set: { a: 1 }, $inc: { 'b.c': 1 }, $push: { d: { e: 1 } }, $pull: { f: { $gt: 1 } } });
loose.insertMany([{ _id: 1 }, { a: 1 }]);
// @ts-expect-error a misspelt field
orders.updateOne({}, { $set: { totl: 1 } });
// @ts-expect-error a wrong type
orders.updateOne({}, { $set: { 'items.$.qty': 'a' } });
// @ts-expect-error $inc on text
orders.updateOne({}, { $inc: { note: 1 } });
// @ts-expect-error $push on a number
orders.updateOne({}, { $push: { total: 1 } });
// @ts-expect-error a wrong element
orders.updateOne({}, { $push: { tags: 1 } });
// @ts-expect-error a wrong type at a position, beside a good field
orders.updateOne({}, { $set: { total: 1, 'items.$.qty': 'a' } });
// @ts-expect-error a wrong type under a key of a record, beside a good field
orders.updateOne({}, { $set: { total: 1, 'counts.x': 'a' }, $inc: { total: 1 } });
// @ts-expect-error a misspelt field beside a good one
orders.updateOne({}, { $set: { total: 1, 'customer.nme': 'a' } });
// @ts-expect-error a misspelt field to remove
orders.updateOne({}, { $unset: { nte: '' } });
// @ts-expect-error a misspelt operator
orders.updateOne({}, { $set: { total: 1 }, $incr: { total: 1 } });
// @ts-expect-error a value outside the union
orders.findOneAndUpdate({}, { $set: { state: 'payed' } });
// @ts-expect-error a misspelt field in a bulk write
orders.bulkWrite([{ updateOne: { filter: { totl: 1 }, update: { $inc: { total: 1 } } } }]);
// @ts-expect-error a wrong type in a bulk write
orders.bulkWrite([{ updateMany: { filter: {}, update: { $set: { total: '1' } } } }]);
// @ts-expect-error no operator
orders.updateOne({}, { total: 1 });
// @ts-expect-error a misspelt option
orders.createIndex({ placed: 1 }, { expireAfterSecs: 1 });

// Code that is generic over the document type
export const first = <T extends Document>(collection: Collection<T>, filter: Filter<T>) => collection.findOne(filter);
export const all = <T extends Document>(collection: Collection<T>) => collection.find({}).toArray();
first(orders, { total: 1 });
declare const filter: Filter<Order>;
declare const change: UpdateFilter<Order>;
orders.find(filter);
orders.findOneAndUpdate({ $and: [filter] }, change);
// @ts-expect-error a misspelt field, through generic code
first(orders, { totl: 1 });

// Keys that are computed, and filters that are built up
declare const key: string;
orders.find({ [key]: 'a', total: 1 });
orders.updateOne({}, { $set: { [`items.${key}.qty`]: 1 }, $inc: { [`counts.${key}`]: 1 }, $unset: { [key]: '' } });
const built: Filter<Order> = {};
built['customer.name'] = /^a/;
// @ts-expect-error a misspelt field
built.totl = 1;
// @ts-expect-error a wrong type
built.total = 'a';
