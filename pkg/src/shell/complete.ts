// Completion of methods, operators, and the names that are really stored. It reads the text and never runs it.

import type { Document } from '../index.js';
import { Collection } from './collection.js';
import type { Context } from './context.js';
import { Cursor } from './cursor.js';
import { Database } from './database.js';
import { entriesOn, type Topic } from './help.js';
import { OPERATORS } from './operators.js';
import { isPlain } from './values.js';

export interface Completion {
  label: string;
  kind: 'method' | 'collection' | 'database' | 'field' | 'operator' | 'variable' | 'keyword';
  /** What to insert, where that is not the label. */
  text?: string;
  /** A method's arguments, or an operator's kind. */
  detail?: string;
  description?: string;
}

/** Each option begins with, and replaces, the text from `from` on. */
export interface Completions {
  from: number;
  options: Completion[];
}

const SAMPLED_DOCUMENTS = 50;
const SAMPLED_DEPTH = 4;
const MAX_FIELDS = 500;

const NAME = String.raw`[\p{L}\p{N}_$]`;
const IDENTIFIER = /^[\p{L}_$][\p{L}\p{N}_$]*$/u;
const COLLECTION = String.raw`\bdb\s*\.\s*(?:getCollection\(\s*["']([^"']+)["']\s*\)|(${NAME}+(?:\.${NAME}+)*?))\s*\.`;
const lastMatch = (text: string, pattern: string) => [...text.matchAll(new RegExp(pattern, 'gu'))].at(-1);

/** The brackets that are open at the end of the text, and the quote if a string is. */
function openAt(text: string): { brackets: string[]; quote: string | undefined; isComment: boolean } {
  const brackets: string[] = [];
  let last = '';
  let end = 0;
  for (const match of text.matchAll(/(["'`])(?:\\.|(?!\1).)*\1?|\/\/.*|[()[\]{}]/g)) {
    [last] = match;
    end = match.index + last.length;
    if ('([{'.includes(last)) brackets.push(last);
    else if (')]}'.includes(last)) brackets.pop();
  }
  const isOpen = end === text.length && /^["'`]/.test(last) && (last.length === 1 || last.at(-1) !== last[0]);
  return { brackets, quote: isOpen ? last[0] : undefined, isComment: end === text.length && last.startsWith('//') };
}

const methodsOf = (topic: Topic): Completion[] =>
  entriesOn(topic).flatMap(({ usage, description }) => {
    const [, label, detail] = /^(\w+)(\(.*\))$/.exec(usage) ?? [];
    return label ? [{ label, kind: 'method', detail, description }] : [];
  });

function operators(method: string | undefined): Completion[] {
  const kinds: (keyof typeof OPERATORS)[] = /^(aggregate|watch)$/.test(method ?? '')
    ? ['stage', 'expression', 'query']
    : /update|modify|bulk/i.test(method ?? '')
      ? ['update', 'query']
      : ['query'];
  const byName = new Map<string, Completion>();
  for (const detail of kinds) {
    for (const name of OPERATORS[detail].split(/\s+/)) {
      if (!byName.has(name)) byName.set(name, { label: `$${name}`, kind: 'operator', detail });
    }
  }
  return [...byName.values()];
}

function addPaths(value: unknown, prefix: string, depth: number, paths: Set<string>): void {
  if (Array.isArray(value)) for (const item of value.slice(0, 10)) addPaths(item, prefix, depth, paths);
  if (!isPlain(value) || depth === 0) return;
  for (const [name, item] of Object.entries(value)) {
    if (paths.size >= MAX_FIELDS) return;
    paths.add(prefix + name);
    addPaths(item, `${prefix}${name}.`, depth - 1, paths);
  }
}

/** The paths in a collection's oldest and newest documents. */
async function fieldsOf(context: Context, database: string, collection: string): Promise<string[]> {
  const paths = new Set<string>();
  for (const $natural of [1, -1] as const) {
    const sample = context
      .open(database)
      .collection(collection)
      .find()
      .sort({ $natural })
      .limit(SAMPLED_DOCUMENTS / 2);
    for (const document of await sample.toArray()) addPaths(document, '', SAMPLED_DEPTH, paths);
  }
  return [...paths];
}

const escaped = (text: string) => JSON.stringify(text).slice(1, -1).replace(/['`]/g, '\\$&');

async function candidates(text: string, context: Context, current: string): Promise<[string, Completion[]]> {
  const database = lastMatch(text, String.raw`(?:^|\n)\s*use\s+([^\s;]+)\s*;?\s*\n`)?.[1] ?? current;
  const named = (kind: Completion['kind'], names: string[]) => names.map((label) => ({ label, kind }));
  const collections = async () =>
    (await context.open(database).listCollections().toArray()).map(({ name }: Document): string => name).sort();
  const ending = (pattern: string) => new RegExp(`${pattern}$`, 'u').exec(text.slice(-300));
  const { brackets, quote, isComment } = openAt(text);
  if (isComment) return ['', []];

  const command = ending(String.raw`(?:^|\n)\s*(use|show) +(\S*)`);
  if (command?.[1] === 'show') return [command[2], named('keyword', ['dbs', 'collections', 'profile'])];
  if (command) return [command[2], named('database', await context.databaseNames())];

  const call = lastMatch(text, String.raw`${COLLECTION}\s*(\w+)\(`);
  const fields = async () => (call ? fieldsOf(context, database, call[1] ?? call[2]) : []);
  if (quote) {
    const typed = text.slice(text.lastIndexOf(quote) + 1);
    const inQuotes = (kind: Completion['kind'], names: string[]) =>
      names.map((label) => ({ label, kind, text: escaped(label) }));
    if (ending(String.raw`(getCollection\(|from:)\s*.[^"']*`))
      return [typed, inQuotes('collection', await collections())];
    const isKey = ending(String.raw`(distinct\(|[{,]|Field:)\s*["'][^"']*`);
    if (typed.startsWith('$'))
      return [
        typed,
        inQuotes(
          'field',
          (await fields()).map((path) => `$${path}`),
        ),
      ];
    return [typed, isKey ? inQuotes('field', await fields()) : []];
  }

  const onDb = ending(String.raw`\bdb\s*\.\s*((?:${NAME}+\.)*)(${NAME}*)`);
  if (onDb) {
    const [, path, typed] = onDb;
    const names = (await collections()).filter((name) => name.startsWith(path)).map((name) => name.slice(path.length));
    const options = names.flatMap((label): Completion[] => {
      const isPlainName = label.split('.').every((part) => IDENTIFIER.test(part)) && !(label in Database.prototype);
      if (isPlainName && !label.startsWith('_')) return [{ label, kind: 'collection' }];
      return path ? [] : [{ label, kind: 'collection', text: `getCollection(${JSON.stringify(label)})` }];
    });
    return [typed, [...options, ...methodsOf(path ? 'collection' : 'database')]];
  }

  const typed = ending(`${NAME}*`)?.[0] ?? '';
  const before = text
    .slice(0, text.length - typed.length)
    .trimEnd()
    .slice(-300);
  if (before.endsWith('.')) {
    if (/getCollection\([^()]*\)\s*\.$/.test(before)) return [typed, methodsOf('collection')];
    if (/\)\s*\.$/.test(before)) {
      if (call?.[3] === 'explain') return [typed, methodsOf('collection')];
      if (call?.[3] === 'findOne')
        return [
          typed,
          named(
            'field',
            (await fields()).filter((path) => IDENTIFIER.test(path)),
          ),
        ];
      return [typed, /^(find|aggregate|watch)$/.test(call?.[3] ?? '') ? methodsOf('cursor') : []];
    }
    const value = context.variables.values.get(/([\w$]*)\s*\.$/.exec(before)?.[1] ?? '');
    if (value instanceof Cursor) return [typed, methodsOf('cursor')];
    if (value instanceof Collection) return [typed, methodsOf('collection')];
    if (value instanceof Database) return [typed, methodsOf('database')];
    return [
      typed,
      isPlain(value)
        ? named(
            'field',
            Object.keys(value).filter((name) => IDENTIFIER.test(name)),
          )
        : [],
    ];
  }

  // `{` opens a block after `)` or `=>`, and a document anywhere else.
  if (brackets.at(-1) === '{' && /[{,]$/.test(before) && !/(\)|=>|else)\s*\{$/.test(before)) {
    const keys = (await fields()).map(
      (label): Completion => ({ label, kind: 'field', text: IDENTIFIER.test(label) ? label : JSON.stringify(label) }),
    );
    return [typed, [...keys, ...operators(call?.[3])]];
  }
  const { values, builtIns } = context.variables;
  const functions = methodsOf('shell');
  const others = [...values.keys(), ...Object.keys(builtIns)].filter(
    (name) => !functions.some(({ label }) => label === name),
  );
  return [typed, [...functions, ...named('variable', [...new Set(others)])]];
}

export async function complete(text: string, context: Context, database: string): Promise<Completions> {
  // A database that cannot be read has nothing to offer, and running the text will say why.
  const [typed, options] = await candidates(text, context, database).catch((): [string, Completion[]] => ['', []]);
  const start = typed.toLowerCase();
  return {
    from: text.length - typed.length,
    options: options.filter(({ label }) => label.toLowerCase().startsWith(start)),
  };
}
