// A shell: its variables, its current database, and the running of an input.

import { GridFSBucket } from '../gridfs/bucket.js';
import type { Db, Document } from '../index.js';
import { installStandIns } from './callbacks.js';
import { Collection } from './collection.js';
import { type Completions, complete } from './complete.js';
import { constructors } from './constructors.js';
import type { Context } from './context.js';
import { Aggregation, Cursor, Find } from './cursor.js';
import { Database, Mongo, SERVER_VERSION, Session } from './database.js';
import { describe, ShellError } from './error.js';
import { type FormatOptions, format, tojson } from './format.js';
import { helpOn } from './help.js';
import { Interrupted } from './interrupted.js';
import { parse, type Syntax } from './parse.js';
import { rewrite } from './rewrite.js';
import { type Callable, callBack, expose, interruptible, SCRIPT, Script, type ScriptHost } from './runtime.js';
import { STATICS } from './statics.js';
import { notCallable } from './suggest.js';
import { Variables } from './variables.js';

export interface ShellOptions {
  /** Opens a database. It is called once for each name; closing the handles is left to the caller. */
  open(name: string): Db;
  /** The database that `db` starts as; 'test' unless given. */
  database?: string;
  /** For `show dbs`, which otherwise knows only those that were opened. */
  databaseNames?(): Promise<string[]>;
  /** Takes each line of `print` and its kin; `console.log` unless given. */
  print?(text: string): void;
  /** Adds a terminal's colour codes to printed values. */
  colors?: boolean;
  /** More names for typed code, which calls the async functions among them without `await`. `cls` and `exit` run theirs. */
  globals?: Record<string, unknown>;
}

/** The outcome of one statement. `from` and `to` are its place in the input. */
export interface Step {
  from: number;
  to: number;
  isLast: boolean;
  value?: unknown;
  error?: ShellError;
}

export class Shell {
  /** How many documents of a cursor are shown at a time. */
  readonly pageSize = 20;
  private readonly handles = new Map<string, Db>();
  private readonly timers = new Set<ReturnType<typeof setTimeout>>();
  private readonly context: Context;
  private readonly host: ScriptHost;
  private controller = new AbortController();
  private current: Database;
  /** The cursor that `it` goes on with. */
  private shown: Cursor | undefined;

  constructor(private readonly options: ShellOptions) {
    installStandIns();
    const classes = [Database, Mongo, Session, Collection, Cursor, Find, Aggregation, Object.getPrototypeOf(Find)];
    expose(...classes.map(({ prototype }) => prototype), GridFSBucket.prototype);

    const variables = new Variables(this.builtIns());
    const signal = () => this.controller.signal;
    this.context = {
      variables,
      signal,
      open: (name) => {
        if (!this.handles.has(name)) this.handles.set(name, options.open(name));
        return this.handles.get(name) as Db;
      },
      databaseNames: async () => [...new Set([...this.handles.keys(), ...((await options.databaseNames?.()) ?? [])])],
      evaluate: (source) => this.evaluate(source),
    };
    this.host = {
      signal,
      declare: (names) => variables.declare(names),
      fix: (names) => variables.fix(names),
      assign: (name, value) => {
        variables.declare([name]);
        variables.set(name, value);
      },
      notCallable,
      command: (name, argument) => this.command(name, argument),
      statics: STATICS,
    };
    expose({ command: this.host.command });
    this.current = Database.at({ context: this.context, name: options.database ?? 'test' });
  }

  /** The name of the database that `db` is. */
  get database(): string {
    return this.current.getName();
  }

  set database(name: string) {
    this.current = Database.at({ context: this.context, name });
  }

  /** Whether typed code has left a timer running. */
  get hasTimers(): boolean {
    return this.timers.size > 0;
  }

  /**
   * Runs an input's statements, each when it is asked for, so the caller chooses whether to go on after an error.
   * A syntax error anywhere is the only step, and an interruption is the last.
   */
  async *steps(source: string): AsyncGenerator<Step, void, void> {
    const script = new Script(this.host);
    const { signal } = this.controller;
    const run = (statement: Syntax) => {
      const code = `with (this) return (${SCRIPT}) => ${rewrite(source, statement, script.sites)}`;
      return new Function(code).call(this.context.variables.scope)(script);
    };
    let statements: Syntax[];
    try {
      statements = parse(source);
    } catch (error) {
      yield { from: 0, to: source.length, isLast: true, error: error as ShellError };
      return;
    }
    // Functions come first, as they do in JavaScript.
    const isLater = (statement: Syntax) => Number(statement.type !== 'FunctionDeclaration');
    statements.sort((a, b) => isLater(a) - isLater(b));

    for (const statement of statements) {
      const place = { from: statement.start, to: statement.end, isLast: statement === statements.at(-1) };
      try {
        signal.throwIfAborted();
        let value = await interruptible(Promise.resolve(run(statement)), signal);
        if (value instanceof Find && value.explainsAs) value = await value.explain(value.explainsAs);
        // Printing `c = db.log.find()` would use up documents that the next statement expects.
        const isQuiet = !place.isLast && isAssignment(statement);
        yield { ...place, value: isQuiet ? undefined : value };
      } catch (cause) {
        const site = script.failure && Object.is(script.failure.error, cause) ? script.failure.site : place;
        yield { ...place, error: errorAt(cause, source, site) };
        if (signal.aborted) return;
      }
    }
  }

  /** The value of an input's last statement. It stops at the first error, a ShellError. */
  async evaluate(source: string): Promise<unknown> {
    let last: unknown;
    for await (const { value, error } of this.steps(source)) {
      if (error) throw error;
      last = value;
    }
    return last;
  }

  /**
   * Runs an input as a prompt does: each statement's value is printed, and an error ends only its own statement.
   * Says whether all went well.
   */
  async run(source: string, onError: (error: ShellError) => void): Promise<boolean> {
    let succeeded = true;
    for await (const step of this.steps(source)) {
      try {
        if (step.error) throw step.error;
        const text = await this.display(step.value);
        if (text) this.print(text);
      } catch (cause) {
        onError(errorAt(cause, source, step));
        succeeded = false;
      }
    }
    return succeeded;
  }

  /** A value as the prompt shows it. Of a cursor that is its next page, and `it` gives the one after. */
  async display(value: unknown, options: FormatOptions = { colors: this.options.colors }): Promise<string> {
    if (!(value instanceof Cursor)) return value === undefined ? '' : format(value, options);
    this.shown = value;
    const page = await value.take(this.pageSize);
    const hasMore = value.isEndless || (await value.peek(1)).length > 0;
    return [page.length > 0 && format(page, options), hasMore && 'Type "it" for more'].filter(Boolean).join('\n');
  }

  /** Stops whatever typed code is running or waiting, and its timers. */
  interrupt(): void {
    for (const timer of this.timers) clearTimeout(timer);
    this.timers.clear();
    const { controller } = this;
    this.controller = new AbortController();
    controller.abort(new Interrupted());
  }

  /** What could follow `text`, which is the input up to the caret. It runs no typed code. */
  complete(text: string): Promise<Completions> {
    return complete(text, this.context, this.database);
  }

  private print(text: string): void {
    (this.options.print ?? console.log)(text);
  }

  private async command(name: string, argument: string): Promise<unknown> {
    const { variables } = this.context;
    if (name === 'show') return this.show(argument);
    if (name === 'use') {
      if (argument === this.database) return `already on db ${argument}`;
      this.current = this.current.getMongo().getDB(argument);
      return `switched to db ${argument}`;
    }
    if (variables.values.has(name)) return variables.get(name);
    if (name === 'it') {
      const { shown } = this;
      return shown && (shown.isEndless || (await shown.hasNext())) ? shown : 'no cursor';
    }
    return (variables.get(name === 'quit' ? 'exit' : name) as Callable)();
  }

  private async show(what: string): Promise<unknown> {
    if (what === 'collections' || what === 'tables') return (await this.current.getCollectionNames()).join('\n');
    if (what === 'profile') return this.current.getCollection('system.profile').find().sort({ $natural: -1 }).limit(5);
    if (what !== 'dbs' && what !== 'databases') {
      throw new TypeError(`'${what}' cannot be shown; try show dbs, show collections or show profile`);
    }
    const databases: Document[] = (await this.current.getMongo().getDBs()).databases;
    const width = Math.max(...databases.map(({ name }) => name.length));
    return databases
      .map(({ name, sizeOnDisk }) => `${name.padEnd(width)}  ${size(sizeOnDisk).padStart(10)}`)
      .join('\n');
  }

  private timer(repeats: boolean) {
    return (callback: Callable, milliseconds?: number, ...args: unknown[]) => {
      const fire = async () => {
        if (!repeats) this.timers.delete(timer);
        try {
          await callBack(callback, undefined, ...args);
        } catch (cause) {
          clearInterval(timer);
          this.timers.delete(timer);
          if (!(cause instanceof Interrupted)) this.print(`In a timer: ${describe(cause)}`);
        }
      };
      const timer = (repeats ? setInterval : setTimeout)(fire, milliseconds);
      this.timers.add(timer);
      return Number(timer);
    };
  }

  private builtIns(): Record<string, unknown> {
    const { colors, globals } = this.options;
    const print = (...values: unknown[]) => {
      const show = (texts: string[]) => this.print(texts.join(' '));
      const text = (value: unknown) => format(value, { colors, whole: true });
      if (!values.some((value) => value instanceof Cursor)) return show(values.map(text));
      return Promise.all(values.map((value) => (value instanceof Cursor ? this.display(value) : text(value)))).then(
        show,
      );
    };
    const clear = (id: unknown) => {
      clearTimeout(id as number);
      for (const timer of this.timers) if (Number(timer) === id) this.timers.delete(timer);
    };
    const functions = {
      print,
      printjson: (value: unknown) =>
        print(value instanceof Cursor ? value : format(value, { colors, whole: true, expanded: true })),
      printjsononeline: (value: unknown) => print(tojson(value, '', true)),
      tojson,
      tojsononeline: (value: unknown) => tojson(value, '', true),
      sleep: async (milliseconds: number) => new Promise((resolve) => this.timer(false)(resolve, milliseconds)),
      setTimeout: this.timer(false),
      setInterval: this.timer(true),
      clearTimeout: clear,
      clearInterval: clear,
      use: async (name: string) => this.command('use', name),
      show: async (what: string) => this.show(what),
      help: () => helpOn('shell'),
      version: () => SERVER_VERSION,
      cls: () => {},
      exit: () => 'there is no terminal to leave',
      quit: (status?: number): unknown => (this.context.variables.get('exit') as Callable)(status),
      ...globals,
    };
    expose(functions);
    const console = { log: print, info: print, warn: print, error: print };
    return Object.defineProperty({ ...constructors(), console, ...functions }, 'db', {
      enumerable: true,
      get: () => this.current,
      set: (value: unknown) => {
        if (!(value instanceof Database)) throw new TypeError('db can only be set to a database');
        this.current = value;
      },
    });
  }
}

const isAssignment = (statement: Syntax): boolean =>
  statement.type === 'ExpressionStatement' && statement.expression.type === 'AssignmentExpression';

/** A missing variable is looked for within the place, which is otherwise its whole statement. */
export function errorAt(cause: unknown, source: string, { from, to }: { from: number; to: number }): ShellError {
  if (cause instanceof ShellError) return cause;
  const name = cause instanceof ReferenceError ? /^(\w+) is not defined/.exec(cause.message)?.[1] : undefined;
  const found = name ? source.slice(from, to).search(new RegExp(`(?<![\\w$.'"])${name}(?![\\w$'"]|\\s*:)`)) : -1;
  if (name && found >= 0) return new ShellError(cause, source, from + found, from + found + name.length);
  return new ShellError(cause, source, from, to);
}

function size(bytes: number | null): string {
  if (bytes === null) return 'locked';
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(2)} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}
