// Stand-ins for the functions of JavaScript that take a callback, so that the callback may use the database.
// Only calls in typed code reach them; no prototype is changed.

import { type Any, asTyped, type Callable, invoke, Pending, replace, Sequence } from './runtime.js';

type Steps<T = unknown> = Generator<unknown, T, Any>;

/** Runs steps that each yield a call's result, and waits only for those that are pending. */
function drive(steps: Steps): unknown {
  let step = steps.next();
  while (!step.done && !(step.value instanceof Pending)) step = steps.next(step.value);
  if (step.done) return step.value;
  const finish = async (): Promise<[unknown]> => {
    while (!step.done) step = steps.next(step.value instanceof Pending ? (await step.value.promise)[0] : step.value);
    return [step.value];
  };
  return new Pending(finish());
}

/** `position` is that of the callback among the arguments. Without one there, the native function runs. */
function standIn(
  holder: Any,
  name: string,
  position: number,
  steps: (self: Any, args: Any[], native: Callable) => Steps,
) {
  const native = holder[name];
  if (!native) return;
  replace(native, function (this: unknown, ...args) {
    return typeof args[position] === 'function' ? drive(steps(this, args, native)) : native.apply(this, args);
  });
}

/** Lets the native function do its work twice: to learn what it asks the callback, and then with the answers. */
function* replay(self: unknown, args: Any[], native: Callable, position: number, callbackSelf?: unknown): Steps {
  const calls: unknown[][] = [];
  native.apply(
    self,
    args.with(position, (...call: unknown[]) => void calls.push(call)),
  );
  const answers: unknown[] = [];
  for (const call of calls) answers.push(yield invoke(args[position], callbackSelf, call));
  let next = 0;
  return native.apply(
    self,
    args.with(position, () => answers[next++]),
  );
}

function* mergeSort(items: unknown[], compare: Callable): Steps<unknown[]> {
  if (items.length < 2) return items;
  const left = yield* mergeSort(items.slice(0, items.length >> 1), compare);
  const right = yield* mergeSort(items.slice(items.length >> 1), compare);
  const merged: unknown[] = [];
  let [l, r] = [0, 0];
  while (l < left.length && r < right.length) {
    merged.push((yield invoke(compare, undefined, [right[r], left[l]])) < 0 ? right[r++] : left[l++]);
  }
  return merged.concat(left.slice(l), right.slice(r));
}

/** As in JavaScript, `undefined` goes last and is never compared. */
function* sorted(items: unknown[], compare: Callable): Steps<unknown[]> {
  const defined = items.filter((item) => item !== undefined);
  return (yield* mergeSort(defined, compare)).concat(new Array(items.length - defined.length).fill(undefined));
}

function* indexes(items: unknown[], isBackward: boolean, skipsHoles: boolean): Generator<number> {
  const { length } = items;
  for (let step = 0; step < length; step++) {
    const index = isBackward ? length - 1 - step : step;
    if (!skipsHoles || index in Object(items)) yield index;
  }
}

function arrayStandIns(): void {
  const array = Array.prototype;
  standIn(array, 'forEach', 0, function* (items, [visit, self]) {
    for (const index of indexes(items, false, true)) yield invoke(visit, self, [items[index], index, items]);
  });
  for (const name of ['map', 'filter', 'flatMap']) {
    standIn(array, name, 0, (items, args, native) => replay(items, args, native, 0, args[1]));
  }
  for (const name of ['find', 'findIndex', 'findLast', 'findLastIndex', 'some', 'every']) {
    standIn(array, name, 0, function* (items, [test, self]) {
      const isFind = name.startsWith('find');
      let found = -1;
      for (const index of indexes(items, name.includes('Last'), !isFind)) {
        if (Boolean(yield invoke(test, self, [items[index], index, items])) === (name === 'every')) continue;
        found = index;
        break;
      }
      if (isFind) return name.endsWith('Index') ? found : items[found];
      return found >= 0 === (name === 'some');
    });
  }
  for (const name of ['reduce', 'reduceRight']) {
    standIn(array, name, 0, function* (items, [combine, ...total]) {
      for (const index of indexes(items, name === 'reduceRight', true)) {
        total = [
          total.length ? yield invoke(combine, undefined, [total[0], items[index], index, items]) : items[index],
        ];
      }
      if (total.length === 0) throw new TypeError('Reduce of empty array with no initial value');
      return total[0];
    });
  }
  standIn(array, 'toSorted', 0, (items, [compare]) => sorted(Array.from(items), compare));
  standIn(array, 'sort', 0, function* (items, [compare]) {
    return Object.assign(items, yield* sorted(Array.from(items), compare));
  });

  function* from(source: Any, map?: Callable, self?: unknown): Steps {
    const items: unknown[] = source instanceof Sequence ? yield Pending.of(source.toArray()) : Array.from(source);
    if (map === undefined) return items;
    for (const [index, item] of items.entries()) items[index] = yield invoke(map, self, [item, index]);
    return items;
  }
  replace(Array.from, (source, map, self) => drive(from(source, map, self)));
}

/** Registers every stand-in. Doing it again changes nothing. */
export function installStandIns(): void {
  arrayStandIns();
  for (const { prototype } of [Map, Set]) {
    standIn(prototype, 'forEach', 0, function* (items, [visit, self]) {
      for (const [key, value] of items.entries()) yield invoke(visit, self, [value, key, items]);
    });
  }
  for (const name of ['replace', 'replaceAll']) {
    standIn(String.prototype, name, 1, (text, args, native) => replay(text, args, native, 1));
  }
  for (const holder of [Object, Map]) {
    standIn(holder, 'groupBy', 1, (self, args, native) => replay(self, args.with(0, [...args[0]]), native, 1));
  }

  const { call, apply, bind } = Function.prototype;
  replace(Function.prototype.toString, function (this: Callable) {
    return asTyped(String(this));
  });
  replace(call, function (this: Callable, self, ...args) {
    return invoke(this, self, args);
  });
  replace(apply, function (this: Callable, self, args) {
    return invoke(this, self, Array.from(args ?? []));
  });
  replace(Reflect.apply, (callee, self, args) => invoke(callee, self, Array.from(args)));
  replace(bind, function (this: Callable, self, ...first) {
    const bound = this.bind(self, ...first);
    replace(bound, (...rest) => invoke(this, self, [...first, ...rest]));
    return bound;
  });
}
