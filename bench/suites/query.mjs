// Pipelines and search. Each pipeline comes with the plain loop that gives its right answer.
import { checkAnswer } from '../answers.mjs';
import { FIRST_DAY, MAX_TOTAL, STATUSES, TAGS, word } from '../orders.mjs';
import { rows as main, single } from './main.mjs';

const DAY = 86_400_000;
const sum = (list, term) => list.reduce((total, item) => total + term(item), 0);
const total = (orders) => sum(orders, (order) => order.total);
const top = (list, field, limit) =>
  list.sort((a, b) => b[field] - a[field] || (a._id < b._id ? -1 : 1)).slice(0, limit);

function grouped(list, keyOf, summarize) {
  const groups = new Map();
  for (const item of list) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups].map(([_id, members]) => ({ _id, ...summarize(members) }));
}

const pipeline = (title, stages, loop, ordered = true) =>
  single(title, 'aggregate', stages, {
    samples: 9,
    check: (answer, model, _, sample) => checkAnswer(answer, loop(model.all(), sample, model), ordered),
  });

const counted = (members) => ({ orders: members.length });
const countBy = (_id) => ({ $group: { _id, orders: { $sum: 1 } } });
const bucketWidth = (sample) => 5000 + 100 * sample;
const bandStart = (sample) => (sample * 7000) % (MAX_TOTAL - 1000);

/** @type {Record<string, import('./index.mjs').Row>} */
export const rows = {
  group: main.group,
  cities: pipeline(
    'Top cities for one status',
    (sample) => [
      { $match: { status: STATUSES[sample % 10] } },
      { $group: { _id: '$customer.city', revenue: { $sum: '$total' }, average: { $avg: '$total' } } },
      { $sort: { revenue: -1, _id: 1 } },
      { $limit: 10 },
    ],
    (_, sample, model) => {
      const summary = (orders) => ({ revenue: total(orders), average: total(orders) / orders.length });
      const cities = grouped(model.withStatus(STATUSES[sample % 10]), ({ customer }) => customer.city, summary);
      return top(cities, 'revenue', 10);
    },
  ),
  products: pipeline(
    'Best sellers, by $unwind',
    (sample) => [
      { $unwind: '$items' },
      { $group: { _id: '$items.sku', sold: { $sum: '$items.quantity' } } },
      { $sort: { sold: -1, _id: 1 } },
      { $limit: 10 + sample },
    ],
    (orders, sample) => {
      const sold = (items) => ({ sold: sum(items, (item) => item.quantity) });
      const items = orders.flatMap((order) => order.items);
      const products = grouped(items, (item) => item.sku, sold);
      return top(products, 'sold', 10 + sample);
    },
  ),
  months: pipeline(
    'Revenue by month',
    (sample) => [
      { $match: { placedAt: { $gte: FIRST_DAY + sample * DAY } } },
      {
        $group: {
          _id: { $dateToString: { date: { $toDate: '$placedAt' }, format: '%Y-%m' } },
          revenue: { $sum: '$total' },
        },
      },
    ],
    (orders, sample) =>
      grouped(
        orders.filter(({ placedAt }) => placedAt >= FIRST_DAY + sample * DAY),
        ({ placedAt }) => new Date(placedAt).toISOString().slice(0, 7),
        (members) => ({ revenue: total(members) }),
      ),
    false,
  ),
  baskets: pipeline(
    'Largest baskets, by a computed field',
    (sample) => [
      {
        $project: {
          units: { $sum: { $map: { input: '$items', in: { $multiply: ['$$this.quantity', 2 + sample] } } } },
        },
      },
      { $sort: { units: -1, _id: 1 } },
      { $limit: 20 },
    ],
    (orders, sample) => {
      const basket = ({ _id, items }) => ({ _id, units: sum(items, (item) => item.quantity * (2 + sample)) });
      return top(orders.map(basket), 'units', 20);
    },
  ),
  lookup: pipeline(
    '$lookup by id for 1%',
    (sample) => [
      { $match: { total: { $gte: bandStart(sample), $lt: bandStart(sample) + 1000 } } },
      { $lookup: { from: 'orders', localField: 'previous', foreignField: '_id', as: 'earlier' } },
      { $unwind: '$earlier' },
      { $project: { total: 1, earlierTotal: '$earlier.total' } },
    ],
    (_, sample, model) =>
      model
        .range({ from: bandStart(sample), to: bandStart(sample) + 1000 })
        .map(({ _id, total, previous }) => ({ _id, total, earlierTotal: model.get(previous).total })),
    false,
  ),
  facets: pipeline(
    'Facets of one tag',
    (sample) => [
      { $match: { tags: TAGS[sample % 8] } },
      {
        $facet: {
          statuses: [countBy('$status'), { $sort: { orders: -1, _id: 1 } }],
          bands: [countBy({ $floor: { $divide: ['$total', bucketWidth(sample)] } }), { $sort: { orders: -1, _id: 1 } }],
        },
      },
    ],
    (orders, sample) => {
      const tagged = orders.filter(({ tags }) => tags.includes(TAGS[sample % 8]));
      const facet = (keyOf) => top(grouped(tagged, keyOf, counted), 'orders');
      const bands = facet((order) => Math.floor(order.total / bucketWidth(sample)));
      return [{ statuses: facet((order) => order.status), bands }];
    },
  ),
  search: {
    title: 'Search keystroke, mean over a word',
    method: 'search',
    setUp: ['indexText'],
    samples: 15,
    per: 1,
    calls: (sample) => [2, 3, 4, 5, 6, 7].map((length) => word(sample * 173).slice(0, length)),
    // Stores rank differently, so any ten of the matches are right.
    check(answer, model, prefix) {
      const matches = ({ note }) => ` ${note}`.includes(` ${prefix}`);
      const right = new Set(answer.map(({ _id }) => model.get(_id)).filter(matches));
      checkAnswer([answer.length, right.size], Array(2).fill(Math.min(10, model.all().filter(matches).length)), true);
    },
  },
};
