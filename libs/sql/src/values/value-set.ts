import { trimDecimal } from '../../../data/src/decimal.js';
import type { Key } from '../../../data/src/index.js';
import type { Scalar, ValueOf } from '../types.js';
import { spanOf } from './interval.js';
import { formatJson } from './json.js';

/** The keys of a list's values, and `null` if one of them is NULL. */
export type ValueSet = ReadonlySet<Key | null>;

const KEYS: { readonly [T in Scalar]?: (value: ValueOf<T>) => Key } = {
  boolean: Number,
  numeric: trimDecimal,
  bytes: (bytes) => bytes.join('.'),
  json: ({ value }) => formatJson(value),
  interval: spanOf,
};

/**
 * Gives equal values the same key, or is `undefined` where a value is its own key. Floats are: a Set takes NaN
 * for NaN and -0 for 0, as Postgres does.
 */
export function keyFunction(type: Scalar): ((value: unknown) => Key) | undefined {
  return KEYS[type] as ((value: unknown) => Key) | undefined;
}

export function toSet(type: Scalar, values: readonly unknown[]): ValueSet {
  const keyOf = keyFunction(type);
  return new Set(values.map((value) => (keyOf && value !== null ? keyOf(value) : (value as Key | null))));
}
