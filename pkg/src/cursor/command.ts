import type { Document } from 'bson';
import type { Caller } from '../caller.js';
import type { CursorOptions } from '../types/options.js';
import type { Untyped } from '../types/schema.js';
import { AbstractCursor } from './abstract.js';

/** The cursor of any other command, such as listIndexes. `batchSize` applies from the second batch on. */
export class CommandCursor<T = Untyped> extends AbstractCursor<T> {
  constructor(
    parent: Caller,
    private readonly command: Document,
    options: CursorOptions | undefined,
  ) {
    super(parent, options);
  }

  protected prepare(options: CursorOptions): [Caller, () => Document] {
    const caller = this.parent.with(options);
    return [caller, () => caller.complete({ ...this.command, $readPreference: caller.settings.readPreference })];
  }

  clone(): CommandCursor<T> {
    return new CommandCursor(this.parent, this.command, this.options);
  }
}
