// What rewritten code runs on (see rewrite.ts).
//
// A typed function stays an ordinary function. Its body is an async arrow that awaits only when it has to, so it
// usually ends before the function returns, and the function gives its value. Otherwise it gives a `Pending`, which
// its caller waits for in turn. A caller that could not do that, such as JavaScript itself calling `toString`, never
// gets one: there the function runs without pauses, and the database refuses it.

import { Interrupted } from './interrupted.js';

// biome-ignore lint/suspicious/noExplicitAny: typed code has no types
export type Any = any;
export type Callable = (...args: Any[]) => Any;

/** The names by which rewritten code knows its Script and its Frame. */
export const SCRIPT = '__shell';
export const FRAME = '__shellFrame';

/** In a rewritten function, what comes before its text as it was typed. */
export const SOURCE_MARK = `\n${SCRIPT}Source = `;

/** The text of a function as it was typed, from its text as it was rewritten. */
export function asTyped(text: string): string {
  const mark = text.lastIndexOf(SOURCE_MARK);
  return mark < 0 || text.startsWith('class') ? text : JSON.parse(text.slice(mark + SOURCE_MARK.length, -1));
}

/** How long typed code runs before the page or the terminal gets a turn. */
const TURN_MS = 25;
const TICKS_PER_CLOCK_READING = 64;
/** Code that cannot pause cannot be interrupted either, so it gets a limit. */
const UNPAUSED_LIMIT_MS = 5000;

/** A typed call takes several of the host's, so a deep one pauses now and then, which empties the host's stack. */
const DEPTH_PER_STACK = 200;
const MAX_DEPTH = 10_000;

const CANNOT_WAIT =
  'the database cannot be used in a getter, a generator, a default value, a class field or a function that ' +
  'JavaScript calls by itself, such as toString; read into a variable first';

/** A value that is still to come. It is boxed, so that one which is itself a promise stays one. */
export class Pending {
  constructor(readonly promise: Promise<[unknown]>) {
    // After an interruption nobody may be left to wait.
    promise.catch(() => {});
  }

  static of(promise: unknown): Pending {
    return new Pending(Promise.resolve(promise).then((value) => [value]));
  }
}

export const settled = (value: unknown): Any => (value instanceof Pending ? value.promise.then(([it]) => it) : value);

/** Whether typed code is on the stack. */
let isRunning = false;
/** Whether the typed function that is about to start may give a Pending. */
let isAwaited = false;
/** That of the frame that took the latest step. */
let depth = 0;
let turnStart = 0;
/** The host may want an answer at once, as from a getter in a document, so such a call gets a whole turn. */
let hostCallStart = 0;
let ticks = 0;

const exposed = /* @__PURE__ */ new WeakSet<object>();
const typed = /* @__PURE__ */ new WeakMap<object, boolean>();
/** Objects whose constructors have paused. */
const unfinished = /* @__PURE__ */ new WeakMap<object, Pending>();
const standIns = /* @__PURE__ */ new WeakMap<object, Callable>();

/** Lets typed code call the methods of these objects without `await`. */
export function expose(...holders: object[]): void {
  for (const holder of holders) {
    for (const { value } of Object.values(Object.getOwnPropertyDescriptors(holder))) {
      if (typeof value === 'function') exposed.add(value);
    }
  }
}

/** Has typed code call `standIn`, which may give a Pending, in place of one of JavaScript's own functions. */
export function replace(native: object, standIn: Callable): void {
  standIns.set(native, standIn);
}

function isTyped(callee: Callable): boolean {
  let answer = typed.get(callee);
  if (answer === undefined) {
    const text = Function.prototype.toString.call(callee);
    // A class may have all its code in its parent.
    answer = text.includes(`${SCRIPT}.enter`) || text.startsWith('class');
    typed.set(callee, answer);
  }
  return answer;
}

/** Calls any function, for a caller that can wait: the result may be a Pending. */
export function invoke(callee: Callable, self: unknown, args: unknown[]): unknown {
  const standIn = standIns.get(callee);
  if (standIn) return standIn.apply(self, args);
  if (exposed.has(callee)) {
    const result = callee.apply(self, args);
    return result instanceof Promise ? Pending.of(result) : result;
  }
  isAwaited = isTyped(callee);
  try {
    return Reflect.apply(callee, self, args);
  } finally {
    isAwaited = false;
  }
}

/** Calls a typed callback from the shell's own async code. */
export const callBack = (callee: Callable, self: unknown, ...args: unknown[]): Any =>
  settled(invoke(callee, self, args));

function invokeAtOnce(callee: Callable, self: unknown, args: unknown[]): unknown {
  if (exposed.has(callee) && (callee as Any)[Symbol.toStringTag] === 'AsyncFunction') throw new Error(CANNOT_WAIT);
  const before = isAwaited;
  isAwaited = false;
  try {
    const result = Reflect.apply(callee, self, args);
    if (result instanceof Promise && exposed.has(callee)) throw new Error(CANNOT_WAIT);
    return result;
  } finally {
    isAwaited = before;
  }
}

/** A task that, unlike a timer, a hidden tab does not delay. */
const nextTask = (): Promise<void> =>
  new Promise((resolve) => {
    const { setImmediate } = globalThis as Any;
    if (setImmediate) return setImmediate(resolve);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(0);
  });

const waiting = /* @__PURE__ */ new WeakMap<AbortSignal, Set<Callable>>();

/** One listener serves them all, since every frame of a deep call waits and Node warns at the eleventh. */
function waitingOn(signal: AbortSignal): Set<Callable> {
  const known = waiting.get(signal);
  if (known) return known;
  const rejects = new Set<Callable>();
  waiting.set(signal, rejects);
  signal.addEventListener('abort', () => {
    for (const reject of rejects) reject(signal.reason);
  });
  return rejects;
}

/** Rejects when `signal` aborts, without waiting for `promise`. */
export function interruptible<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    const rejects = waitingOn(signal).add(reject);
    promise.then(resolve, reject).finally(() => rejects.delete(reject));
  });
}

/** A stretch of the typed text that can fail. */
export interface Site {
  from: number;
  to: number;
  /** For a call, the text of what is called. */
  callee?: string;
}

/** Something that typed code can loop over although its items take time. */
export abstract class Sequence {
  /** Each item, or a Pending of it or of `END`. */
  abstract pendingItems(): Iterable<unknown>;
  abstract toArray(): Promise<unknown[]>;
}

export const END: unique symbol = /* @__PURE__ */ Symbol();

function* awaitEach(items: Any): Generator<Pending> {
  if (!items?.[Symbol.asyncIterator]) {
    for (const item of items) yield Pending.of(item);
    return;
  }
  const iterator = items[Symbol.asyncIterator]();
  try {
    for (;;) yield Pending.of(Promise.resolve(iterator.next()).then(({ done, value }) => (done ? END : value)));
  } finally {
    void iterator.return?.();
  }
}

type Body = (frame: Frame, ...args: unknown[]) => Promise<void>;

export interface ScriptHost {
  signal(): AbortSignal;
  /** Makes variables, or frees constants for a new value. */
  declare(names: string[]): void;
  fix(names: string[]): void;
  assign(name: string, value: unknown): void;
  /** The error for a call of something that is no function. */
  notCallable(callee: string, self: unknown): Error;
  command: Callable;
  statics: Record<string, Callable>;
}

/** One input. */
export class Script {
  readonly sites: Site[] = [];
  readonly end = END;
  /** The latest error to pass through this input's code, and where it first did. */
  failure: { error: unknown; site: Site } | undefined;
  /** Values that an expression needs twice. Each is read before any other code runs. */
  held: unknown;
  method: unknown;

  constructor(readonly host: ScriptHost) {
    Object.seal(this);
  }

  hold(value: unknown): unknown {
    this.held = value;
    return value;
  }

  holdMethod(self: unknown, method: unknown): unknown {
    this.held = self;
    this.method = method;
    return method;
  }

  same(value: unknown): unknown {
    return value;
  }

  typeOf(read: () => unknown): string {
    try {
      return typeof read();
    } catch {
      return 'undefined';
    }
  }

  callable(site: number, self: unknown, callee: unknown): Callable {
    if (typeof callee === 'function') return callee as Callable;
    throw this.host.notCallable(this.sites[site].callee ?? '', self);
  }

  /** A call from where there is no Frame. */
  callAtOnce(site: number, self: unknown, callee: unknown, args: unknown[]): unknown {
    return invokeAtOnce(this.callable(site, self, callee), self, args);
  }

  /** A turn of a loop that cannot pause. */
  spin(): void {
    if (++ticks % TICKS_PER_CLOCK_READING === 0 && isRunning) requireTime();
  }

  each(items: unknown, awaits: boolean): unknown {
    if (items instanceof Sequence) return items.pendingItems();
    return awaits ? awaitEach(items) : items;
  }

  whole(items: unknown): unknown {
    return items instanceof Sequence ? Pending.of(items.toArray()) : items;
  }

  /** Runs a function's body. `constructed` gives `this`, when the function runs as a constructor. */
  enter(body: Body, args: unknown[] = [], constructed?: () => object): unknown {
    const isFromHost = !isAwaited && !isRunning;
    if (isFromHost) hostCallStart = performance.now();
    const result = new Frame(this, isAwaited || isFromHost).run(body, args);
    if (!(result instanceof Pending)) return result;
    // The host, as in a promise's `then`, knows only promises.
    if (!constructed) return isFromHost ? settled(result) : result;
    const whole = new Pending(result.promise.then(([value]) => [Object(value) === value ? value : constructed()]));
    try {
      unfinished.set(constructed(), whole);
      return undefined;
    } catch {
      // There is no `this` before `super()`.
      return whole;
    }
  }

  /** Runs the body of an async function, or a top-level statement. */
  enterAsync(body: Body, args: unknown[] = []): unknown {
    return settled(new Frame(this, true).run(body, args));
  }
}

function requireTime(): void {
  if (performance.now() - turnStart < UNPAUSED_LIMIT_MS) return;
  const error = new Interrupted();
  error.message = `a getter, generator or conversion ran for ${UNPAUSED_LIMIT_MS / 1000} seconds, and was stopped`;
  throw error;
}

/** One run of a function's body. */
class Frame {
  /** What the body returns. */
  result: unknown;
  /** Set by the body's `catch`, where a full stack may allow no call. */
  hasThrown = false;
  thrown: unknown;
  /** The index of the site that is running. */
  site = -1;
  private readonly signal: AbortSignal;
  private readonly depth = isRunning ? depth + 1 : 1;
  private wasRunning = isRunning;
  private hasPaused = false;
  private hasLeft = false;
  /** The outcome of the latest step, and the site to go back to after it. */
  private value: unknown;
  private hasFailed = false;
  private statement = -1;

  constructor(
    private readonly script: Script,
    private readonly mayWait: boolean,
  ) {
    if (this.depth > MAX_DEPTH) throw stackOverflow();
    this.signal = script.host.signal();
  }

  run(body: Body, args: unknown[]): unknown {
    if (!isRunning && performance.now() - turnStart > UNPAUSED_LIMIT_MS / 10) turnStart = performance.now();
    isAwaited = false;
    isRunning = true;
    const finished = body(this, ...args);
    isRunning = this.wasRunning;
    if (this.hasPaused) return new Pending(finished.then(() => [this.outcome()]));
    // On a full stack, the body's own `catch` and `finally` can fail too.
    if (this.hasThrown || !this.hasLeft) finished.catch(ignore);
    if (!this.hasLeft) throw stackOverflow();
    return this.outcome();
  }

  private outcome(): unknown {
    if (this.hasThrown) throw this.thrown;
    return this.result;
  }

  locate(error: unknown): void {
    const { script } = this;
    if (this.site >= 0 && !(script.failure && Object.is(script.failure.error, error))) {
      script.failure = { error, site: script.sites[this.site] };
    }
  }

  leave(): void {
    this.hasLeft = true;
    isRunning = this.wasRunning;
  }

  /** At the start of a `catch`. */
  caught(): void {
    this.signal.throwIfAborted();
  }

  // Each step says whether to `await pause()`; `take` then gives its value.

  wait(value: unknown): boolean {
    this.value = value;
    if (!(value instanceof Pending)) return false;
    if (this.mayWait) return true;
    throw new Error(CANNOT_WAIT);
  }

  await(value: unknown): boolean {
    return this.wait(Pending.of(value));
  }

  private begin(site: number): void {
    this.statement = this.site;
    this.site = site;
    depth = this.depth;
    this.signal.throwIfAborted();
  }

  call(site: number, self: unknown, callee: unknown, args: unknown[]): boolean {
    this.begin(site);
    return this.wait((this.mayWait ? invoke : invokeAtOnce)(this.script.callable(site, self, callee), self, args));
  }

  construct(site: number, callee: unknown, args: unknown[]): boolean {
    this.begin(site);
    const target = this.script.callable(site, undefined, callee);
    isAwaited = this.mayWait && isTyped(target);
    try {
      return this.constructed(Reflect.construct(target, args));
    } finally {
      isAwaited = false;
    }
  }

  /** Passes on the arguments of `super()`. */
  forSuper(args: unknown[]): unknown[] {
    isAwaited = this.mayWait;
    return args;
  }

  constructed(object: object): boolean {
    isAwaited = false;
    const pending = unfinished.get(object);
    unfinished.delete(object);
    return this.wait(pending ?? object);
  }

  /** At each turn of a loop and each call: whether others should have a turn. */
  tick(): boolean {
    this.signal.throwIfAborted();
    this.value = undefined;
    if (this.depth % DEPTH_PER_STACK === 0 && this.mayWait && !this.hasPaused) return true;
    if (++ticks % TICKS_PER_CLOCK_READING !== 0) return false;
    if (this.mayWait) return performance.now() - Math.max(turnStart, hostCallStart) > TURN_MS;
    requireTime();
    return false;
  }

  async pause(): Promise<void> {
    this.hasPaused = true;
    isRunning = this.wasRunning;
    try {
      if (this.value instanceof Pending) [this.value] = await interruptible(this.value.promise, this.signal);
      // The database answers from its cache in microtasks, which alone would never let a key press in.
      if (performance.now() - turnStart > TURN_MS) {
        await nextTask();
        turnStart = performance.now();
      }
      this.signal.throwIfAborted();
    } catch (error) {
      this.value = error;
      this.hasFailed = true;
    }
    // From here on, the body runs from the event loop.
    this.wasRunning = false;
  }

  take(): unknown {
    isRunning = true;
    depth = this.depth;
    if (this.hasFailed) {
      this.hasFailed = false;
      throw this.value;
    }
    if (this.statement >= 0) this.site = this.statement;
    this.statement = -1;
    return this.value;
  }
}

const stackOverflow = () => new RangeError('Maximum call stack size exceeded');
const ignore = () => {};
