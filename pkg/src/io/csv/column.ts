// One column of an import. Its cells are surveyed before any is stored, so that all of them get the same treatment:
// where one is `00501` or `A7`, `90210` is text too.

import type { Encoder } from '../../bson/encoder.js';
import type { Tag } from '../../bson/tags.js';
import { BadInput, quoted } from '../errors.js';
import type { ColumnType } from '../types.js';
import { type DecimalMark, isNeutral, isTyped, writeAs, writeText, writeTyped } from './cells.js';

/** After this many cells of text, there is no more to learn. */
const ENOUGH_TEXT = 100;
/** Dates and amounts as people write them. Digits alone are a code, and meant as text. */
const FOR_PEOPLE = /^(?:\d{1,4}([-./])(?:\d\d?|[a-z]{3})\1\d{2,4}(?:[ T].*)?|[-−(]?[$€£¥]? ?-?\d[\d\s.,']*[%$€£)]?)$/i;

interface Sighting {
  cell: string;
  line: number;
}

export class Column {
  private mark: DecimalMark = '.';
  private typedCells = 0;
  private textCells = 0;
  /** The first cell that is text if numbers have this decimal mark. */
  private readonly firstText: { '.'?: Sighting; ','?: Sighting } = {};
  /** The first cell, such as `1,234`, that is one number with a point and another with a comma. */
  private firstAmbiguous: Sighting | undefined;
  private isText = false;

  constructor(
    readonly name: string,
    private readonly type: ColumnType | undefined,
  ) {}

  survey(spaced: string, line: number): void {
    if (this.textCells >= ENOUGH_TEXT || this.type === 'string') return;
    const cell = spaced.trim();
    if (cell === '' || isNeutral(spaced)) return;
    const withPoint = isTyped(cell, '.');
    const hasMark = /^[-−]?[\d\s]*[.,][\d.,e+-]*$/i.test(cell);
    const withComma = hasMark ? isTyped(cell, ',') : withPoint;
    if (withPoint || withComma) this.typedCells++;
    else this.textCells++;
    if (!withPoint && !(this.type && !withComma)) this.firstText['.'] ??= { cell, line };
    if (!withComma && !(this.type && !withPoint)) this.firstText[','] ??= { cell, line };
    if (hasMark && withPoint && withComma) this.firstAmbiguous ??= { cell, line };
  }

  /** The decimal mark that this column's own cells prove. */
  get provenMark(): DecimalMark | undefined {
    const { '.': againstPoint, ',': againstComma } = this.firstText;
    return againstPoint ? (againstComma ? undefined : ',') : againstComma && '.';
  }

  /** Ends the survey. `fileMark` is the one that other columns prove. */
  decide(given: DecimalMark | undefined, fileMark: DecimalMark | undefined, delimiter: string): void {
    // Between commas, "1,5" is as likely a list as a number.
    const isCredible = (mark: DecimalMark | undefined) => mark === '.' || (mark === ',' && delimiter !== ',');
    const own = this.provenMark;
    const known = given ?? (own ? (isCredible(own) ? own : '.') : isCredible(fileMark) ? fileMark : undefined);
    this.mark = known ?? '.';
    this.isText = !this.type && this.firstText[this.mark] !== undefined;
    if (known || this.isText || !this.firstAmbiguous) return;
    // Only semicolons hint at a country where a point groups thousands.
    const { cell, line } = this.firstAmbiguous;
    if (delimiter !== ';' && !cell.includes(',')) return;
    throw new BadInput(
      `${quoted(cell)} in column ${quoted(this.name)} may have a decimal mark or a thousands mark; set decimal to '.' or ','`,
      line,
    );
  }

  /** Why a column that may be meant as numbers or dates is text. */
  get warning(): string | undefined {
    const first = this.isText ? this.firstText[this.mark] : undefined;
    if (!first || /^\+?\d+$/.test(first.cell)) return undefined;
    if (this.typedCells < this.textCells && !FOR_PEOPLE.test(first.cell)) return undefined;
    const cause = `${quoted(first.cell)} on line ${first.line} is no plain number, nor an ISO date with a time zone`;
    return `column ${quoted(this.name)} is kept as text, because ${cause}; give it a type to change that`;
  }

  /** Whether a cell stands for a missing field. */
  isEmpty(cell: string): boolean {
    return cell === '' || (cell.charCodeAt(0) <= 32 && !this.isText && this.type !== 'string' && cell.trim() === '');
  }

  write(out: Encoder, cell: string): Tag {
    if (this.type) return writeAs(out, cell, this.type, this.mark);
    if (this.isText || isNeutral(cell)) return writeText(out, cell);
    const tag = writeTyped(out, cell.trim(), this.mark);
    if (tag !== undefined) {
      this.typedCells++;
      return tag;
    }
    // Only the beginning of a stream is surveyed.
    if (this.typedCells > 0) {
      throw new BadInput(`${quoted(cell)} is text, unlike the cells above it; give the column the type string or auto`);
    }
    this.isText = true;
    return writeText(out, cell);
  }
}
