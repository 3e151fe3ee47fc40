// Generated mail, from teams at the domains that are reserved for examples. The page and the server both load this.

import type { Message } from './database.js';

export const ME = { name: 'Operations', address: 'operations@example.com' };

export interface Sample {
  message: Omit<Message, '_id'>;
  file?: File;
}

interface Letter {
  from: [name: string, address: string];
  subject: string;
  paragraphs: string[];
  file?: File;
}

const SAMPLE_COUNT = 72;
const HOUR_MS = 3_600_000;

const pick = <T>(choices: readonly T[], n: number): T => choices[n % choices.length];
/** A figure below `bound` that looks unrelated to those of the neighbouring numbers. */
const figure = (n: number, bound: number) => (Math.imul(n + 1, 0x9e3779b1) >>> 8) % bound;
const site = (n: number) => pick(['harbour', 'riverside', 'airport', 'northern', 'old town'], n);
const day = (n: number) => pick(['Tuesday', 'Thursday', 'Monday', 'Friday', 'Wednesday'], n);

function barChart(n: number): File {
  const bars = Array.from({ length: 12 }, (_, week) => {
    const height = 50 + week * 7 + figure(n + week * week, 50);
    return `<rect x="${27 + week * 36}" y="${216 - height}" width="28" height="${height}" rx="4"/>`;
  });
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 480 240">
    <rect width="480" height="240" fill="#e8eefc"/><g fill="#2b59c3">${bars.join('')}</g></svg>`;
  return new File([svg], 'orders-by-week.svg', { type: 'image/svg+xml' });
}

const textFile = (name: string, type: string, lines: string[]) => new File([`${lines.join('\n')}\n`], name, { type });

const LETTERS: ((n: number) => Letter)[] = [
  (n) => ({
    from: ['Analytics', 'analytics@example.com'],
    subject: `Orders are up ${4 + figure(n, 15)}% at the ${site(n)} depot`,
    paragraphs: [
      'The chart shows the last twelve weeks. Most of the growth is repeat orders, and returns have stayed level.',
      `If the trend holds, the depot will need a second packing shift. Can we go through the figures on ${day(n)}?`,
    ],
    file: barChart(n),
  }),
  (n) => ({
    from: ['Facilities', 'facilities@example.com'],
    subject: `Fire drill on ${day(n)} morning`,
    paragraphs: [
      `The alarm at the ${site(n)} depot will sound at about ten. Please leave by the nearest stairs and meet in the yard.`,
      'The extinguishers will be inspected afterwards, so keep the loading bay clear until noon.',
    ],
  }),
  (n) => ({
    from: ['Billing', 'billing@example.net'],
    subject: `Invoice ${2040 + n} for packing materials`,
    paragraphs: ['The invoice for your last delivery is attached. Payment is due within thirty days.'],
    file: textFile(`invoice-${2040 + n}.csv`, 'text/csv', [
      'item,quantity,unit price',
      `Cartons,${100 + figure(n, 400)},0.42`,
      `Paper tape,${10 + figure(n, 40)},2.10`,
    ]),
  }),
  (n) => ({
    from: ['Customer Support', 'support@example.com'],
    subject: `Parcel ${77_000 + figure(n, 999)} arrived damaged`,
    paragraphs: [
      `A customer received a ${pick(['teapot', 'desk lamp', 'mirror', 'vase'], n)} in pieces. We have sent a replacement and refunded the postage.`,
      `That is the third this month from the ${site(n)} depot. Could someone look at how fragile goods are wrapped there?`,
    ],
  }),
  (n) => ({
    from: ['Release Team', 'releases@example.org'],
    subject: `Scanner app 3.${n} is ready to install`,
    paragraphs: [
      'This version keeps working in the cold store, where there is no signal, and sends its scans once it is back in range.',
      'The release notes are attached. Devices will update overnight.',
    ],
    file: textFile('release-notes.txt', 'text/plain', [`Scanner app 3.${n}`, '', '- Scans are kept while offline.']),
  }),
  (n) => ({
    from: ['Freight Desk', 'freight@example.net'],
    subject: `Delivery moved to ${day(n + 1)}`,
    paragraphs: [
      `The ferry was held in port by high winds, so your ${6 + figure(n, 18)} pallets will come a day late.`,
      'The driver will call an hour before arriving. A forklift will be needed.',
    ],
  }),
  (n) => ({
    from: ['Security', 'security@example.com'],
    subject: `New door badges for the ${site(n)} depot`,
    paragraphs: [`The old badges stop working on ${day(n)}. Collect yours from reception, and hand in the old one.`],
  }),
  (n) => ({
    from: ['Canteen', 'canteen@example.org'],
    subject: `This week: ${pick(['lentil soup', 'mushroom risotto', 'pumpkin curry', 'tomato tart'], n)} and crème brûlée`,
    paragraphs: ['Lunch is served from twelve until two. The night shift can now order ahead, by six in the evening.'],
  }),
  (n) => ({
    from: ['Purchasing', 'purchasing@example.com'],
    subject: `Three quotes for ${pick(['shelving', 'label printers', 'pallet trucks', 'safety boots'], n)}`,
    paragraphs: [
      `The cheapest supplier needs ${3 + figure(n, 6)} weeks to deliver. The other two have stock and include a warranty.`,
      `Tell us which you prefer by ${day(n)}, and we will place the order.`,
    ],
  }),
];

/** The `n`th sample, unread in the inbox. */
export function sampleAt(n: number, date: Date): Sample {
  const { from, subject, paragraphs, file } = pick(LETTERS, n)(n);
  const [name, address] = from;
  const body = [...paragraphs, `Thanks,\n${name}`].join('\n\n');
  const envelope = { from: { name, address }, to: ME.address, date };
  return { message: { ...envelope, folder: 'inbox', subject, body, unread: true, starred: false }, file };
}

/** Some weeks of mail, newest first. */
export function sampleMailbox(): Sample[] {
  return Array.from({ length: SAMPLE_COUNT }, (_, n) => {
    const sample = sampleAt(n, new Date(Date.now() - (0.2 + n ** 1.6) * HOUR_MS));
    const folder = n > 8 && n % 5 === 0 ? 'archive' : 'inbox';
    Object.assign(sample.message, { folder, unread: n < 6 && n !== 2, starred: n % 13 === 3 });
    return sample;
  });
}
