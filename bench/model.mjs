// The right answers, from a plain array. Its methods are also the interface of the adapters in stores/,
// each of which has those that its store can do.
import { random } from './orders.mjs';

export class Model {
  /** @type {Map<string, import('./orders.mjs').Order>} */
  byId = new Map();

  all = () => [...this.byId.values()];
  insertOne = (order) => void this.byId.set(order._id, order);
  insertMany = (orders) => void orders.forEach(this.insertOne);
  updateOne = ({ id, revision }) => void Object.assign(this.byId.get(id), { revision });
  updateWatched = this.updateOne;

  updateByStatus({ status, revision }) {
    for (const order of this.withStatus(status)) order.revision = revision;
  }

  deleteByStatus(status) {
    for (const order of this.withStatus(status)) this.byId.delete(order._id);
  }

  get = (id) => this.byId.get(id);
  range = ({ from, to }) => this.all().filter(({ total }) => total >= from && total < to);
  newest = (status) => newest(this.withStatus(status));
  count = (status) => this.withStatus(status).length;
  inCity = (city) => this.all().filter(({ customer }) => customer.city === city);
  matching = (pattern) => matching(this.all(), pattern);
  sumByStatus = (field) => sumByStatus(this.all(), field);
  writeFile() {}
  readFile = (seed) => fileBytes(seed);

  withStatus = (status) => this.all().filter((order) => order.status === status);
}

// The loops below also stand in for the operators that Dexie and LokiJS lack.

export const newest = (orders) => orders.sort((a, b) => b.placedAt - a.placedAt).slice(0, 20);

export function matching(orders, pattern) {
  const regex = new RegExp(pattern);
  return orders.filter(({ note }) => regex.test(note));
}

export function sumByStatus(orders, field) {
  const groups = new Map();
  for (const order of orders) {
    let group = groups.get(order.status);
    if (!group) {
      group = { _id: order.status, sum: 0 };
      groups.set(order.status, group);
    }
    group.sum += order[field];
  }
  return [...groups.values()];
}

/** 64 MB that do not compress. */
export function fileBytes(seed) {
  const [below, words] = [random(seed), new Uint32Array(16 << 20)];
  for (let i = 0; i < words.length; i++) words[i] = below(2 ** 32);
  return words.buffer;
}
