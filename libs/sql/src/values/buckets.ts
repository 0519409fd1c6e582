import { fail } from './failure.js';
import { checkInt } from './integer.js';
import { add, compareNumerics, divideTo, multiply, negate } from './numeric.js';

function check(count: number, boundsDiffer: boolean): void {
  if (count <= 0) fail('width_bucket needs a count greater than zero');
  if (!boundsDiffer) fail('the bounds of width_bucket must differ');
}

/** Which of `count` equal parts between two bounds holds the value: 0 is before them, and `count + 1` after. */
export function floatBucket(value: number, first: number, last: number, count: number): number {
  check(count, first !== last);
  if (!Number.isFinite(first) || !Number.isFinite(last)) fail('the bounds of width_bucket must be finite');
  const ordered = Number.isNaN(value) ? Infinity : value;
  if (first < last ? ordered < first : ordered > first) return 0;
  if (first < last ? ordered >= last : ordered <= last) return checkInt(count + 1);
  const shrink = Number.isFinite(last - first) ? 1 : 2;
  const share = (value / shrink - first / shrink) / (last / shrink - first / shrink);
  // The share can round up to 1.
  return Math.min(Math.trunc(count * share), count - 1) + 1;
}

export function numericBucket(value: string, first: string, last: string, count: number): number {
  const direction = Math.sign(compareNumerics(last, first));
  check(count, direction !== 0);
  if (direction * compareNumerics(value, first) < 0) return 0;
  if (direction * compareNumerics(value, last) >= 0) return checkInt(count + 1);
  const scaled = multiply(add(value, negate(first)), String(count));
  return Number(divideTo(scaled, add(last, negate(first)), 0, 'zero')) + 1;
}
