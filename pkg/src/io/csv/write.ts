// Documents to CSV that a spreadsheet shows as data, and that an import turns into the same documents.
//
// Subdocuments spread over dotted columns, and arrays are JSON. Where a cell alone would not tell its type, the
// column's name does, as in `price.decimal()`; where the column cannot, the cell is Extended JSON or guarded text.

import { Tag } from '../../bson/tags.js';
import { MongoInvalidArgumentError } from '../../errors.js';
import { stringifyValue } from '../json/stringify.js';
import { Fields } from '../raw.js';
import { dateText, decimalText, doubleText, hexOf } from '../scalars.js';
import type { ColumnType } from '../types.js';
import { alwaysNeedsGuard, guardInside, looksTyped } from './cells.js';
import { looksLikeValue, readName } from './header.js';

/** The most that spreadsheets open. */
const MAX_COLUMNS = 16384;
/** A subdocument with more names than this is a dictionary, and stays in one cell. */
const MAX_PARTS = 100;
const YEAR_0 = -62167219200000n;
/** A name that means itself as a step of a dotted path. */
const PLAIN_STEP = /^(?![\d"'\s[{<,;]|sep=|ObjectId\()[^.]*[^.\s)]$/i;

const fitsInt32 = (value: bigint) => BigInt.asIntN(32, value) === value;

class Field {
  readonly parts = new Map<string, Field>();
  /** The fields that have come right after this one in some document. */
  readonly followers = new Set<Field>();
  /** Its subdocuments cannot be spread over columns without losing a name or their order. */
  isWhole = false;
  /** The types of the values in its own column. */
  readonly tags = new Set<Tag>();
  hasOwnColumn = false;
  hasPlainText = false;
  /** An int64 or a decimal would come back as another type. */
  hasUntoldNumber = false;
  type: ColumnType | undefined;
  guardsTypedText = false;
  column = -1;

  constructor(readonly name: string) {}

  surveyValue(field: Fields): void {
    const { tag } = field;
    if (tag === Tag.Document && !this.isWhole && field.int32 > 5) {
      if (this.surveyParts(field.inside(), false)) return;
      this.keepWhole();
    }
    this.hasOwnColumn = true;
    if (tag !== Tag.Null) this.tags.add(tag);
    if (tag === Tag.String) this.hasPlainText ||= !alwaysNeedsGuard(field.string) && !looksTyped(field.string);
    else this.hasUntoldNumber ||= tag === Tag.Decimal128 || (tag === Tag.Int64 && fitsInt32(field.int64));
  }

  private keepWhole(): void {
    this.isWhole = this.hasOwnColumn = true;
    this.tags.add(Tag.Document);
    this.parts.clear();
  }

  /** Returns whether columns can hold this document. At the root they have to. */
  surveyParts(fields: Fields, isRoot: boolean): boolean {
    for (let previous: Field | undefined; fields.next();) {
      const { name } = fields;
      let part = this.parts.get(name);
      if (!part) {
        if (isRoot) requireRoom(this.parts.size + 1);
        else if (this.parts.size >= MAX_PARTS || !PLAIN_STEP.test(name)) return false;
        part = new Field(name);
        part.isWhole = !PLAIN_STEP.test(name);
        this.parts.set(name, part);
      }
      previous?.followers.add(part);
      previous = part;
      part.surveyValue(fields);
    }
    return true;
  }

  /** The parts in an order that every document agrees with, if there is one. */
  orderedParts(): { parts: Field[]; isAgreed: boolean } {
    const leaders = new Map(Array.from(this.parts.values(), (part) => [part, 0]));
    const count = ({ followers }: Field, change: number) => {
      for (const part of followers) if (leaders.has(part)) leaders.set(part, Number(leaders.get(part)) + change);
    };
    const firstFree = () => {
      for (const [part, waiting] of leaders) if (waiting === 0) return part;
      return undefined;
    };
    for (const part of this.parts.values()) count(part, 1);
    const parts: Field[] = [];
    let isAgreed = true;
    while (leaders.size > 0) {
      const free = firstFree();
      const next = free ?? (leaders.keys().next().value as Field);
      isAgreed &&= free !== undefined;
      parts.push(next);
      leaders.delete(next);
      count(next, -1);
    }
    return { parts, isAgreed };
  }

  /** Gives this field and its parts their columns. */
  addTitles(path: string, titles: string[]): void {
    const { parts, isAgreed } = this.orderedParts();
    if (!isAgreed) this.keepWhole();
    const { tags } = this;
    const hasTyped = [...tags].some((tag) => tag !== Tag.String && tag !== Tag.ObjectId);
    if (hasTyped && this.hasPlainText) this.type = 'auto';
    else if (this.hasUntoldNumber && tags.size === 1) this.type = tags.has(Tag.Int64) ? 'int64' : 'decimal';
    this.guardsTypedText = hasTyped || !this.hasPlainText;
    if (this.hasOwnColumn) this.column = titles.push(this.type ? `${path}.${this.type}()` : path) - 1;
    if (isAgreed) for (const part of parts) part.addTitles(`${path}.${part.name}`, titles);
  }

  fill(fields: Fields, cells: string[]): void {
    while (fields.next()) {
      const part = this.parts.get(fields.name) as Field;
      if (fields.tag === Tag.Document && !part.isWhole && fields.int32 > 5) part.fill(fields.inside(), cells);
      else cells[part.column] = part.cell(fields);
    }
  }

  private cell(field: Fields): string {
    switch (field.tag) {
      case Tag.String: {
        const text = field.string;
        return quote(alwaysNeedsGuard(text) || (this.guardsTypedText && looksTyped(text)) ? `'${text}` : text);
      }
      case Tag.Int32:
        return String(field.int32);
      case Tag.ObjectId:
        return `ObjectId(${hexOf(field.bytes, field.at, field.end)})`;
      case Tag.Double:
        if (Number.isFinite(field.double)) return doubleText(field.double);
        break;
      case Tag.Int64:
        if (this.type === 'int64' || !fitsInt32(field.int64)) return String(field.int64);
        break;
      case Tag.Decimal128:
        // A spreadsheet would take `-Infinity` for a formula.
        if (this.type === 'decimal') return decimalText(field.value).replace(/^-Inf/, "'-Inf");
        break;
      case Tag.Date:
        return dateText(field.int64, YEAR_0) ?? quote(stringifyValue(field, true));
    }
    return quote(stringifyValue(field, holdsSmallInt64(field)));
  }
}

/** Relaxed JSON would turn it into an int32. */
function holdsSmallInt64(field: Fields): boolean {
  if (field.tag === Tag.Int64) return fitsInt32(field.int64);
  if (field.tag !== Tag.Document && field.tag !== Tag.Array) return field.tag === Tag.CodeWithScope;
  for (const inner = field.inside(); inner.next();) if (holdsSmallInt64(inner)) return true;
  return false;
}

function quote(cell: string): string {
  return /[",;|\t\r\n]/.test(cell) ? `"${guardInside(cell).replaceAll('"', '""')}"` : cell;
}

function requireRoom(columns: number): void {
  if (columns <= MAX_COLUMNS) return;
  throw new MongoInvalidArgumentError(
    `the documents need more than ${MAX_COLUMNS} columns; choose some with a projection, or export JSON`,
  );
}

/** A name that an import would read as a path, a type or a value is written in JSON's quotes. */
function titleOf(name: string): string {
  const { path, type } = readName(name);
  const isItself = name !== '' && !type && path.length === 1 && path[0] === name && !looksLikeValue(name);
  return isItself && !/^sep=|^[,;[{<]/i.test(name) ? name : JSON.stringify(name);
}

export class CsvWriter {
  private readonly root = new Field('');
  private width = 0;

  constructor(private readonly delimiter: string) {}

  /** Every document must come here before the header is asked for. */
  survey(document: Uint8Array): void {
    this.root.surveyParts(new Fields(document), true);
  }

  header(): string {
    const titles: string[] = [];
    for (const field of this.root.orderedParts().parts) field.addTitles(titleOf(field.name), titles);
    requireRoom(titles.length);
    this.width = titles.length;
    const cells = titles.map((title) => quote(alwaysNeedsGuard(title) ? `'${title}` : title));
    return cells.length > 0 ? `${cells.join(this.delimiter)}\n` : '';
  }

  row(document: Uint8Array): string {
    const cells: string[] = new Array(this.width).fill('');
    this.root.fill(new Fields(document), cells);
    return `${cells.join(this.delimiter)}\n`;
  }
}
