// Random edits, for a device, a browser tab or the official driver. This file imports nothing, so that a page can load it.

export const COLLECTIONS = ['counters', 'accounts', 'scratch'];
export const KEYS = 8;

/** One edit. If it counts something, gives the tag that must then be on the server exactly once. */
export async function edit(db, random, tag) {
  const [counters, scratch] = [db.collection('counters'), db.collection('scratch')];
  const _id = random(KEYS);
  const count = { $inc: { n: 1 }, $push: { tags: tag } };
  switch (random(10)) {
    case 0:
      return void (await counters.updateMany(
        { _id: { $gte: _id } },
        { $set: { [`by.${tag[0]}`]: tag }, $currentDate: { at: true } },
      ));
    case 1:
      return void (await scratch.deleteOne({ _id }));
    case 2:
      return void (await scratch.replaceOne({ _id }, { place: random(KEYS), tag }, { upsert: true }));
    case 3:
      return void (await scratch.updateOne(
        { _id },
        { $addToSet: { seen: random(5) }, $setOnInsert: { place: random(KEYS) } },
        { upsert: true },
      ));
    case 4:
    case 5: {
      const [to, amount] = [random(KEYS), 1 + random(9)];
      await db.transaction(async (tx) => {
        await tx.collection('accounts').updateOne({ _id }, { $inc: { balance: -amount } });
        await tx.collection('counters').updateOne({ _id }, count);
        await tx.collection('accounts').updateOne({ _id: to }, { $inc: { balance: amount } });
      });
      return tag;
    }
    case 6:
      await counters.findOneAndUpdate({ _id }, count);
      return tag;
    default:
      await counters.updateOne({ _id }, count);
      return tag;
  }
}
