// Things that stay open in a tab while other steps run. Each opens one, and gives what uses it a little further:
// `step(finishes)` resolves to true once it has ended, which it must if `finishes` is set.
import { failureOf, same } from './check.mjs';
import { sleep } from './clock.mjs';
import { byId, checkAll, isExpired, QUERIES, rowsNow } from './state.mjs';
import { ITEM_WRITES, writeRandomly } from './writes.mjs';

/** Must give the rows that `state` has now, however long it is read for. */
async function cursorOn(world, db, state, query = world.pick(Object.keys(QUERIES))) {
  const [rows, cursor] = [rowsNow(query, state), QUERIES[query].cursor(db).batchSize(1 + world.random(4))];
  await cursor.hasNext();
  return async (finishes) => {
    for (let left = finishes ? Number.POSITIVE_INFINITY : 1 + world.random(5); left > 0; left--) {
      // A row that expires is left out, unless it had reached the cursor's buffer by then.
      if (cursor.bufferedCount() === 0) while (rows.length > 0 && isExpired(rows[0])) rows.shift();
      const row = await cursor.next();
      while (rows.length > 0 && rows[0]._id !== row?._id && isExpired(rows[0])) rows.shift();
      same(row, rows.shift() ?? null, `the cursor '${query}'`);
      if (!row) return true;
    }
    return false;
  };
}

async function eventually(world, check) {
  for (let waits = 0; ; waits++) {
    try {
      return check();
    } catch (error) {
      if (waits === 4000) throw error;
    }
    // A tab that seems to be alone announces its commits only once a second.
    if (waits === 8) world.clock.advance(1100);
    await sleep(waits < 8 ? 1 : 5);
  }
}

export const HELD = {
  cursor: (world, { db }) => cursorOn(world, db, world.state),

  async liveQuery(world, { db }) {
    const query = world.pick(Object.keys(QUERIES));
    let latest;
    const keep = (result) => {
      latest = result;
    };
    const stop = QUERIES[query].cursor(db).subscribe(keep, (error) => keep(error.message));
    return async (finishes) => {
      await eventually(world, () => same(latest, rowsNow(query, world.state), `the live query '${query}'`));
      if (finishes) stop();
      return finishes;
    };
  },

  /** Its events must rebuild the collection, and be neither more nor fewer than the changes. */
  async changeStream(world, { db }) {
    const watch = (options) => db.collection('items').watch([], { ...options, maxAwaitTimeMS: 0 });
    let stream = await watch().ready();
    const copy = world.state.copy();
    return async (finishes) => {
      if (world.random(3) === 0) {
        await stream.close();
        stream = watch({ resumeAfter: stream.resumeToken });
      }
      for (let event = await stream.tryNext(); event; event = await stream.tryNext()) {
        const { _id } = event.documentKey;
        const updated = event.updateDescription && { ...copy.items.get(_id), ...event.updateDescription.updatedFields };
        copy.setItem(_id, updated ?? event.fullDocument);
      }
      same([copy.changes, byId(copy.items)], [world.state.changes, byId(world.state.items)], 'a change stream');
      if (finishes) await stream.close();
      return finishes;
    };
  },

  /** A transaction that is started by hand, with a cursor in it. It conflicts exactly if its documents changed. */
  async session(world, tab) {
    const session = tab.db.startSession();
    session.startTransaction();
    const db = { collection: (name) => tab.db.collection(name, { session }) };
    const [base, own, definitions] = [world.state.copy(), world.state.copy(), world.definitions];
    const readOn = await cursorOn(world, db, own, 'range');
    return async (finishes) => {
      await writeRandomly(world, { db }, own, ITEM_WRITES);
      const ends = finishes || world.random(3) === 0;
      await readOn(ends);
      if (!ends) return false;

      const written = [...new Set([...base.items.keys(), ...own.items.keys()])].filter(
        (id) => own.items.get(id) !== base.items.get(id),
      );
      const failure = await failureOf(session.commitTransaction());
      const allowed = [];
      if (own.changes === base.changes) allowed.push(undefined);
      else if (tab.version < world.version) allowed.push('SchemaVersion');
      else if (written.some((id) => world.state.items.get(id) !== base.items.get(id))) allowed.push('WriteConflict');
      // An index that was dropped and made again may leave the same definition.
      else allowed.push(undefined, ...(definitions === world.definitions ? [] : ['WriteConflict']));
      if (!allowed.includes(failure)) same(failure, allowed[0], 'the commit of a session');
      if (!failure) {
        const changes = world.state.changes + own.changes - base.changes;
        for (const id of written) world.state.setItem(id, own.items.get(id));
        world.state.changes = changes;
      }
      await session.endSession();
      return true;
    };
  },

  /** It must restore to the database as it was at its first read. */
  async dump(world, { app, db }) {
    const [reader, state] = [app.dumpStream(db).getReader(), world.state.copy()];
    const parts = [(await reader.read()).value];
    return async (finishes) => {
      do {
        const { done, value } = await reader.read();
        if (done) {
          const restored = app.open('restored', { storage: 'memory' });
          try {
            await app.restore(restored, new Blob(parts));
            await checkAll(app, restored, state, 'a restored dump');
          } finally {
            await restored.close();
          }
          return true;
        }
        parts.push(value);
      } while (finishes);
      return false;
    };
  },
};
