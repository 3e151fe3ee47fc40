// The official build on opfs-sahpool. Answers each statement, in order, with the first value of its first row.
import load from '@sqlite.org/sqlite-wasm';

const statements = new Map();

async function open() {
  // These would start a second worker, for file systems that are not used here.
  globalThis.sqlite3ApiConfig = { disable: { vfs: { opfs: true, 'opfs-wl': true } } };
  const pool = await (await load()).installOpfsSAHPoolVfs({});
  const db = new pool.OpfsSAHPoolDb('/bench');
  let [source, regex] = [];
  const matches = (_, pattern, text) => {
    if (pattern !== source) [source, regex] = [pattern, new RegExp(pattern)];
    return regex.test(text);
  };
  return db.createFunction('regexp', matches, { deterministic: true });
}

async function answer(db, { sql, parameters }) {
  if (sql === 'close') return db.close();
  if (!statements.has(sql)) statements.set(sql, db.prepare(sql));
  const statement = statements.get(sql);
  for (const [i, parameter] of parameters.entries()) {
    statement.bind(i + 1, parameter instanceof Blob ? await parameter.arrayBuffer() : parameter);
  }
  const value = statement.step() ? statement.get(0) : undefined;
  statement.reset(true);
  return value;
}

const opening = open();
let queue = opening;
self.onmessage = ({ data }) => {
  queue = queue.then(async () => {
    const value = await answer(await opening, data);
    postMessage(value, value instanceof Uint8Array ? [value.buffer] : []);
  });
  queue.catch(reportError);
};
