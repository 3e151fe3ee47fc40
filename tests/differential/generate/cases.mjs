// A round: one world of two collections, and many cases to run in it.
//
// A case is `{ kind, command }` and how to judge it: `ordered` results, `inexact` numbers, `sums`, `anyFieldOrder`. One that
// `writes` starts from freshly loaded documents, and is also judged by what it leaves, unless it
// fails and is `atomic` only here.
import { dateText } from './dates.mjs';
import { inexactOperation, operation } from './expressions.mjs';
import { patternRound } from './patterns.mjs';
import { output, pipeline } from './pipelines.mjs';
import * as queries from './queries.mjs';
import { between, chance, maybe, oneOf, pick, seed, some, words } from './random.mjs';
import { geo, text } from './special.mjs';
import { update } from './updates.mjs';
import * as values from './values.mjs';

const READS = 400;
const WRITES = 100;
const ALL = { batchSize: 1e6 };

const aggregate = (stages, collection = 'c') => ({ aggregate: collection, pipeline: stages, cursor: ALL });
const collated = (world) =>
  maybe(world.collation ? 0.2 : 0, () => ({ collation: chance(0.8) ? world.collation : values.collation() }));
const filterIn = ({ documents, paths }) => queries.topFilter(documents, paths);

function find(world) {
  const [ordered, projects] = [chance(0.4), chance(0.3)];
  const command = {
    find: 'c',
    filter: chance(ordered ? 0.3 : 0) ? {} : filterIn(world),
    ...(ordered && {
      sort: (projects ? queries.sortByNames : queries.sort)(world.paths),
      ...maybe(0.3, () => ({ skip: between(0, 3) })),
      ...maybe(0.3, () => ({ limit: between(1, 5) })),
    }),
    projection: projects
      ? { ...queries.projection(world.documents, true), ...maybe(0.2, () => ({ _id: 0 })) }
      : { _id: 1 },
    ...collated(world),
    ...ALL,
  };
  return { kind: 'find', command, ordered };
}

function positional({ documents }) {
  const [array, path] = pick([
    ['l', 'l'],
    ['r', 'r.k'],
    ['v', 'v'],
  ]);
  const filter = { [path]: { $eq: values.valueAt(documents, path) } };
  return { kind: 'find', command: { find: 'c', filter, projection: { [`${array}.$`]: 1 }, ...ALL } };
}

function evaluate(world) {
  const inexact = chance(0.1);
  const first = between(0, world.documents.length - 1);
  const $match = { _id: { $gte: first, $lt: first + pick([1, 3, 6]) } };
  const stages = [
    { $match },
    { $project: { e: { $let: { vars: {}, in: inexact ? inexactOperation() : operation() } } } },
  ];
  return { kind: 'expression', command: { ...aggregate(stages), ...collated(world) }, inexact };
}

function parsedDate() {
  const stages = [{ $documents: [{ date: { $dateFromString: dateText() } }] }];
  return { kind: 'date', command: aggregate(stages, 1) };
}

function piped(world) {
  const { pipeline: stages, ...rules } = pipeline(world);
  return { kind: 'pipeline', command: { ...aggregate(stages), ...collated(world) }, ...rules };
}

const counted = (world) => ({
  kind: 'count',
  command: {
    count: 'c',
    query: filterIn(world),
    ...maybe(0.2, () => ({ skip: between(0, 3), limit: between(0, 5) })),
    ...collated(world),
  },
});

function distinct(world) {
  // Which of 1 and 1.0 stands for both goes by the order of reading.
  const where = maybe(0.5, () => ({ query: filterIn(world), hint: { _id: 1 } }));
  return { kind: 'distinct', command: { distinct: 'c', key: values.path(), ...where, ...collated(world) } };
}

function searched(world, special) {
  const { ordered, ...read } = special.read(
    world.documents,
    maybe(0.2, () => ({ i: { $gte: values.small() } })),
  );
  const command = read.pipeline ? aggregate(read.pipeline) : { find: 'c', ...read, ...ALL };
  return { kind: special === text ? 'text' : 'geo', command, ordered, inexact: true };
}

/** A search that changes what it finds, and returns that with its score or distance. */
function searchedAndModified(world, special) {
  const { filter, projection } = special.read(world.documents, {});
  if (!filter) return write(world);
  const change = pick([{ remove: true }, { update: { $set: { title: 'changed' } }, new: values.boolean() }]);
  const command = { findAndModify: 'c', query: filter, sort: { _id: 1 }, fields: projection, ...change };
  return { kind: special === text ? 'text' : 'geo', command, writes: true, inexact: true };
}

function write(world) {
  const { u, q = chance(0.4) ? {} : queries.filter(world.documents, world.paths), ...rest } = update(world.documents);
  const isReplacement = !Array.isArray(u) && !Object.keys(u)[0]?.startsWith('$');
  const options = { ...rest, ...collated(world) };
  const upsert = chance(0.15) && !/in":\[\]|\$nor/.test(JSON.stringify(q));
  // An upsert is given its _id, which the two would otherwise each make up.
  const query = upsert ? { ...q, _id: pick([1, 99, 99]) } : q;
  const anyFieldOrder = upsert || '$rename' in u;
  // Which document comes first, and so which are changed before one fails, is otherwise the planner's choice.
  const hint = { _id: 1 };
  const updated = () => ({
    update: 'c',
    updates: [{ q: query, u, upsert, multi: !isReplacement && chance(0.6), hint, ...options }],
  });
  const modified = () => ({
    findAndModify: 'c',
    query,
    sort: queries.sort(world.paths),
    ...(chance(0.15) ? { remove: true } : { update: u, upsert, new: values.boolean(), ...options }),
    ...maybe(0.2, () => ({ fields: queries.projection(world.documents, false) })),
  });
  const deleted = () => ({
    delete: 'c',
    deletes: [{ q: filterIn(world), ...pick([{ limit: 0 }, { limit: 1, hint }]), ...collated(world) }],
  });
  const inserted = () => ({
    insert: 'c',
    documents: some(1, 3, () => values.document(between(4, 30))),
    ordered: values.boolean(),
  });
  const command = chance(0.85) ? oneOf(updated, updated, modified) : oneOf(deleted, deleted, inserted);
  if (chance(0.02))
    return {
      kind: 'output',
      command: aggregate([{ $sort: { _id: 1 } }, output()], 'other'),
      writes: true,
      anyFieldOrder: true,
      atomic: true,
    };
  return { kind: Object.keys(command)[0], command, writes: true, anyFieldOrder, atomic: 'fields' in command };
}

/** The top-level fields that a stage sets or may leave missing. The result of a join, `j`, is never missing. */
function computedBy(stage) {
  const unwound = stage?.$unwind?.preserveNullAndEmptyArrays ? [stage.$unwind.path.slice(1)] : [];
  const inFacets = Object.values(stage?.$facet ?? {}).flatMap((stages) => stages.flatMap(computedBy));
  const paths = [...Object.keys(stage?.$set ?? stage?.$addFields ?? {}), ...unwound, ...inFacets];
  return [...new Set(paths.map((path) => path.split('.')[0]))].filter((name) => name !== 'j');
}

/** Whether it sets a field that it has just computed. mongod keeps the place of one that came out missing. */
function refills(value) {
  if (Array.isArray(value)) {
    const names = value.flatMap(computedBy);
    if (new Set(names).size < names.length) return true;
  } else if (value?.constructor !== Object) return false;
  return value.$setField?.input?.[value.$setField.field] !== undefined || Object.values(value).some(refills);
}

/** The options of each command that may be null, which is as good as absent. */
const NULLABLE = {
  find: 'let skip limit',
  count: 'collation skip',
  distinct: 'query collation',
  aggregate: 'let collation',
  findAndModify: 'fields collation let arrayFilters upsert writeConcern',
  update: 'let ordered writeConcern',
  delete: 'let ordered',
};

function withNulls(command) {
  const options = NULLABLE[Object.keys(command)[0]];
  const name = options && chance(0.05) && pick(words(options));
  return name && !(name in command) ? { ...command, [name]: null } : command;
}

const withRules = (example) => ({
  ...example,
  command: withNulls(example.command),
  anyFieldOrder: example.anyFieldOrder || refills(example.command),
  sums: /"\$(sum|avg)"/.test(JSON.stringify(example.command)),
});

/** Each is `{ world, cases }`. Writes get fewer documents, since these are loaded again for every case. */
export function round(number) {
  seed(number);
  const special = pick([text, geo, undefined, undefined]);
  const collation = special || chance(0.6) ? values.collation() : undefined;
  values.allowUncollatable(!collation);
  // Now and then, enough documents for several pages, and fewer cases.
  const [size, reads] = chance(0.05) ? [250, READS / 10] : [between(8, 16), READS];
  const documents = some(size, size, (_id) => ({ ...values.document(_id), ...special?.fields() }));
  const indexes = some(0, 4, (i) => queries.index(`index${i}`, collation));
  const world = {
    options: maybe(special || !collation ? 0 : 0.25, () => ({ collation })),
    indexes: special ? [special.index(), ...indexes] : indexes,
    documents,
    others: some(6, 9, (i) => values.document(2 * i)),
    otherIndexes: some(0, 2, (i) => queries.index(`index${i}`, collation)).filter(({ unique }) => !unique),
  };
  const context = { ...world, collation, paths: indexes.flatMap(({ key }) => Object.keys(key)) };
  const readers = [
    find,
    find,
    find,
    evaluate,
    evaluate,
    evaluate,
    piped,
    piped,
    piped,
    parsedDate,
    () => pick([counted, distinct, positional])(context),
  ];
  const read = () => (special && chance(0.15) ? searched(context, special) : pick(readers)(context));
  const few = { ...context, documents: documents.slice(0, 5) };
  const change = () => (special && chance(0.1) ? searchedAndModified(few, special) : write(few));
  return [
    { world, cases: some(reads, reads, read).map(withRules) },
    {
      world: { ...world, documents: few.documents },
      cases: some(WRITES, WRITES, change).map(withRules),
    },
    patternRound(),
  ];
}
