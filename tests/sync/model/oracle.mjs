// What the server must hold: the app's writes, applied one after another to plain objects in their order of arrival.
//
// It shares no code with sync, and takes the meaning of a write from `writes.mjs`, never from the bytes that were sent.
// From the protocol it learns only which writes arrived, which of them travelled as one, and the server's verdicts.
// It then checks each verdict both ways: an accepted write must be allowed, and a rejected one must have a cause.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { COLLECTIONS, ITEMS, migrate, SESSIONS, tokensOf } from './documents.mjs';
import { describe, KINDS, originOf } from './writes.mjs';

/** From then on the server may delete it at any moment. */
export const hasExpired = (collection, doc) => collection === SESSIONS && doc?.until <= Date.now();

const keyOf = ({ collection, id }) => `${collection}/${id}`;

export class Oracle {
  /** By collection and id. A document is replaced, never changed, so a shallow copy is a snapshot. */
  documents = new Map();
  /** The server's schema version. Undefined while its handler has no `migrations`. */
  version;
  /** The tokens of the inserts that were rejected. */
  #rejectedOrigins = new Set();

  constructor(count) {
    this.count = count;
  }

  get(collection, id) {
    return this.documents.get(keyOf({ collection, id })) ?? null;
  }

  all(collection, documents = this.documents) {
    return [...documents].filter(([key]) => key.startsWith(`${collection}/`)).map(([, doc]) => doc);
  }

  set(collection, id, doc) {
    store(this.documents, { collection, id }, doc);
  }

  migrateTo(version) {
    for (const collection of COLLECTIONS) {
      for (const doc of this.all(collection))
        this.set(collection, doc._id, migrate(collection, doc, this.version ?? 0, version));
    }
    this.version = version;
  }

  /** Applies a write of another program, unless MongoDB will refuse it. Says which. */
  applyDirect(write) {
    const { documents, forbidden } = this.#attempt([[write]]);
    if (forbidden.length === 0) this.documents = documents;
    return forbidden.length === 0;
  }

  /**
   * Checks the verdict on one write or transaction, and notes it in each write as `fate`.
   * @param {object[][]} unit for each write that was sent, the app's writes that were merged into it
   * @param {{ code: number, message: string } | undefined} rejection
   */
  judge(unit, rejection) {
    const writes = unit.flat();
    const { documents, forbidden, excuses, lastResorts, effects } = this.#attempt(unit);
    const names = writes.map(describe).join(', ');
    if (rejection) {
      const [cause] = [...forbidden, ...excuses, ...lastResorts];
      assert.ok(cause, `a write was rejected without a cause\n${names}: ${rejection.message}`);
      this.count(`rejected: ${cause}`);
      for (const write of writes) write.fate = 'rejected';
      this.remember(writes);
    } else {
      assert.ok(forbidden.length === 0, `a write was accepted although ${forbidden[0]}\n${names}`);
      this.documents = documents;
      for (const { write, note, ...effect } of effects) {
        Object.assign(write, effect, { fate: 'accepted' });
        this.count(note ? `accepted: ${note}` : 'accepted');
      }
    }
  }

  /** Notes which of these writes were inserts that the server rejected. */
  remember(writes) {
    for (const { fate, before, token } of writes) if (fate === 'rejected' && !before) this.#rejectedOrigins.add(token);
  }

  /** The result of a unit, the reasons why it must be rejected, and those why it may be. */
  #attempt(unit) {
    const attempt = { documents: new Map(this.documents), forbidden: [], excuses: [], lastResorts: [], effects: [] };
    for (const merged of unit) {
      // Writes that travel as one delete ask for no more than that, so a document that is gone already satisfies them.
      const isDone = KINDS[merged.at(-1).kind].deletes && !attempt.documents.has(keyOf(merged[0]));
      if (isDone) attempt.effects.push(...merged.slice(0, -1).map((write) => ({ write })));
      for (const write of isDone ? merged.slice(-1) : merged) this.#apply(write, attempt);
      const codes = this.all(ITEMS, attempt.documents).map(({ code }) => code);
      if (new Set(codes).size < codes.length) attempt.forbidden.push('its unique key is taken');
    }
    return attempt;
  }

  #apply(write, { documents, forbidden, excuses, lastResorts, effects }) {
    const kind = KINDS[write.kind];
    const version = this.version ?? write.version;
    const stored = documents.get(keyOf(write)) ?? null;
    const isExpired = hasExpired(write.collection, stored);
    // Sync must not let an expired document stand in the way of a new one. MongoDB itself does.
    const met = isExpired && !write.before && !write.isDirect ? null : stored;
    const saw = migrate(write.collection, write.before, write.version, version);
    let result = met;
    let note;

    if (write.before && this.#rejectedOrigins.has(originOf(write.before))) {
      forbidden.push('it built on a rejected insert');
    } else if (!met) {
      if (kind.create) result = kind.create(write, version);
      else if (!kind.deletes) forbidden.push('its document is gone');
      // An upsert that found a document on the device is an update of that document.
      if (kind.create && write.before) excuses.push('its document is gone');
    } else if (!kind.apply) {
      forbidden.push('its _id is taken');
    } else {
      result = kind.apply(met, write, version);
      if (!write.before) note = 'an upsert that met a document';
      if (kind.matches && !kind.matches(met, write, version)) {
        if (isDeepStrictEqual(result, met)) note = 'its guard failed, but it changed nothing';
        else forbidden.push('its guard fails');
      }
    }

    // As text, since the server compares bytes, and so the order of fields.
    const hasChanged = JSON.stringify(stored) !== JSON.stringify(saw);
    if (hasChanged && (kind.isComputed || (write.isFromOldRelease && kind.replacement)))
      excuses.push('its document has changed');
    if (isExpired && write.before) excuses.push('its document has expired');
    if (write.lostChunks) excuses.push('its _id is taken');
    if (write.followed?.some(({ fate }) => fate === 'rejected')) excuses.push('it followed a rejected insert');
    if (write.version < version) {
      if (write.collection === ITEMS) excuses.push('it was made before a migration');
      else lastResorts.push('it was made before a migration of another collection');
      note ??= 'made before a migration';
    }

    store(documents, write, result);
    const kept = tokensOf(result);
    const destroyed = isExpired ? [] : tokensOf(met).filter((token) => !kept.includes(token));
    effects.push({ write, note, hasChanged, destroyed });
  }
}

function store(documents, address, doc) {
  if (doc) documents.set(keyOf(address), doc);
  else documents.delete(keyOf(address));
}
