// Makes a failing case small, by dropping parts of it for as long as it fails in the same way.

/** Without these, results would have no specified order, or no one value. */
const KEPT = ['_id', 'p', 'cursor', 'batchSize', 'hint', 'sort', '$sort', 'sortBy', '$sortArray', 'key', 'q', 'as'];
const isBranch = (value) => Array.isArray(value) || value?.constructor === Object;
const isKept = (name, value) => KEPT.includes(name) || value?.$sort || Object.values(value?.$set ?? {})[0]?.$sortArray;

/** Each smaller version of a value. An operator may also give way to one of its arguments. */
function* smaller(value) {
  if (!isBranch(value)) return;
  const entries = Object.entries(value);
  const rebuild = (list) => (Array.isArray(value) ? list.map(([, item]) => item) : Object.fromEntries(list));
  for (const [i, entry] of entries.entries()) if (!isKept(...entry)) yield rebuild(entries.toSpliced(i, 1));
  if (entries.length === 1 && entries[0][0].startsWith('$') && isBranch(entries[0][1]) && !isKept(...entries[0])) {
    yield* Object.values(entries[0][1]).filter(isBranch);
  }
  for (const [i, [name, item]] of entries.entries()) {
    if (!isKept(name, item)) for (const less of smaller(item)) yield rebuild(entries.with(i, [name, less]));
  }
}

export async function shrink(value, stillFails) {
  // What could not be dropped seldom can be later, so each pass goes on from where the last succeeded.
  for (let tried = 0, shrank = true; shrank;) {
    shrank = false;
    for (const less of [...smaller(value)].slice(tried)) {
      shrank = await stillFails(less);
      if (shrank) value = less;
      if (shrank) break;
      tried++;
    }
  }
  return value;
}
