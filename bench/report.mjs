// Markdown tables. `samplesOf(store, row, count)` gives the samples of all runs, or an Error.
import { isPeer, STORES } from './stores/index.mjs';

export const format = (value) =>
  value.toLocaleString('en', value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
const ratio = (a, b) => (a === undefined || b === undefined ? '' : `${format(a / b)}×`);

function median(samples, field = 'value') {
  const values = samples instanceof Error ? [] : samples.map((sample) => sample[field]).sort((a, b) => a - b);
  if (values[0] === undefined) return undefined;
  return (values[values.length >> 1] + values[(values.length - 1) >> 1]) / 2;
}

export function figure(samples) {
  if (samples instanceof Error) return 'failed';
  return samples.length === 0 ? '' : format(median(samples)) + (samples.some(({ scaled }) => scaled) ? '†' : '');
}

export const table = (header, lines) =>
  [header, header.map((_, i) => (i ? '--:' : '---')), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');

function mainThread(samples) {
  const afterwards = median(samples, 'afterwards');
  if (afterwards === undefined) return ['', ''];
  const longest = Math.max(...samples.map(({ longestTask }) => longestTask));
  return [longest ? format(longest) : '< 50', format(Math.round(afterwards))];
}

export function comparison(rows, stores, samplesOf) {
  const lines = rows.map(([id, { title }]) => {
    const valueFor = (store) => (stores.includes(store) ? median(samplesOf(store, id)) : undefined);
    const ours = valueFor('satcheldb');
    const peers = stores.filter((store) => isPeer(store) && valueFor(store) !== undefined);
    const best = peers.sort((a, b) => valueFor(a) - valueFor(b))[0];
    const cell = (store) => {
      const text = figure(samplesOf(store, id));
      if (!peers.includes(store)) return text;
      return (store === best ? `**${text}**` : text) + (ours === undefined ? '' : ` (${ratio(valueFor(store), ours)})`);
    };
    const tasks = mainThread(ours === undefined ? [] : samplesOf('satcheldb', id));
    return [title, ...stores.map(cell), ratio(valueFor(best), ours), ...tasks];
  });
  const titles = stores.map((store) => STORES[store].title);
  return `${table(['', ...titles, 'Best peer ÷ satcheldb', 'Longest task', 'Afterwards'], lines)}

Medians, in ms unless the row says otherwise. **Bold** is the best peer; a ratio above 1 favours satcheldb.
† stopped at the time limit, and scaled. The last two columns are for satcheldb's main thread: its longest task,
and its work in the pause that every store gets after a row, which no figure includes.`;
}

export function growth(rows, stores, counts, samplesOf) {
  const lines = rows.flatMap(([id, { title }]) =>
    stores.map((store) => {
      const [small, large] = counts.map((count) => samplesOf(store, id, count));
      return [`${title}: ${STORES[store].title}`, figure(small), figure(large), ratio(median(large), median(small))];
    }),
  );
  const header = ['', ...counts.map((count) => `${format(count)} documents`), 'Growth'];
  return `${table(header, lines)}\n\nMedians, in ms unless the row says otherwise.`;
}
