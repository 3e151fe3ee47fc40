// The variables that last from one input to the next.

import { type Any, SCRIPT } from './runtime.js';

/** The host's globals in lower case that typed code sees. A page has many more, such as `name` and `status`. */
const HOST_NAMES =
  /^([A-Z]|(undefined|globalThis|parse(Int|Float)|is(NaN|Finite)|(en|de)codeURI(Component)?|atob|btoa|crypto|fetch|performance|structuredClone|queueMicrotask)$)/;

export class Variables {
  readonly values = new Map<string, unknown>();
  private readonly constants = new Set<string>();

  /** For a `with` statement. It claims every name, so that `i = 1` makes no global of the host. */
  readonly scope = new Proxy(
    {},
    {
      has: (_, name) => !String(name).startsWith(SCRIPT),
      get: (_, name) => (typeof name === 'string' ? this.get(name) : undefined),
      set: (_, name, value) => {
        this.set(String(name), value);
        return true;
      },
      deleteProperty: (_, name) => !this.constants.has(String(name)) && this.values.delete(String(name)),
    },
  );

  /** `builtIns` show wherever no variable has their name. */
  constructor(readonly builtIns: Record<string, unknown>) {
    Object.seal(this);
  }

  get(name: string): unknown {
    const value = this.values.get(name);
    if (value !== undefined || this.values.has(name)) return value;
    if (Object.hasOwn(this.builtIns, name)) return this.builtIns[name];
    if (HOST_NAMES.test(name) && name in globalThis) return (globalThis as Any)[name];
    throw new ReferenceError(`${name} is not defined`);
  }

  set(name: string, value: unknown): void {
    if (this.constants.has(name)) throw new TypeError('Assignment to constant variable.');
    // `db` has a setter, which checks the value.
    if (name === 'db') this.builtIns.db = value;
    else this.values.set(name, value);
  }

  /** A name may be declared again, so that a script can be run twice. */
  declare(names: string[]): void {
    for (const name of names) {
      this.constants.delete(name);
      if (!this.values.has(name) && !Object.hasOwn(this.builtIns, name)) this.values.set(name, undefined);
    }
  }

  fix(names: string[]): void {
    for (const name of names) if (name !== 'db') this.constants.add(name);
  }

  /** Runs `work` with some more variables, and then puts back any that they hid. */
  async including<T>(extra: Record<string, unknown>, work: () => Promise<T>): Promise<T> {
    const hidden = Object.keys(extra).map((name) => [name, this.values.has(name), this.values.get(name)] as const);
    for (const [name, value] of Object.entries(extra)) this.values.set(name, value);
    try {
      return await work();
    } finally {
      for (const [name, existed, value] of hidden) existed ? this.values.set(name, value) : this.values.delete(name);
    }
  }
}
