// Compiled, never run: more that the driver's types accept, and so satcheldb's must.
import {
  type AggregationCursor,
  Binary,
  type BulkWriteResult,
  type ChangeStream,
  type ChangeStreamDocument,
  type Collection,
  type Db,
  type Document,
  type Filter,
  type FindOptions,
  GridFSBucket,
  type GridFSFile,
  type InsertOneResult,
  type ModifyResult,
  MongoError,
  MongoNetworkError,
  ObjectId,
  type OptionalId,
  type ResumeToken,
  type UpdateFilter,
  UUID,
  type WithId,
} from 'mongodb';

// biome-ignore lint/suspicious/noExplicitAny: apps do
type Any = any;
const is = <T>(value: T) => value;

interface Comment {
  author: ObjectId;
  text: string;
  replies: Comment[];
}
interface Post {
  _id?: ObjectId;
  title: string;
  draft?: boolean;
  views: number;
  edited: Date | null;
  tags: readonly string[];
  comments: Comment[];
  place?: { type: 'Point'; coordinates: [number, number] };
  settings: Record<string, unknown>;
  votes: { [user: string]: { score: number } };
  content: { kind: 'text'; body: string } | { kind: 'link'; url: string };
  token?: UUID;
  thumbnail?: Binary;
  extra?: Any;
}
interface Loose extends Document {
  name: string;
}

declare const db: Db;
declare const post: Post;
declare const stored: WithId<Post>;
declare const id: ObjectId;
declare const ids: readonly ObjectId[];
declare const text: string;
declare const maybe: string | undefined;
declare const anyRecord: Record<string, Any>;
declare const document: Document;
const posts = db.collection<Post>('posts');

// Handles
is<Collection<Any>>(posts);
is<Collection<Post>>(db.collection('posts'));
is<Collection<Post>>(await db.createCollection('posts'));
is<Collection<OptionalId<Post>>>(db.collection<OptionalId<Post>>('posts'));
db.collection<Any>('any').updateOne({ 'a.b': 1 }, { $set: { c: 1 }, $inc: { d: 1 }, $push: { e: 1 } as Any });
db.collection<Loose>('loose').updateOne({ name: 'a', other: 1 }, { $set: { name: 'b', 'more.deep': 1 } });

// Filters
posts.find(anyRecord);
posts.find(document);
posts.find(is<Filter<Document>>({}));
posts.find(is<Filter<Any>>({}));
posts.find(is<Partial<Post>>({}));
posts.find(maybe ? { title: maybe } : {});
posts.find({ ...(maybe && { title: maybe }), ...(text ? { views: 1 } : {}), draft: { $ne: true } });
posts.find({ _id: { $in: ids, $nin: [id] }, edited: null, token: new UUID(), thumbnail: new Binary() });
posts.find({ _id: stored._id, title: { $regex: new RegExp(text, 'i') }, edited: { $ne: null, $lte: new Date() } });
posts.find({ $or: text.split(' ').map((word) => ({ title: { $regex: word, $options: 'i' } })) });
posts.find({ $and: [{ $or: [{ draft: false }, { draft: { $exists: false } }] }, { tags: { $in: ['a', /b/] } }] });
posts.find({ 'comments.replies.author': id, 'comments.0': { $exists: true }, 'votes.a.score': { $gt: 0 } });
posts.find({ 'content.kind': 'link', 'content.url': /^https/, 'settings.a.b': 1, 'extra.a': [], tags: [] });
posts.find({ comments: { $not: { $elemMatch: { author: id } } }, tags: { $elemMatch: { $eq: 'a' } } });
posts.find({ place: { $near: { $geometry: { type: 'Point', coordinates: [0, 0] }, $maxDistance: 5 } } });
posts.find({ $expr: { $gt: ['$views', 1] }, $comment: 'why' });
const byTitle = { title: text, views: { $gt: 1 } };
posts.countDocuments(byTitle);

// Updates
const { _id, ...fields } = stored;
posts.updateOne({ _id }, { $set: fields });
posts.updateOne({ _id }, { $set: post }, { upsert: true });
posts.updateOne({ _id }, { $set: { ...is<Partial<Post>>({}), edited: new Date() }, $setOnInsert: { _id } });
posts.updateOne({ _id }, { $set: anyRecord, $unset: { draft: 1, 'settings.a': true, place: '' } });
posts.updateOne({ _id }, { $set: document });
posts.updateOne({ _id }, { $set: is<Record<string, unknown>>({}) });
posts.updateOne({ _id }, document);
posts.updateOne({ _id }, { $set: { [`votes.${text}`]: { score: 1 }, 'comments.$.text': text, edited: null } });
posts.updateOne({ _id }, { $inc: { [`votes.${text}.score`]: 1, views: -1 }, $max: { edited: new Date() } });
posts.updateOne({ _id }, { $inc: { 'votes.a.score': 1 }, $currentDate: { edited: true } });
posts.updateOne({ _id }, { $pull: { tags: { $in: ['a'] }, comments: { author: id } } });
posts.updateOne({ _id }, { $push: { 'comments.$.replies': { author: id, text, replies: [] } } });
posts.replaceOne({ _id }, stored);
const update: UpdateFilter<Post> = {};
update.$set = { ...update.$set, title: text };
update.$inc = { views: 1 };
posts.updateMany({}, update);

// Results
is<InsertOneResult<Post>>(await posts.insertOne(post)).insertedId.toHexString();
is<ObjectId[]>(Object.values((await posts.insertMany([post])).insertedIds));
is<Post | null>(await posts.findOne({ _id }, is<FindOptions>({ projection: { title: 1 } })));
is<Post[]>(await posts.find().toArray());
is<ObjectId | null>((await posts.updateOne({}, update)).upsertedId);
is<ModifyResult<Post>>(await posts.findOneAndDelete({}, { includeResultMetadata: true }));
is<BulkWriteResult>(await posts.bulkWrite(ids.map((_id) => ({ deleteOne: { filter: { _id } } }))));
is<AggregationCursor<{ n: number }>>(posts.aggregate([{ $count: 'n' }]));
is<{ n: number }[]>(await posts.aggregate().match({}).group<{ n: number }>({ _id: null }).toArray());
is<string[]>(await posts.distinct('title', { draft: false }));
is<ObjectId>((await db.collection('things').insertOne({ a: 1 })).insertedId);
is<GridFSFile[]>(await new GridFSBucket(db, { bucketName: 'b' }).find({ _id: new ObjectId(text) }).toArray());
is<ChangeStream<Post>>(posts.watch([], { resumeAfter: is<ResumeToken>(document.token) })).on(
  'change',
  (change: ChangeStreamDocument<Post>) => 'fullDocument' in change && change.fullDocument?.title,
);
posts.findOne().catch((error) => error instanceof MongoNetworkError || (error instanceof MongoError && error.code));

// Generic code
export async function page<T extends Document>(collection: Collection<T>, filter: Filter<T>, after?: ObjectId) {
  const query = (after ? { $and: [filter, { _id: { $gt: after } }] } : filter) as Filter<T>;
  const rows = await collection.find(query).sort({ _id: 1 }).toArray();
  return { rows, last: rows.at(-1)?._id, total: await collection.countDocuments(filter) };
}
is<string>((await page(posts, { draft: false })).rows[0].title);
