// What one cell means. The export asks the same questions, to know which text needs a guard.

import type { Encoder } from '../../bson/encoder.js';
import { Tag } from '../../bson/tags.js';
import { parseWhole, writeParsed } from '../json/encode.js';
import * as scalars from '../scalars.js';
import type { ColumnType } from '../types.js';

export type DecimalMark = '.' | ',';

/** Thousands may be grouped by the other mark or by no-break spaces. Plain spaces make a phone number. */
const NUMBERS: Record<DecimalMark, RegExp> = {
  '.': /^[-−]?(?:(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[,\xa0\u202f]\d{3})+)(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?$/i,
  ',': /^[-−]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[.\xa0\u202f]\d{3})+)(?:,\d+)?(?:e[+-]?\d+)?$/i,
};
const PLAIN_INTEGER = /^(?:0|-?[1-9]\d{0,14})$/;
const BOOLEAN = /^(?:true|false)$/i;
const OBJECT_ID = /^ObjectId\("?([\da-f]{24})"?\)$/i;

/** What a spreadsheet would run, including the full-width signs that some turn into plain ones. */
const FORMULA = /^(?:\s*[=+\-@＝＋－＠]|[\t\r\n])/;
/** A spreadsheet that is set to another delimiter starts a cell here. */
const INNER_FORMULA = /([;\t])(?='*[ "]*[=+\-@])/g;
const INNER_GUARD = /([;\t])'(?='*[ "]*[=+\-@])/g;

function withPoint(number: string, mark: DecimalMark): string {
  const plain = number.replace('−', '-').replace(/\s/g, '');
  return mark === '.' ? plain.replaceAll(',', '') : plain.replaceAll('.', '').replace(',', '.');
}

/** The type that holds every digit. A long run of digits alone has none: it is an account or a serial number. */
function typeOfNumber(number: string): Tag | undefined {
  if (!/[.e]/i.test(number)) return number === '-0' ? Tag.Double : scalars.fitsInt64(number) ? Tag.Int64 : undefined;
  if (number.length <= 18 && !/e/i.test(number)) return Tag.Double;
  if (scalars.isPrintedDouble(number)) return Tag.Double;
  return /e/i.test(number) || !scalars.parseDecimal(number) ? undefined : Tag.Decimal128;
}

/** These mean the same in any column, and say nothing about the other cells. */
export const isNeutral = (cell: string): boolean =>
  cell === 'null' || (cell[0] === 'O' && OBJECT_ID.test(cell)) || (cell[0] === "'" && needsGuard(cell.slice(1)));

/** Whether a cell, without the space around it, reads as a number, a boolean, a date or JSON. */
export function isTyped(cell: string, mark: DecimalMark): boolean {
  if (PLAIN_INTEGER.test(cell)) return true;
  if (cell[0] === '[' || cell[0] === '{') return parseWhole(cell) !== undefined;
  if (NUMBERS[mark].test(cell)) return typeOfNumber(withPoint(cell, mark)) !== undefined;
  return BOOLEAN.test(cell) || scalars.NOT_FINITE.test(cell) || !Number.isNaN(scalars.parseDate(cell, true));
}

export const looksTyped = (text: string): boolean => isTyped(text.trim(), '.') || isTyped(text.trim(), ',');

/** Text that is written with an apostrophe before it, whatever its column. */
export function alwaysNeedsGuard(text: string): boolean {
  if (text[0] === "'") return needsGuard(text);
  return text.trim() === '' || text === 'null' || FORMULA.test(text) || OBJECT_ID.test(text);
}

/** An apostrophe is a guard only before such text, so that `'tis` keeps its own. */
function needsGuard(text: string): boolean {
  const bare = text.replace(/^'+/, '');
  return alwaysNeedsGuard(bare) || looksTyped(bare);
}

export const guardInside = (cell: string): string => cell.replace(INNER_FORMULA, "$1'");

export const unguardInside = (cell: string): string => (cell.includes("'") ? cell.replace(INNER_GUARD, '$1') : cell);

export const unguard = (cell: string): string => (cell[0] === "'" && needsGuard(cell.slice(1)) ? cell.slice(1) : cell);

function writeString(out: Encoder, cell: string): Tag {
  out.string(unguard(cell));
  return Tag.String;
}

/** For a column of text. */
export function writeText(out: Encoder, cell: string): Tag {
  if (cell === 'null') return Tag.Null;
  const id = cell[0] === 'O' && OBJECT_ID.exec(cell);
  return id ? scalars.writeObjectId(out, id[1]) : writeString(out, cell);
}

function writeBoolean(out: Encoder, cell: string): Tag {
  if (!/^(?:true|false|yes|no|1|0)$/i.test(cell)) throw scalars.isNot(cell, 'true or false');
  out.byte(/^[ty1]/i.test(cell) ? 1 : 0);
  return Tag.Boolean;
}

/** Writes a cell for which `isTyped` holds. For any other it writes nothing, and returns undefined. */
export function writeTyped(out: Encoder, cell: string, mark: DecimalMark): Tag | undefined {
  if (PLAIN_INTEGER.test(cell)) return scalars.writeNumber(out, Number(cell));
  if (cell[0] === '[' || cell[0] === '{') {
    const parsed = parseWhole(cell);
    return parsed && writeParsed(out, parsed.value, parsed.fields, false);
  }
  if (NUMBERS[mark].test(cell)) {
    const number = withPoint(cell, mark);
    const type = typeOfNumber(number);
    if (type === Tag.Double) return scalars.writeDouble(out, number);
    if (type === Tag.Decimal128) return scalars.writeDecimal(out, number);
    if (type === undefined) return undefined;
    return PLAIN_INTEGER.test(number) ? scalars.writeNumber(out, Number(number)) : scalars.writeInt64(out, number);
  }
  if (BOOLEAN.test(cell)) return writeBoolean(out, cell);
  if (scalars.NOT_FINITE.test(cell)) return scalars.writeDouble(out, cell);
  const time = scalars.parseDate(cell, true);
  if (Number.isNaN(time)) return undefined;
  scalars.writeSafeInt64(out, time);
  return Tag.Date;
}

/** For a column whose type was given. */
export function writeAs(out: Encoder, cell: string, type: ColumnType, mark: DecimalMark): Tag {
  if (type === 'string') return writeString(out, cell);
  const bare = cell.trim();
  if (type === 'auto') return writeTyped(out, bare, mark) ?? writeText(out, cell);
  if (bare === 'null') return Tag.Null;
  if (type === 'boolean') return writeBoolean(out, bare);
  if (type === 'date') return scalars.writeDate(out, bare);
  const number = NUMBERS[mark].test(bare) ? withPoint(bare, mark) : unguard(bare);
  if (type === 'int32') return scalars.writeInt32(out, number);
  if (type === 'int64') return scalars.writeInt64(out, number);
  return type === 'double' ? scalars.writeDouble(out, number) : scalars.writeDecimal(out, number);
}
