// A disagreement as one line of recorded.jsonl, which holds mongod's answer, and as text for a person.
import { EJSON, serialize } from 'bson';
import { decode } from './compare.mjs';

function essence(reply) {
  const { ok, errmsg, cursor, writeErrors, ...rest } = decode(reply);
  if (cursor) rest.cursor = { firstBatch: cursor.firstBatch };
  if (writeErrors) rest.writeErrors = writeErrors.map(({ index, code }) => ({ index, code }));
  return rest;
}

export const toLine = ({ world, example, expected }) =>
  EJSON.stringify(decode(serialize({ example, world, expected: expected.map(essence) })), { relaxed: false });

export function fromLine(line) {
  const { expected, ...rest } = EJSON.parse(line, { relaxed: false });
  return { ...rest, expected: expected.map((reply) => Buffer.from(serialize(reply))) };
}

/** Extended JSON, with numbers as `1`, `1d`, `1L` and `1m` for int, double, long and decimal. */
const brief = (value) =>
  EJSON.stringify(decode(serialize({ value })).value, { relaxed: false })
    .replace(
      /\{"\$number(\w+)":"(.*?)"\}/g,
      (_, type, digits) => digits + { Int: '', Double: 'd', Long: 'L', Decimal: 'm' }[type],
    )
    .replace(/\{"\$date":(-?\d+)L\}/g, (text, millis) => new Date(Number(millis)).toJSON() ?? text)
    .replace(/"([\w$.]+)":/g, '$1:');

export function describe({ world, example, expected, actual }) {
  const answer = (replies) =>
    replies.map((reply) => {
      const { cursor, errmsg = decode(reply).writeErrors?.[0].errmsg } = decode(reply);
      return `${brief(cursor?.firstBatch ?? essence(reply))} ${errmsg?.slice(-110) ?? ''}`;
    });
  const { cursor, batchSize, ...command } = example.command;
  const parts = Object.entries(world).filter(([, part]) => Object.keys(part).length > 0);
  return [
    brief(command),
    ...parts.map(([name, part]) => `  ${name} ${brief(part)}`),
    `  mongod    ${answer(expected).join('')}`,
    `  satcheldb ${answer(actual).join('')}`,
  ].join('\n');
}
