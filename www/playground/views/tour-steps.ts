import type { Look } from '../results/answer';
import { href } from '../state/route';

export interface TourStep {
  title: string;
  /** Paragraphs, with `code` in backticks. */
  text: string[];
  code: string;
  look?: Look;
  link?: { name: string; href: string; isNewTab?: boolean };
}

export const STEPS: TourStep[] = [
  {
    title: 'A shop in your browser',
    text: [
      'satcheldb is MongoDB’s API on an engine that runs in this page and stores to IndexedDB. Nothing here goes to a server.',
      'This step makes the sample’s `orders` and `products` afresh. Every step is yours to edit: try `loadSample(100000)`.',
    ],
    code: 'loadSample()\ndb.orders.find()',
    look: { view: 'table' },
  },
  {
    title: 'Queries',
    text: [
      'Filters reach into nested documents and arrays, with MongoDB’s operators and MongoDB’s answers.',
      'Type `$` or the start of a field’s name to see what fits. Click a row of the tree to unfold it.',
    ],
    code: `db.orders.find({
  "ship.city": { $in: ["Lisbon", "Osaka"] },
  items: { $elemMatch: { sku: /^LEA/, qty: { $gte: 3 } } },
}).sort({ total: -1 })`,
    look: { view: 'tree' },
  },
  {
    title: 'Updates',
    text: [
      'An update changes fields in place, and is on disk by the time that it answers. Reload the page to check.',
      'You can also edit a document by hand, with the pencil at the end of its row.',
    ],
    code: `db.products.updateMany(
  { category: "bags" },
  { $inc: { stock: 25 }, $set: { onSale: true } },
)
db.products.find({ onSale: true })`,
    look: { view: 'table' },
  },
  {
    title: 'Aggregation',
    text: [
      'A pipeline passes documents through stages. This one sums a year of orders by month.',
      'Any grouped result can be drawn. Try grouping by `"$ship.city"` instead.',
    ],
    code: `db.orders.aggregate([
  { $match: { status: { $ne: "returned" } } },
  { $group: {
    _id: { $dateToString: { date: "$placedAt", format: "%Y-%m" } },
    revenue: { $sum: "$total" },
    orders: { $count: {} },
  } },
  { $sort: { _id: 1 } },
])`,
    look: { view: 'chart' },
  },
  {
    title: 'Without an index',
    text: [
      'To find a few large orders, the engine has to read all of them and then sort. The plan shows each stage with its count.',
    ],
    code: `db.orders.dropIndexes()
db.orders.find({ total: { $gt: 1400 } }).sort({ total: -1 })`,
    look: { view: 'plan' },
  },
  {
    title: 'With an index',
    text: [
      'The same query now reads only the documents that it returns, and they come already sorted.',
      'The profiler finds the queries that need this.',
    ],
    code: `db.orders.createIndex({ total: 1 })
db.orders.find({ total: { $gt: 1400 } }).sort({ total: -1 })`,
    look: { view: 'plan' },
    link: { name: 'Open the profiler', href: href('profiler') },
  },
  {
    title: 'Tailing a capped log',
    text: [
      'A capped collection keeps only its newest documents. A tailable cursor stays open at its end, like `tail -f`.',
      'In the sidebar, `activity` stops growing at 20. Press Stop when you have seen enough.',
    ],
    code: `db.activity.drop()
db.createCollection("activity", { capped: true, size: 100000, max: 20 })
var n = 0
function log(event) { db.activity.insertOne({ _id: ++n, event, at: new Date() }) }
log("shop opened")
var timer = setInterval(() => log("packed order " + n), 400)
db.activity.find().tailable()`,
    look: { view: 'table' },
  },
  {
    title: 'Documents that expire',
    text: [
      'A TTL index removes each document some time after its date. These carts last between 3 and 18 seconds.',
      'The result is live, so you see them go. An expired document is never returned, however long the tab has slept.',
    ],
    code: `db.carts.createIndex({ until: 1 }, { expireAfterSeconds: 0 })
for (const n of [1, 2, 3, 4, 5, 6]) {
  db.carts.save({ _id: n, items: n % 3 + 1, until: new Date(Date.now() + n * 3000) })
}
db.carts.find()`,
    look: { view: 'table', isLive: true },
  },
  {
    title: 'Files',
    text: [
      'GridFS keeps files of any size beside your documents. This step draws a picture and stores it.',
      'Under Files you can look at it, and add your own photos, sound or video.',
    ],
    code: `var canvas = new OffscreenCanvas(640, 400), pen = canvas.getContext("2d")
for (let i = 0; i < 16; i++) {
  pen.fillStyle = \`hsl(\${10 + i * 3} 80% \${38 + i * 3}%)\`
  pen.fillRect(i * 40, 0, 40, 400)
}
db.getBucket().upload("swatches.png", await canvas.convertToBlob())
db.fs.files.find()`,
    look: { view: 'tree' },
    link: { name: 'Open Files', href: href('files') },
  },
  {
    title: 'A second tab',
    text: [
      'Every tab shares the database, with nothing to set up. Open the products in a second tab, and put it beside this one.',
      'Then run this step, or edit a product over there. Both tabs follow at once.',
    ],
    code: `db.products.updateMany({ name: /satchel/ }, { $inc: { stock: -1 } })
db.products.find()`,
    look: { view: 'table', isLive: true },
    link: { name: 'Open a second tab', href: href('data', 'sample', 'products'), isNewTab: true },
  },
];
