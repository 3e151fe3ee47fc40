// One value on one line, coloured by its type. Everything here becomes text nodes, never markup.

import { createContext, memo, type ReactNode, useContext, useEffect, useState } from 'react';
import { Binary } from 'satcheldb';
import { format, isPlain, literal } from 'satcheldb/shell';
import { bytes } from '../units';

const MAX_CHARACTERS = 240;
const MAX_SHOWN_BYTES = 32;
const NUMERIC = /^(Long|Decimal128|Int32|Double)$/;

export const isBranch = (value: unknown): value is Record<string, unknown> => Array.isArray(value) || isPlain(value);

export function typeOf(value: unknown): string {
  if (value === null) return 'Null';
  if (Array.isArray(value)) return 'Array';
  if (isPlain(value)) return 'Object';
  if (value instanceof Date) return 'Date';
  if (value instanceof RegExp) return 'RegExp';
  const name = (value as { _bsontype?: string } | undefined)?._bsontype ?? typeof value;
  return name[0].toUpperCase() + name.slice(1);
}

export const isNumeric = (value: unknown): boolean => typeof value === 'number' || NUMERIC.test(typeOf(value));

export const dateText = (date: Date): string =>
  Number.isNaN(date.getTime()) ? String(date) : date.toISOString().replace('.000Z', 'Z');

// Most text needs no escapes, and `format` is too slow for every cell of a scrolling list.
const quoted = (text: string) =>
  /['\\\p{C}]/u.test(text) ? format([text], { oneLine: true }).slice(2, -2) : `'${text}'`;
const shortened = (text: string, room: number) => (text.length > room ? `${text.slice(0, room)}…` : text);

/** The start of a value's text, found without walking all of a large one. */
export function brief(value: unknown, room = MAX_CHARACTERS): string {
  if (typeof value === 'string') return quoted(shortened(value, Math.max(room, 1)));
  if (Object(value) !== value) return String(value);
  if (value instanceof Date) return dateText(value);
  if (value instanceof Binary && value.length() > MAX_SHOWN_BYTES) return `Binary (${bytes(value.length())})`;
  if (!isBranch(value)) return literal(value) ?? format(value, { oneLine: true });
  const [open, close] = Array.isArray(value) ? '[]' : '{}';
  let inside = '';
  for (const name of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    if (inside) inside += ', ';
    if (inside.length >= room) return `${open} ${inside}… ${close}`;
    if (open === '{') inside += `${/^[\p{L}\p{N}_$]+$/u.test(`${name}`) ? name : quoted(`${name}`)}: `;
    inside += brief(value[name], room - inside.length - open.length);
  }
  return inside ? `${open} ${inside} ${close}` : open + close;
}

/** A value in a cell of its own, where a string needs no quotes. */
export const cellText = (value: unknown): string =>
  typeof value === 'string'
    ? shortened(value, MAX_CHARACTERS)
    : typeOf(value) === 'ObjectId'
      ? String(value)
      : brief(value);

const TOKEN =
  /('(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")(\s?:)?|\b(true|false|null|undefined)\b|\b(\d{4}-[\d-]+T[\d:.]+Z|[A-Z][\w.]*(?=\())|(?<![\w$])(-?\d[\d.]*(?:e[+-]?\d+)?)(?![\w:])/g;
const MAX_COLOURED = 50_000;

/** Printed values or JSON, in colour. */
export function Coloured({ text }: { text: string }): ReactNode {
  if (text.length > MAX_COLOURED) return text;
  const parts: ReactNode[] = [];
  let end = 0;
  for (const { 0: all, 1: string, 2: colon, 3: word, 4: call, index } of text.matchAll(TOKEN)) {
    if (colon) continue;
    const className = string ? 'string' : word ? 'keyword' : call ? 'call' : 'number';
    parts.push(
      text.slice(end, index),
      <span key={index} className={className}>
        {all}
      </span>,
    );
    end = index + all.length;
  }
  return [...parts, text.slice(end)];
}

/** The seconds that documents live after each date field, by the collection's TTL indexes. */
export const Lifetimes = createContext<ReadonlyMap<string, number>>(new Map());

function Countdown({ until }: { until: number }) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 250);
    return () => clearInterval(timer);
  }, []);
  const seconds = Math.max(0, Math.ceil((until - now) / 1000));
  const [size, unit] = (
    [
      [86_400, 'd'],
      [3600, 'h'],
      [60, 'min'],
    ] as const
  ).find(([size]) => seconds >= 2 * size) ?? [1, 's'];
  return <span className="tag countdown">{`expires in ${Math.floor(seconds / size)} ${unit}`}</span>;
}

interface ValueProps {
  value: unknown;
  /** Its name, if it is a document's own field. */
  field?: string;
  isCell?: boolean;
}

export const Value = memo(({ value, field, isCell }: ValueProps) => {
  const lifetime = useContext(Lifetimes).get(field ?? '');
  const text = isCell ? cellText(value) : brief(value);
  if (isBranch(value))
    return (
      <span className="nested">
        <Coloured text={text} />
      </span>
    );
  const className =
    typeof value === 'string'
      ? isCell
        ? ''
        : 'string'
      : isNumeric(value)
        ? 'number'
        : Object(value) === value
          ? 'call'
          : 'keyword';
  return (
    <>
      {value instanceof Date && lifetime !== undefined && <Countdown until={value.getTime() + lifetime * 1000} />}
      <span className={className}>{text}</span>
    </>
  );
});
