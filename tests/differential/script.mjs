// The commands that load a world and run a case, and the verdict on their replies.
import { serialize } from 'bson';
import { agree, outcome } from './compare.mjs';

const CONTENTS = serialize({ find: 'c', sort: { _id: 1 }, batchSize: 1e6 });

const fill = (name, documents) => [
  { delete: name, deletes: [{ q: {}, limit: 0 }] },
  ...(documents.length > 0 ? [{ insert: name, documents, ordered: false }] : []),
];

/** Makes empty collections. Indexes come one by one, as one may clash with another. */
export const create = ({ options, indexes, otherIndexes }) =>
  [
    { drop: 'c' },
    { drop: 'other' },
    { create: 'c', ...options },
    { create: 'other', ...options },
    ...indexes.map((index) => ({ createIndexes: 'c', indexes: [index] })),
    ...otherIndexes.map((index) => ({ createIndexes: 'other', indexes: [index] })),
  ].map((command) => serialize(command));

export const load = ({ documents, others }) =>
  [...fill('other', others), ...fill('c', documents)].map((command) => serialize(command));

/** Gives a function from a case to its commands. */
export function scriptIn(world) {
  const reload = fill('c', world.documents).map((command) => serialize(command));
  return ({ command, writes }) => (writes ? [...reload, serialize(command), CONTENTS] : [serialize(command)]);
}

/** Of a case's replies, those that are judged. */
export const judged = (replies, { writes }) => replies.slice(writes ? -2 : -1);

export const allAgree = (expected, actual, rules) =>
  (rules.atomic && outcome(expected[0]).code ? expected.slice(0, 1) : expected).every(
    (reply, i) => reply.equals(actual[i]) || agree(outcome(reply), outcome(actual[i]), rules),
  );
