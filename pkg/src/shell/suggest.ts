// The error for a call of a method that is not there.

import { Collection } from './collection.js';
import { Cursor } from './cursor.js';
import { Database } from './database.js';
import { entriesOn } from './help.js';

/** The pairs of neighbouring letters in a word, its ends included. */
const pairsIn = (word: string): string[] =>
  Array.from(` ${word}`, (_, index) => ` ${word.toLowerCase()} `.slice(index, index + 2));

/** From 0 to 1. */
function likeness(a: string, b: string): number {
  if ([...a].sort().join('') === [...b].sort().join('')) return 1;
  const [first, second] = [pairsIn(a), pairsIn(b)];
  return (2 * first.filter((pair) => second.includes(pair)).length) / (first.length + second.length);
}

export function notCallable(callee: string, self: unknown): TypeError {
  const topic = self instanceof Collection ? 'collection' : self instanceof Database ? 'database' : 'cursor';
  const isOurs = topic !== 'cursor' || self instanceof Cursor;
  const typed = /\w*$/.exec(callee)?.[0] ?? '';
  const name = callee.length > 60 ? `….${typed}` : callee;
  if (!isOurs) return new TypeError(`${name} is not a function`);
  const [best] = entriesOn(topic)
    .map(({ usage }) => usage.split('(')[0])
    .filter((method) => method in (self as object) && likeness(typed, method) >= 0.6)
    .sort((a, b) => likeness(typed, b) - likeness(typed, a));
  return new TypeError(
    `${name} is not a function; ${best ? `did you mean ${best}?` : `help() on the ${topic} lists its methods`}`,
  );
}
