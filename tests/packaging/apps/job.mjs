// The main job, for any host. It is given the package, however that was loaded.

/** Stands in for a file of zip codes. */
export const madeUpPlaces = (count) =>
  Array.from({ length: count }, (_, i) => ({
    _id: String(10_000 + i),
    city: `${['SPRING', 'OAK', 'SAN '][i % 3]}${i}`,
    state: ['NY', 'CA', 'TX', 'WA'][i % 4],
  }));

const collections = { zips: { validator: { $jsonSchema: { required: ['city'] } } } };

const byteAt = (i) => (i ^ (i >> 8) ^ (i >> 16)) & 255;

/** Leaves the database open, for a test to kill. */
export async function store({ open, GridFSBucket }, places, fileBytes, options) {
  const db = open('main', { collections, ...options });
  const zips = db.collection('zips');
  await zips.insertMany(places);
  await zips.createIndex({ state: 1, city: -1 });
  await zips.updateMany({ state: 'NY' }, { $inc: { visits: 2 } });
  await new GridFSBucket(db).upload('scan.bin', new Blob([new Uint8Array(fileBytes).map((_, i) => byteAt(i))]));
  return db;
}

export async function find({ open, GridFSBucket }, options) {
  const db = open('main', { collections, ...options });
  const zips = db.collection('zips');
  const pipeline = [{ $match: { state: 'NY' } }, { $group: { _id: null, visits: { $sum: '$visits' } } }];
  const file = new Uint8Array(await (await new GridFSBucket(db).downloadByName('scan.bin')).arrayBuffer());
  const found = {
    count: await zips.countDocuments(),
    newYork: (await zips.aggregate(pipeline).next()).visits,
    last: (await zips.findOne({ state: 'CA' }, { sort: { city: -1 }, hint: 'state_1_city_-1' })).city,
    saints: await zips.countDocuments({ city: { $regex: '^san ', $options: 'i' } }),
    refusal: await zips.insertOne({}).catch((error) => error.code),
    fileBytes: file.every((byte, i) => byte === byteAt(i)) && file.length,
  };
  await db.close();
  return found;
}

/** What `find` must give. */
export function expected(places, fileBytes) {
  const cities = (state) => places.filter((place) => place.state === state).map(({ city }) => city);
  return {
    count: places.length,
    newYork: cities('NY').length * 2,
    last: cities('CA').sort().at(-1),
    saints: places.filter(({ city }) => /^san /i.test(city)).length,
    refusal: 121,
    fileBytes,
  };
}

/** All of it at a small size, from an empty database, with a close in between unless that would lose the data. */
export async function smallJob(satcheldb, options) {
  const isKept = options?.storage !== 'memory';
  if (isKept) await satcheldb.deleteDatabase('main');
  const db = await store(satcheldb, madeUpPlaces(500), 300_000, options);
  if (isKept) await db.close();
  return find(satcheldb, options).finally(() => db.close());
}

export const SMALL_JOB = expected(madeUpPlaces(500), 300_000);
