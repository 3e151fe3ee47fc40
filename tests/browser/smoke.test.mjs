// A little of everything that depends on the browser, quick enough to run in each.
import assert from 'node:assert/strict';
import { sharedBrowser, test } from './support.mjs';

const { tabs, another } = await sharedBrowser();

for (const passphrase of [null, 'open sesame']) {
  test(`two tabs share ${passphrase ? 'an encrypted' : 'a'} database, which outlives them`, async () => {
    const connect = async ({ open, name }, passphrase) => {
      globalThis.shop = await open(name, passphrase ? { passphrase } : {}).ready();
      globalThis.orders = shop.collection('orders');
    };
    const [a, b] = await tabs(2);
    for (const tab of [a, b]) await tab.run(connect, passphrase);
    await b.run(async ({ record }) => {
      globalThis.seen = await record(orders.aggregate([{ $group: { _id: null, sum: { $sum: '$n' } } }]));
    });
    const sent = await a.run(async ({ GridFSBucket, range, noise, digest }) => {
      await orders.createIndex({ item: 1 }, { unique: true });
      await orders.insertMany(range(5000, (_id) => ({ _id, item: `Item ${_id}`, n: 0, at: new Date(0) })));
      await new GridFSBucket(shop).upload('photo', new Blob([noise(5e6)]));
      return digest(noise(5e6));
    });
    const count = async () => {
      for (let i = 0; i < 10; i++) {
        await shop.transaction((tx) => tx.collection('orders').updateOne({ _id: 7 }, { $inc: { n: 1 } }));
      }
    };
    await Promise.all([a.run(count), b.run(count)]);
    await b.run(({ until }) => until(() => seen.at(-1)[0]?.sum === 20));
    for (const tab of [a, b]) await tab.close();

    const again = await another();
    await again.run(connect, passphrase);
    const found = await again.run(async ({ GridFSBucket, digest, failure, validate }) => {
      await validate(shop);
      const hour = { $hour: { date: '$at', timezone: 'Asia/Tokyo' } };
      return {
        rows: await orders.find({ item: /^item 7$/i }, { projection: { n: 1, hour } }).toArray(),
        duplicate: (await failure(orders.insertOne({ item: 'Item 1' }))).code,
        file: await digest(await new GridFSBucket(shop).downloadByName('photo')),
      };
    });
    assert.deepEqual(found, { rows: [{ _id: 7, n: 20, hour: 9 }], duplicate: 11000, file: sent });
  });
}
