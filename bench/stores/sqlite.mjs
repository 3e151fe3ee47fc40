// Documents cross to and from the worker as one JSON text per call, which is cheaper than cloning objects.

// Queries must spell these exactly as the indexes do.
const [TOTAL, STATUS] = ["doc ->> 'total'", "doc ->> 'status'"];
const SCHEMA = [
  'CREATE TABLE orders (id TEXT PRIMARY KEY, doc BLOB)',
  `CREATE INDEX by_total ON orders (${TOTAL})`,
  `CREATE INDEX by_status ON orders (${STATUS})`,
  'CREATE TABLE files (id INTEGER PRIMARY KEY, content BLOB)',
];
const SETTINGS = ['locking_mode = EXCLUSIVE', 'journal_mode = WAL', 'synchronous = NORMAL', 'cache_size = -131072'];

export async function connect({ create }) {
  const worker = new Worker('/sqlite-worker.js', { type: 'module' });
  const waiting = [];
  worker.onmessage = ({ data }) => waiting.shift()(data);
  const value = (sql, ...parameters) =>
    new Promise((resolve) => {
      waiting.push(resolve);
      worker.postMessage({ sql, parameters });
    });
  const json = async (...query) => JSON.parse(await value(...query));
  const select = (clauses, ...parameters) =>
    json(`SELECT json_group_array(json(doc)) FROM (SELECT doc FROM orders ${clauses})`, ...parameters);
  const revise = (where, key, revision) =>
    value(`UPDATE orders SET doc = jsonb_set(doc, '$.revision', ?) WHERE ${where} = ?`, revision, key);

  await Promise.all(
    [...SETTINGS.map((setting) => `PRAGMA ${setting}`), ...(create ? SCHEMA : [])].map((sql) => value(sql)),
  );
  return {
    insertOne: (order) => value('INSERT INTO orders VALUES (?, jsonb(?))', order._id, JSON.stringify(order)),
    insertMany: (batch) =>
      value("INSERT INTO orders SELECT value ->> '_id', value FROM jsonb_each(?)", JSON.stringify(batch)),
    updateOne: ({ id, revision }) => revise('id', id, revision),
    updateByStatus: ({ status, revision }) => revise(STATUS, status, revision),
    deleteByStatus: (status) => value(`DELETE FROM orders WHERE ${STATUS} = ?`, status),
    get: (id) => json('SELECT json(doc) FROM orders WHERE id = ?', id),
    range: ({ from, to }) => select(`WHERE ${TOTAL} >= ? AND ${TOTAL} < ?`, from, to),
    newest: (status) => select(`WHERE ${STATUS} = ? ORDER BY doc ->> 'placedAt' DESC LIMIT 20`, status),
    count: (status) => value(`SELECT count(*) FROM orders WHERE ${STATUS} = ?`, status),
    inCity: (city) => select("WHERE doc ->> '$.customer.city' = ?", city),
    matching: (pattern) => select("WHERE doc ->> 'note' REGEXP ?", pattern),
    sumByStatus: (field) =>
      json(`SELECT json_group_array(json_object('_id', status, 'sum', sum))
            FROM (SELECT ${STATUS} AS status, sum(doc ->> '${field}') AS sum FROM orders GROUP BY 1)`),
    all: () => select(''),
    writeFile: ({ seed, blob }) => value('INSERT INTO files VALUES (?, ?)', seed, blob),
    readFile: async (seed) => (await value('SELECT content FROM files WHERE id = ?', seed)).buffer,
    close: () => value('close'),
  };
}
