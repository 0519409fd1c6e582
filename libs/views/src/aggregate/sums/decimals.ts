// Numerics into units and back, and the results that are made of sums of units, with the digits that Postgres gives.
import { formatDecimal } from '../../../../data/src/decimal.js';
import { checkInt53 } from '../../../../sql/src/values/integer.js';
import { divideUnits, round, scaleOf, tenTo, unitsOf } from '../../../../sql/src/values/numeric.js';

const ZERO = 48;
const MINUS = 45;
/** A numeric no longer than this is within range. */
const SURELY_IN_RANGE = 16_000;

/** The digits of a numeric as a double. If that is not a safe integer, it is not exact either. */
export function smallUnits(text: string): number {
  let units = 0;
  for (let n = 0; n < text.length; n++) {
    const digit = text.charCodeAt(n) - ZERO;
    if (digit >= 0) units = units * 10 + digit;
  }
  return text.charCodeAt(0) === MINUS ? -units : units;
}

export function formatSmall(units: number, scale: number): string {
  if (scale === 0) return String(units);
  const digits = String(Math.abs(units)).padStart(scale + 1, '0');
  return `${units < 0 ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

export function formatSum(units: bigint, scale: number): string {
  const text = formatDecimal(units, scale);
  // Rounding to its own scale only checks the range.
  return text.length > SURELY_IN_RANGE ? round(text, scale, 'zero') : text;
}

export function safeSum(units: bigint): number {
  return checkInt53(Number(units));
}

export function average(sum: bigint, scale: number, count: number): string {
  return divideUnits(sum, scale, BigInt(count), 0);
}

/** `squares` is in units of twice the scale. */
export function variance(
  sum: bigint,
  squares: bigint,
  scale: number,
  count: number,
  freedom: number,
): string {
  const spread = BigInt(count) * squares - sum * sum;
  return spread === 0n ? '0' : divideUnits(spread, 2 * scale, BigInt(count) * BigInt(freedom), 0);
}

/** Newton's method, from above. */
function wholeRoot(square: bigint): bigint {
  const guess = Math.sqrt(Number(square)) * (1 + 1e-15);
  let root = Number.isFinite(guess) ? BigInt(Math.ceil(guess)) : 1n << BigInt(2 * square.toString(16).length);
  while (root * root > square) root = (root + square / root) >> 1n;
  return root;
}

/** Postgres takes the root of the rounded variance, to as many places as that has. */
export function deviation(rounded: string): string {
  const scale = scaleOf(rounded);
  return formatDecimal((wholeRoot(4n * unitsOf(rounded) * tenTo(scale)) + 1n) >> 1n, scale);
}
