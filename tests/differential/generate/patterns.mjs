// Regular expressions and texts for them. Both draw on a few characters, so that most patterns match something.
import { BSONRegExp } from 'bson';
import { between, chance, oneOf, pick, some, words } from './random.mjs';

const CASES = 100;
const ALL = { batchSize: 1e6 };

const COMMON = [...'aaabbcA1 \n'];
/** Among them are letters with three cases, and ones whose cases differ in length. */
const RARE = [...'BCkKsS_-.09\t\r\v]"éÉßẞσςΣǆǅıİяЯ火ー😀\u212a\u017f\u00a0\u0085\u2028\u0301\u0663'];
const ESCAPES = words(String.raw`\x61 \x{41} \141 \o{142} \N{U+63} \n \r \t \cJ \12 \e \x{e9} \x{212A} \- \. \040`);
const SETS = words(String.raw`\d \D \w \W \s \S \h \H \v \V`);
const PROPERTIES = words(`L Lu Ll Lt L& Nd N P Z M Any ^L ^Lu Xan Xwd Xsp Xuc Greek Latin Han Cyrl Hiragana Common
  sc=Hira scx:Kana Alphabetic Lower Emoji White_Space ASCII`);
const POSIX = words('alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit');
const ANCHORS = words(String.raw`^ ^ $ $ \b \b \B \A \Z \z \G`);
const FLAGS = words('i i m s x xx U n -i -s -x i-m ^ ^i');
/** Pieces of syntax, to put where they do not belong. */
const NOISE = words(String.raw`( ) [ ] [^ { } {1 {,2} {2,1} {1,2,3} * + ? | \ - ^ # (? (?# (?: (?P (?<1> [:alpha:]
  \Q \E \8 \18 \400 \c \x \x{ \x{d800} \o \g \g0 \g{-9} \k \p \p{ \pl \p{Nope} \N{ \u \y \L (?#a) (?z) (?i-i-i) [[:<:]]`);

/** What noise can make by chance, and only one side accepts. */
const DELIBERATE = /\(\??\*|\\C|\(\?C|\[\.[^\]]*\.\]|\(\?(P?<|')[^>']*[^\w>']/;

const character = () => pick(chance(0.85) ? COMMON : RARE);
const text = () => some(0, pick([3, 6, 12]), character).join('');
const literal = () => (chance(0.07) ? pick(ESCAPES) : character().replace(/[.\]]/, '\\$&'));
const property = () => `\\${pick('ppP')}{${pick(PROPERTIES)}}`;

function characterClass() {
  const range = () => pick(words(String.raw`a-c A-Z 0-9 b-k j-t à-ÿ \x00-\x60 Α-ω \x{100}-\x{10ffff} \Qa\E-\Qc\E`));
  const posix = () => `[:${pick(['', '', '^'])}${pick(POSIX)}:]`;
  // PCRE2 10.40 misjudges characters above U+00FF where a negated class of ASCII meets other named classes.
  const named = oneOf(
    () => [],
    () => [pick([...SETS, posix()])],
    () => some(1, 2, () => (chance(0.6) ? property() : pick(['\\d', '\\s', '\\w', '\\h', '\\V']))),
  );
  const others = () => some(named.length > 0 ? 0 : 1, 2, () => oneOf(literal, literal, range).replace(/^-/, '\\-'));
  return `[${pick(['', '', '^'])}${[...others(), ...named].join('')}${pick(['', '', '', '', '-', '\\b'])}]`;
}

const oneCharacter = () =>
  chance(0.55) ? literal() : oneOf(characterClass, characterClass, property, () => pick([...SETS, ...'....', '\\N']));

const quantifier = () =>
  pick(words('* * * + + + ? ? ? {2} {0} {1} {0,2} {1,3} {2,} {2,3}')) + pick(['', '', '', '', '?', '?', '+']);

/** Builds one pattern. It counts the capture groups, so that most references to them are valid. */
class Builder {
  groups = 0;
  names = [];

  alternatives(depth) {
    return some(1, chance(0.3) ? 3 : 1, () => this.sequence(depth)).join('|');
  }

  sequence(depth) {
    return some(chance(0.05) ? 0 : 1, 3, () => this.item(depth)).join('');
  }

  item(depth) {
    if (chance(0.12)) return pick(ANCHORS);
    if (chance(0.04)) return pick([`(?${pick(FLAGS)})`, '(?#note)', '\\Q.a\\E', this.isInLookaround ? '' : '\\K']);
    const [atom, count] = [this.atom(depth), chance(0.4) ? quantifier() : ''];
    // PCRE2 10.40 skips only the first branch of such a group when it looks for the start of the pattern.
    return count.startsWith('{0}') && atom.includes('|') ? atom : atom + count;
  }

  atom(depth) {
    if (depth > 0 && chance(0.4)) return this.group(depth - 1);
    if (this.groups > 0 && chance(0.2)) return this.reference();
    return chance(0.02) ? '\\R' : oneCharacter();
  }

  group(depth) {
    const enclosed = (opening) => `(${opening}${this.alternatives(depth)})`;
    const capture = () => {
      this.groups++;
      if (chance(0.8)) return enclosed('');
      const name = `n${this.groups}`;
      this.names.push(name);
      return enclosed(pick([`?<${name}>`, `?P<${name}>`, `?'${name}'`]));
    };
    const conditional = () => {
      const test = this.groups > 0 && chance(0.7) ? `(${this.target()})` : this.lookaround(0);
      return `(?${test}${some(1, 2, () => this.sequence(depth)).join('|')})`;
    };
    const other = () => enclosed(pick(['?:', '?:', '?>', '?>', '?|', `?${pick(FLAGS)}:`]));
    return chance(0.08) ? conditional() : oneOf(capture, capture, other, () => this.lookaround(depth));
  }

  /** A lookbehind has a fixed length, since mongod refuses the others. */
  lookaround(depth) {
    const wasInLookaround = this.isInLookaround;
    this.isInLookaround = true;
    const fixed = () =>
      chance(0.75)
        ? `(?:${oneCharacter()})${pick(['', '', '{2}'])}`
        : pick([pick(ANCHORS), `(?>${oneCharacter()})`, '(a|b)', '(?!b)']);
    const behind = () => some(1, 2, () => some(1, 2, fixed).join('')).join('|');
    const source = chance(0.6) ? `(?${pick('=!')}${this.alternatives(depth)})` : `(?<${pick('=!')}${behind()})`;
    this.isInLookaround = wasInLookaround;
    return source;
  }

  target() {
    return this.names.length > 0 && chance(0.3) ? pick(this.names) : between(1, this.groups);
  }

  reference() {
    const target = this.target();
    if (chance(0.7) || this.isInLookaround) {
      const byName = [`\\k<${target}>`, `\\k{${target}}`, `(?P=${target})`];
      return pick(typeof target === 'string' ? byName : [`\\${target}`, `\\${target}`, `\\g{${target}}`, '\\g-1']);
    }
    // A call follows a character, so that no group calls itself for ever.
    const call = pick([`\\g<${target}>`, typeof target === 'string' ? `(?&${target})` : `(?${target})`, '(?R)']);
    return `(?:[${pick(['a', 'ab', '^b'])}]${call})`;
  }
}

/** Plain text between anchors and wildcards, which is what index bounds and the search for literals are made from. */
const nearlyPlain = () =>
  [
    pick(['', '^', '^', '\\A', '.*', '^.*', 'a*', '(?i)', '^(?i)', '(^a)']),
    ...some(1, 3, () => (chance(0.85) ? literal() : pick(['(a)', '(?:ab)', '(?i:b)', '.', '|']))),
    pick(['', '', '', '$', '\\z', '.*', '.*$', '?', '*', '*+', '+', '{0}']),
  ].join('');

function pattern() {
  if (chance(0.15)) return nearlyPlain();
  const source = new Builder().alternatives(between(0, 3));
  if (chance(0.03) && !source.includes('[:')) return `(*UCP)${source}`;
  if (chance(0.9) || /\(\?<[=!]|\\g<|\(\?[R&\d]/.test(source)) return source;
  const characters = [...source];
  const mangled = characters.toSpliced(between(0, characters.length), between(0, 1), pick(NOISE)).join('');
  return DELIBERATE.test(mangled) ? source : mangled;
}

function example() {
  const [source, flags] = [pattern(), [...'imsx'].filter((flag) => chance(flag === 'i' ? 0.25 : 0.12)).join('')];
  const regex = new BSONRegExp(source, flags);
  const find = (filter, rest) => ({ find: 'c', filter, projection: { _id: 1 }, ...rest, ...ALL });
  const project = (e) => ({ aggregate: 'c', pipeline: [{ $project: { e } }], cursor: ALL });
  const resuming = [
    project({ $regexFindAll: { input: '$t', regex } }),
    // After an empty match these two move on by the length of another character, which is right only in ASCII.
    project(pick([{ $split: ['$ascii', regex] }, { $replaceAll: { input: '$ascii', find: regex, replacement: '/' } }])),
  ];
  const command = pick([
    find({ t: regex }, { hint: { $natural: 1 } }),
    find({ t: regex }, { hint: { t: 1 } }),
    pick([
      find({ t: { $not: regex } }),
      find({ l: { $in: [regex, 'a'] } }),
      find({ l: { $elemMatch: { $regex: regex } } }, { projection: { 'l.$': 1 } }),
      find({ $jsonSchema: { properties: { t: { pattern: source } } } }),
    ]),
    project({ $regexMatch: { input: '$t', regex } }),
    project({ $regexFind: { input: '$t', regex } }),
    project({ $regexFind: { input: '$t', regex: source, options: flags } }),
    // When PCRE2 10.40 resumes after a match, `\b` in a lookbehind may not see the character before it.
    ...(/\(\?<[=!].*\\[bB]/s.test(source) ? [] : resuming),
  ]);
  return { kind: 'regex', command };
}

/** The same case without PCRE's own optimizations, which in 10.40 lose a few matches. */
export function withoutPatternOptimizer(value, name) {
  const plain = (source) => `(*NO_START_OPT)(*NO_AUTO_POSSESS)${source}`;
  if (value instanceof BSONRegExp) return new BSONRegExp(plain(value.pattern), value.options);
  if (typeof value === 'string') return name === 'regex' || name === 'pattern' ? plain(value) : value;
  if (Array.isArray(value)) return value.map((item) => withoutPatternOptimizer(item));
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, withoutPatternOptimizer(inner, key)]));
}

/** A world of texts, and cases that each try one pattern on all of them. */
export function patternRound() {
  const documents = some(24, 24, (_id) => ({
    _id,
    t: text(),
    ascii: text().replace(/\P{ASCII}/gu, 'b'),
    l: some(0, 2, text),
  }));
  const world = { options: {}, indexes: [{ key: { t: 1 }, name: 't' }], documents, others: [], otherIndexes: [] };
  return { world, cases: some(CASES, CASES, example) };
}
