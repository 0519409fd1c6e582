import type { Scalar, ValueOf } from '../types.js';
import { compareBytes } from './bytes.js';
import { compareFloats } from './float.js';
import { spanOf } from './interval.js';
import { compareJson } from './json.js';
import { compareNumerics } from './numeric.js';
import { compareTexts } from './text.js';

/** The types that JavaScript's `<` would order otherwise than Postgres. */
export const ORDERINGS: { readonly [T in Scalar]?: (a: ValueOf<T>, b: ValueOf<T>) => number } = {
  real: compareFloats,
  double: compareFloats,
  numeric: compareNumerics,
  text: compareTexts,
  bytes: compareBytes,
  json: compareJson,
  interval: (a, b) => Number(spanOf(a) - spanOf(b)),
};
