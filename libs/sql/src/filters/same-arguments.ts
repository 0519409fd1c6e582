import { tagOf } from '../../../data/src/index.js';
import type { Arguments } from '../filter.js';
import { compareBytes } from '../values/bytes.js';

/** Whether two filters of one program have equal arguments, and so match the same rows. */
export function sameArguments(a: Arguments, b: Arguments): boolean {
  return a === b || (a.length === b.length && a.every((value, n) => same(value, b[n])));
}

/** Stricter than SQL's `=`: a cast to text tells 1.50 from 1.5, and -0 from 0. */
function same(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return false;
  const tag = tagOf(a);
  if (tag !== tagOf(b)) return false;
  if (tag === 'Array') return sameArguments(a as Arguments, b as Arguments);
  if (tag === 'Uint8Array') return compareBytes(a as Uint8Array, b as Uint8Array) === 0;
  if (tag === 'Set') {
    const [left, right] = [a, b] as ReadonlySet<unknown>[];
    return left.size === right.size && [...left].every((key) => right.has(key));
  }
  const [left, right] = [a, b] as Record<string, unknown>[];
  const keys = Object.keys(left);
  return (
    keys.length === Object.keys(right).length &&
    keys.every((key) => Object.hasOwn(right, key) && same(left[key], right[key]))
  );
}
