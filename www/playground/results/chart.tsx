// A grouped result as bars, or as columns if its groups are points in time.

import { useState } from 'react';
import { isPlain } from 'satcheldb/shell';
import { Choice } from '../parts/controls';
import { compact, counted, number } from '../units';
import { cellText, dateText, isNumeric, typeOf } from './value';

type Row = Record<string, unknown>;

export const MAX_GROUPS = 100;
const MAX_AXIS_LABELS = 12;
const MAX_MEASURES = 5;

/** The fields that could be drawn, and the one that names each group. */
export function chartable(rows: readonly unknown[]): { label: string; measures: string[] } | undefined {
  const shown = rows.slice(0, MAX_GROUPS);
  if (shown.length === 0 || !shown.every(isPlain)) return undefined;
  const names = Object.keys(shown[0]);
  const isMeasure = (name: string) =>
    name !== '_id' && isNumeric(shown[0][name]) && shown.every((row) => isNumeric(row[name] ?? 0));
  const hasKey = names.includes('_id') && typeOf(shown[0]._id) !== 'ObjectId';
  const label = hasKey ? '_id' : (names.find((name) => name !== '_id' && !isMeasure(name)) ?? names[0]);
  const measures = names.filter((name) => name !== label && isMeasure(name)).slice(0, MAX_MEASURES);
  return measures.length > 0 ? { label, measures } : undefined;
}

function labelOf(value: unknown): string {
  if (value instanceof Date) return dateText(value).replace('T00:00:00Z', '');
  return isPlain(value) ? Object.values(value).map(labelOf).join(' · ') : cellText(value);
}

export function Chart({ rows, label, measures }: { rows: readonly unknown[]; label: string; measures: string[] }) {
  const [chosen, choose] = useState(measures[0]);
  const measure = measures.includes(chosen) ? chosen : measures[0];
  const groups = (rows.slice(0, MAX_GROUPS) as Row[]).map((row, id) => ({
    id,
    name: labelOf(row[label]),
    amount: Number(String((row[measure] as object | null)?.valueOf() ?? 0)),
  }));
  const amounts = groups.map(({ amount }) => amount).filter(Number.isFinite);
  const low = Math.min(0, ...amounts);
  const range = Math.max(0, ...amounts) - low || 1;
  const extent = (amount: number) => {
    const drawn = Number.isFinite(amount) ? amount : 0;
    return { start: `${(100 * (Math.min(0, drawn) - low)) / range}%`, length: `${(100 * Math.abs(drawn)) / range}%` };
  };
  const isSeries = groups.length > 2 && groups.every(({ name }) => /^\d{4}-\d\d/.test(name));
  const stride = Math.ceil(groups.length / MAX_AXIS_LABELS);

  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
    <section className="chart" aria-label="Chart" tabIndex={0}>
      <header>
        <h2>
          {measure} <span>by {label}</span>
        </h2>
        {rows.length > MAX_GROUPS && <p>{`The first ${MAX_GROUPS} of ${counted(rows.length, 'group')}`}</p>}
        {measures.length > 1 && (
          <Choice
            label="Field to draw"
            value={measure}
            options={measures.map((name) => [name, name] as const)}
            onChange={choose}
          />
        )}
      </header>
      <ol className={isSeries ? `columns${stride > 1 ? ' dense' : ''}` : 'bars'}>
        {groups.map(({ id, name, amount }) => {
          const { start, length } = extent(amount);
          return (
            <li key={id} title={`${name}: ${number(amount)}`} className={id % stride ? 'unlabelled' : undefined}>
              <span className="label">{name}</span>
              <span className="track">
                <span
                  className="bar"
                  style={isSeries ? { bottom: start, height: length } : { marginLeft: start, width: length }}
                >
                  <span className="amount">{(isSeries ? compact : number)(amount)}</span>
                </span>
              </span>
            </li>
          );
        })}
      </ol>
    </section>
  );
}
