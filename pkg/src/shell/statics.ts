// What the classic shell added to `Array` and `Object`. The rewriter finds these by name, so the host's own stay as
// they are.

import { calculateObjectSize } from 'bson';
import type { Any, Callable } from './runtime.js';

const sum = (values: Any[]) => (values.length > 0 ? values.reduce((total, value) => total + value) : null);
const average = (values: number[]) => (values.length > 0 ? sum(values) / values.length : null);

export const STATICS: Record<string, Callable> = {
  'Array.sum': sum,
  'Array.avg': average,
  'Array.stdDev': (values: number[]) => {
    const mean = average(values) ?? 0;
    return Math.sqrt(average(values.map((value) => (value - mean) ** 2)) ?? 0);
  },
  'Array.contains': (values: unknown[], value: unknown) => values.includes(value),
  'Array.unique': (values: unknown[]) => [...new Set(values)],
  'Object.extend': (target: object, source: object) => Object.assign(target, source),
  'Object.merge': (first: object, second: object) => ({ ...first, ...second }),
  'Object.keySet': (object: object) => Object.keys(object),
  'Object.bsonsize': (document: object) => calculateObjectSize(document),
};
