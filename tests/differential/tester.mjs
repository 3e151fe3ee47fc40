// Runs rounds on both sides, and looks into each disagreement.
import { serialize } from 'bson';
import { startMongod } from '../support/mongod.mjs';
import { codeOf, decode, isFruitful, outcome } from './compare.mjs';
import { round } from './generate/cases.mjs';
import { withoutPatternOptimizer } from './generate/patterns.mjs';
import { allAgree, create, judged, load, scriptIn } from './script.mjs';
import { satchel, wire } from './servers.mjs';
import { shrink } from './shrink.mjs';

const engine = (internalQueryFrameworkControl) => ({ setParameter: 1, internalQueryFrameworkControl });
const optimizers = (mode) =>
  ['disablePipelineOptimization', 'disableMatchExpressionOptimization'].map((configureFailPoint) => ({
    configureFailPoint,
    mode,
  }));
/** Each step asks mongod in every way, which in a large world would go on for hours. */
const SHRINKING_MILLIS = 15_000;
/** mongod gave up on a regular expression, so it has no answer to compare with. */
const MATCH_LIMIT = 51156;
const USUAL = [engine('trySbeRestricted'), ...optimizers('off')];
/** Settings that must not change an answer. Where they do, mongod has more than one, and any of them is right. */
const OTHER_WAYS = [
  [],
  [engine('forceClassicEngine')],
  [engine('trySbeEngine')],
  [engine('forceClassicEngine'), ...optimizers('alwaysOn')],
];

function withoutIndexes({ command, ...rest }) {
  const hinted = (fields) => ({ ...fields, hint: { $natural: 1 } });
  const list = ['updates', 'deletes'].find((name) => command[name]);
  return { ...rest, command: list ? { ...command, [list]: command[list].map(hinted) } : hinted(command) };
}

/** The same values, but the optimizer cannot see that they are constant, and so cannot reorder or drop anything. */
function withoutConstants(value) {
  if (value === '$$REMOVE' || value?.$literal !== undefined)
    return { $cond: [{ $gte: [{ $rand: {} }, 0] }, value, null] };
  if (Array.isArray(value)) return value.map(withoutConstants);
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, withoutConstants(inner)]));
}

/** `$redact` needs every field, so mongod cannot drop any from the documents that reach a sort. */
function withWholeDocuments({ command, ...rest }) {
  const pipeline = command.pipeline?.flatMap((stage) => (stage.$sort ? [stage, { $redact: '$$KEEP' }] : stage));
  return { ...rest, command: pipeline ? { ...command, pipeline } : command };
}

/** A find as a pipeline, which cannot project before it sorts. */
function asPipeline({ command, ...rest }) {
  const { find, filter = {}, sort, skip, limit, projection, collation } = command;
  if (!find || !sort || !projection) return { ...rest, command };
  const stages = [{ $match: filter }, { $sort: sort }, skip && { $skip: skip }, limit && { $limit: limit }];
  const pipeline = [...stages.filter(Boolean), { $project: projection }];
  const cursor = { batchSize: command.batchSize };
  return { ...rest, command: { aggregate: find, pipeline, cursor, ...(collation && { collation }) } };
}

export class Tester {
  /** For each kind of case: how many there were, succeeded with something to show, failed, or had several answers. */
  tally = {};

  static async start(rules = {}) {
    const server = await startMongod(['--setParameter', 'enableTestCommands=1', '--slowms', '100000', '--quiet']);
    return Object.assign(new Tester(), { server, rules, theirs: await wire(server.port), ours: satchel() });
  }

  async stop() {
    this.theirs.close();
    await Promise.all([this.ours.close(), this.server.stop()]);
  }

  total(name) {
    return Object.values(this.tally).reduce((sum, counts) => sum + counts[name], 0);
  }

  both(commands) {
    return Promise.all([this.theirs.run(commands), this.ours.run(commands)]);
  }

  /** Yields each disagreement as `{ world, example, expected, actual }`. `wanted` chooses among the cases. */
  async *run(number, wanted = () => true) {
    const parts = round(number);
    for (const [i, { world, cases: all }] of parts.entries()) {
      const isNew = world.indexes !== parts[i - 1]?.world.indexes;
      const setup = [...(isNew ? create(world) : []), ...load(world)];
      const [expected, actual] = await this.both(setup);
      const failed = setup.findIndex((_, at) => !allAgree([expected[at]], [actual[at]], {}));
      if (failed >= 0) {
        const example = { kind: 'setup', command: decode(setup[failed]), writes: true };
        yield { world: { ...world, documents: [] }, example, expected: [expected[failed]], actual: [actual[failed]] };
        return;
      }
      yield* await this.runCases(world, all.filter(wanted));
      const [validation] = await this.ours.run([serialize({ validate: 'c' })]);
      if (!decode(validation).valid) throw new Error(`round ${number} left a damaged collection`);
    }
  }

  async runCases(world, cases) {
    const [scripts, found] = [cases.map(scriptIn(world)), []];
    const replies = await this.both(scripts.flat());
    for (const [i, plain] of cases.entries()) {
      const example = { ...plain, ...this.rules };
      const [expected, actual] = replies.map((side) => judged(side.splice(0, scripts[i].length), example));
      this.tally[example.kind] ??= { cases: 0, fruitful: 0, errors: 0, otherCode: 0, ambiguous: 0, disagreed: 0 };
      const [counts, result] = [this.tally[example.kind], outcome(expected[0])];
      counts.cases++;
      counts.fruitful += example.kind === 'output' ? !result.code : isFruitful(result);
      counts.errors += codeOf(result) !== undefined;
      if (allAgree(expected, actual, example))
        counts.otherCode += codeOf(result) !== undefined && codeOf(result) !== codeOf(outcome(actual[0]));
      else if (codeOf(result) === MATCH_LIMIT || (await this.isAlsoRight(world, example, actual))) counts.ambiguous++;
      else {
        counts.disagreed++;
        found.push({ world, example, expected, actual });
      }
    }
    return found;
  }

  /** Whether mongod gives `actual` too, without its indexes, on its other engine or without its optimizer. */
  async isAlsoRight(world, example, actual) {
    const configure = (settings) =>
      this.theirs.run(
        settings.map((setting) => serialize(setting)),
        'admin',
      );
    for (const settings of OTHER_WAYS) {
      await configure(settings);
      const variants = [
        example,
        withoutIndexes(example),
        withoutConstants(example),
        withWholeDocuments(asPipeline(example)),
        ...(example.kind === 'regex' ? [withoutPatternOptimizer(example)] : []),
      ].map(scriptIn(world));
      const answers = await Promise.all(variants.map((script) => this.theirs.run(script)));
      await configure(USUAL);
      // A query that cannot run in that way at all has no second answer.
      const isAnswer = (replies) => !/hint|\$natural/.test(decode(replies[0]).errmsg);
      if (
        answers
          .map((replies) => judged(replies, example))
          .some((replies) => isAnswer(replies) && allAgree(replies, actual, example))
      )
        return true;
    }
    return false;
  }

  /** The same disagreement, with as little left of its world and command as will show it. */
  async minimize(found) {
    const codes = ({ expected, actual }) => [expected, actual].map(([reply]) => codeOf(outcome(reply))).join();
    let [best, made, loaded] = [found, undefined, undefined];
    const deadline = Date.now() + SHRINKING_MILLIS;
    const stillFails = async (world, example) => {
      if (Date.now() > deadline) return false;
      const shape = JSON.stringify([world.options, world.indexes, world.otherIndexes]);
      await this.both([...(shape === made ? [] : create(world)), ...(world === loaded ? [] : load(world))]);
      [made, loaded] = [shape, world];
      const [expected, actual] = (await this.both(scriptIn(world)(example))).map((replies) => judged(replies, example));
      const candidate = { world, example, expected, actual };
      if (codes(candidate) !== codes(found) || allAgree(expected, actual, example)) return false;
      if (await this.isAlsoRight(world, example, actual)) return false;
      best = candidate;
      return true;
    };
    const inWorld = (change) => stillFails({ ...best.world, ...change }, best.example);
    const dropItems = async (name) => {
      for (let size = best.world[name].length; size >= 1; size >>= 1) {
        for (let at = 0; at < best.world[name].length;) {
          if (!(await inWorld({ [name]: best.world[name].toSpliced(at, size) }))) at += size;
        }
      }
    };
    for (const name of ['otherIndexes', 'indexes', 'others', 'documents']) await dropItems(name);
    if (best.world.options.collation) await inWorld({ options: {} });
    await shrink(best.example.command, (command) => stillFails(best.world, { ...best.example, command }));
    for (const name of ['documents', 'others'])
      await shrink(best.world[name], (less) => less.every((doc) => '_id' in doc) && inWorld({ [name]: less }));
    return best;
  }
}
