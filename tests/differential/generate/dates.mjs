// Dates as text: the forms that people write, joined at random and sometimes spoilt by a slip of the finger.
import { between, chance, maybe, oneOf, pick, some, words } from './random.mjs';

const MONTHS = words('Jan feb March APR May june Jul Aug Sep Sept september Oct Nov December I II IV V IX X XII');
const DAYS = words('Mon tue Wednesday thu Fri Saturday SUN sundays Tues weekday');
const UNITS = words('ms msec usec µs sec seconds min hour hours day days week weeks fortnight month years weekdays');
const ABBREVIATIONS = words('Z z UTC GMT UT CET CEST EST pdt BST IST KST NPT AMT WITA A t Y J (CET) (UTC Europe/Paris');
const ZONES = words('UTC +05:30 America/New_York Europe/London Europe/Berlin Australia/Lord_Howe America/Sao_Paulo');

const padded = (width, least, most) => () => String(between(least, most)).padStart(width, '0');
const plain = (least, most) => padded(1, least, most);
const among = (choices) => () => pick(choices);

/** What each letter of a shape stands for. Any other character stands for itself. */
const FIELDS = {
  Y: () => oneOf(plain(1972, 2037), plain(1972, 2037), plain(1972, 2037), padded(4, 0, 9999)),
  y: padded(2, 0, 99),
  m: padded(2, 1, 12),
  n: plain(1, 12),
  b: among(MONTHS),
  d: padded(2, 1, 31),
  e: plain(1, 31),
  o: among(words('st nd rd th')),
  j: padded(3, 0, 70),
  V: padded(2, 1, 53),
  u: plain(0, 7),
  H: padded(2, 0, 24),
  k: plain(0, 23),
  h: plain(1, 12),
  M: padded(2, 0, 59),
  S: padded(2, 0, 60),
  f: () => some(1, 12, () => pick([0, 0, between(0, 9)])).join(''),
  L: padded(3, 0, 999),
  p: among(words('am PM a.m. P.M.')),
  s: among(['+', '-']),
  z: () => (chance(0.5) ? pick(ABBREVIATIONS) : fill(pick(words('sH sk sHM skM sH:M sk:M GMTsHM sHMS sH:M:S')))),
  Z: () => fill('s') + between(0, 800),
  E: plain(-2e9, 2e9),
  _: among([' ', ' ', ' ', '', '  ', '\t', '\u00a0', '\u202f']),
};

const fill = (shape) => shape.replace(/GMT|./g, (letter) => FIELDS[letter]?.() ?? letter);

const DATES = `Y-m-d|Y-m-d|Y-n-e|y-m-d|sY-m-d|s1Y-m-d|Y/m/d|Y/n/e|Y/m/d/|n/e/Y|m/d/y|n/eo/Y|d.m.Y|e.n.y|d-m-Y|Ymd|Y-m|Y.j|Yj
  |Y-WV|Y-WV-u|YWVu|e_b_Y|eo b y|d-b-Y|e.b.Y|b e, Y|b eo Y|b. e, y|b-d-Y|Y-b-d|b Y|Y b|Y b e|b e|e b|n/e|b|Y:m:d|@E|@E.L`;
const TIMES = 'H:M|H:M:S|H:M:S|k:M:S.f|H:M:S.L|H.M.S|H.M|HM|HMS|H|h_p|h:M_p|h.M.S_p|h:M:S:Lp|H:M:S,L';
const WHOLE = `Y-m-dTH:M:S.LZ|Y-m-dTH:M:S.fz|Y-m-dTH:M:Sz|YmdTHMSz|YmdTk:M:S|d/b/Y:H:M:S z|b e H:M:S z Y|b e h:M_p Y
  |b e H.M.S Y|b e H:M Y|Y-03-14 02:M|2021-10-31 0u:M|2021-11-07 0u:M|2021-03-28 0u:M|2021-04-04 0u:M`;
const shaped = (shapes) => fill(pick(shapes.split(/\s*\|/)));

const ordinal = among(words('next last this previous first second third eight twelfth'));
const phrase = () =>
  oneOf(
    among(DAYS),
    among(words('now today noon midnight tomorrow yesterday ago')),
    among(['first day of', 'last day of']),
    () => `${pick(['+', '-', '', '--', '+ '])}${between(0, 40)}${fill('_')}${pick([...UNITS, ...DAYS])}`,
    () => `${ordinal()} ${pick([...UNITS, ...DAYS])}`,
    () => `${ordinal()} ${pick(DAYS)} of`,
    () => `${pick(['back', 'front'])} of ${fill(pick(['k', 'h_p']))}`,
  );

function slip(text) {
  const at = between(0, text.length);
  return text.slice(0, at) + pick(['', '', ...' -.,:/0 1T\né']) + text.slice(at + between(0, 1));
}

function freeForm() {
  const timed = () => shaped(DATES) + pick([' ', ' ', 'T', ', ', ' t']) + shaped(TIMES) + fill(pick(['', '_z']));
  const pieces = [
    oneOf(
      () => shaped(DATES),
      () => shaped(WHOLE),
      timed,
      timed,
    ),
  ];
  while (chance(0.35)) {
    const piece = oneOf(phrase, phrase, phrase, () => shaped(TIMES), FIELDS.z, FIELDS.Y);
    pieces.splice(between(0, pieces.length), 0, piece);
  }
  return { dateString: pieces.join(pick([' ', ' ', ', '])) };
}

/** Each specifier, and the shapes of the text that it is given. */
const SPECIFIERS = { Y: 'YYy', G: 'YYy', m: 'mn', B: 'b', d: 'de', H: 'Hk', L: 'Lu', j: 'jL' };

function formatted() {
  const letters = pick(words('Ymd dmY bdY dBY Yj jY GVu GV G Ym YmdV')) + pick(['', ...words('H HM HMS HMSL HMz z Z')]);
  const gaps = [...letters].map(() => pick(['-', '/', ' ', ' ', '', ':', ', ', 'T', '%']));
  const parts = (make) => [...letters].map((letter, at) => make(letter, at > 0 ? gaps[at] : '')).join('');
  return {
    dateString: parts((letter, gap) => gap + fill(pick(SPECIFIERS[letter] ?? letter))),
    format: parts((letter, gap) => `${gap.replace('%', '%%')}%${letter}`),
  };
}

/** The arguments of a `$dateFromString`. */
export function dateText() {
  const { dateString, ...rest } = oneOf(freeForm, freeForm, formatted);
  return {
    dateString: chance(0.15) ? slip(dateString) : dateString,
    ...rest,
    ...maybe(0.2, () => ({ timezone: pick(ZONES) })),
  };
}
