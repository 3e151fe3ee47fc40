// The header as the shape of a document: `geometry.coordinates.0` is an array's element in a subdocument.

import type { Encoder } from '../../bson/encoder.js';
import { Tag } from '../../bson/tags.js';
import { BadInput, counted, quoted } from '../errors.js';
import type { ColumnType } from '../types.js';
import { unguard, unguardInside } from './cells.js';
import { Column } from './column.js';

export const COLUMN_TYPES: readonly ColumnType[] = [
  'auto',
  'string',
  'int32',
  'int64',
  'double',
  'decimal',
  'boolean',
  'date',
];

/** As in the files of `mongoimport --columnsHaveTypes`. */
const TYPED_NAME = /^(.+)\.(auto|string|int32|int64|double|decimal|boolean|date)\(\)$/s;
const MAX_DEPTH = 100;

/** A field, which one column holds whole, or others hold in parts, or both by turns. */
class Field {
  column = -1;
  readonly parts = new Map<string, Field>();
  /** The parts in the order in which they are written. */
  ordered: Field[] = [];
  isArray = false;

  constructor(readonly name: string) {}

  arrange(isRoot: boolean): void {
    const positions = Array.from(this.parts.keys(), (_, i) => this.parts.get(String(i)));
    this.isArray = !isRoot && positions.every(Boolean);
    this.ordered = this.isArray ? (positions as Field[]) : [...this.parts.values()];
    for (const part of this.ordered) part.arrange(false);
  }
}

/** Years and other whole numbers do name columns; these do not. */
export const looksLikeValue = (cell: string): boolean => /^(?:ObjectId\(|-?\d+[.,]\d+$|\d{4}-\d\d-\d\dT)/.test(cell);

/** Dots nest, except in prose such as `No. of items`, and in dates. */
function pathOf(name: string): string[] {
  const steps = name.split('.');
  return steps.every((step) => step !== '' && step === step.trim()) && !/^\d+$/.test(steps[0]) ? steps : [name];
}

/** The name and type in one cell of a header. A name in JSON's quotes is one field's, whatever it holds. */
export function readName(cell: string): { name: string; path: string[]; type: ColumnType | undefined } {
  const title = unguard(unguardInside(cell)).trim();
  const [, name = title, type] = TYPED_NAME.exec(title) ?? [];
  return { name, path: literalName(name) ?? pathOf(name), type: type as ColumnType | undefined };
}

function literalName(name: string): string[] | undefined {
  try {
    return name[0] === '"' ? [JSON.parse(name)] : undefined;
  } catch {
    return undefined;
  }
}

export class Header {
  /** Undefined where the header has an empty cell. */
  readonly columns: (Column | undefined)[];
  readonly namedColumns: number;
  private readonly root = new Field('');
  private readonly lastNamed: number;

  constructor(cells: readonly string[], types: Record<string, ColumnType>, line: number | undefined) {
    this.columns = cells.map((cell, index) => {
      if (cell.trim() === '') return undefined;
      const { name, path, type } = readName(cell);
      if (path.length > MAX_DEPTH) throw new BadInput(`${quoted(name)} is nested past the limit of 100 levels`, line);
      let field = this.root;
      for (const step of path) {
        if (!field.parts.has(step)) field.parts.set(step, new Field(step));
        field = field.parts.get(step) as Field;
      }
      if (field.column >= 0) throw new BadInput(`the header names ${quoted(name)} twice`, line);
      field.column = index;
      return new Column(name, Object.hasOwn(types, name) ? types[name] : type);
    });
    for (const name of Object.keys(types)) {
      if (this.columns.some((column) => column?.name === name)) continue;
      throw new BadInput(`a type is given for ${quoted(name)}, but no column has that name`, line);
    }
    this.namedColumns = this.columns.filter(Boolean).length;
    this.lastNamed = this.columns.findLastIndex(Boolean);
    this.root.arrange(true);
  }

  /** Why a row does not fit under the header, if it does not. */
  misfit(cells: string[]): string | undefined {
    const { columns } = this;
    const stray = cells.findIndex((cell, i) => !columns[i] && cell.trim() !== '');
    if (stray >= 0 && stray < columns.length)
      return `column ${stray + 1} holds ${quoted(cells[stray])}, but has no name`;
    if (stray < 0 && cells.length > this.lastNamed) return undefined;
    return `the row has ${counted(cells.length, 'cell')}, but the header has ${columns.length}`;
  }

  writeDocument(out: Encoder, cells: string[]): void {
    this.writeParts(out, this.root, cells);
  }

  private hasOwnCell({ column }: Field, cells: string[]): boolean {
    return column >= 0 && !(this.columns[column] as Column).isEmpty(cells[column]);
  }

  private isPresent(field: Field, cells: string[]): boolean {
    return this.hasOwnCell(field, cells) || this.hasParts(field, cells);
  }

  private hasParts({ ordered }: Field, cells: string[]): boolean {
    return ordered.length > 0 && ordered.some((part) => this.isPresent(part, cells));
  }

  private writeParts(out: Encoder, { ordered, isArray }: Field, cells: string[]): Tag {
    const start = out.open();
    // A gap in an array is a null, so that the elements after it keep their places.
    const length = isArray ? ordered.findLastIndex((part) => this.isPresent(part, cells)) + 1 : 0;
    for (let i = 0; i < ordered.length; i++) {
      const part = ordered[i];
      if (this.isPresent(part, cells)) out.tag(out.name(part.name), this.writeField(out, part, cells));
      else if (i < length) out.tag(out.name(part.name), Tag.Null);
    }
    out.close(start);
    return isArray ? Tag.Array : Tag.Document;
  }

  private writeField(out: Encoder, field: Field, cells: string[]): Tag {
    if (!this.hasOwnCell(field, cells)) return this.writeParts(out, field, cells);
    const column = this.columns[field.column] as Column;
    try {
      if (this.hasParts(field, cells)) throw new BadInput('both the field and a part of it have a value');
      return column.write(out, unguardInside(cells[field.column]));
    } catch (error) {
      if (error instanceof BadInput) error.path.unshift(column.name);
      throw error;
    }
  }
}
