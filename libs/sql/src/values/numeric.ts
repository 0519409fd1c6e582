import { formatDecimal, MAX_SCALE, MAX_WHOLE_DIGITS, toDecimal } from '../../../data/src/decimal.js';
import { divisionByZero, invalidInput, outOfRange } from './failure.js';

// A numeric is its canonical text: no exponent, no leading zero, no "-0", and as many places as its scale.

/** Postgres's own bounds. */
const MAX_QUOTIENT_SCALE = 1000;
const MIN_QUOTIENT_DIGITS = 16;

const ZERO = 48;
const MINUS = 45;
const POWERS: readonly bigint[] = Array.from({ length: 64 }, (_, power) => 10n ** BigInt(power));

export type Rounding = 'nearest' | 'zero' | 'down' | 'up';

function pointOf(value: string): number {
  const point = value.indexOf('.');
  return point < 0 ? value.length : point;
}

export function scaleOf(value: string): number {
  return Math.max(0, value.length - pointOf(value) - 1);
}

export function tenTo(power: number): bigint {
  return power < POWERS.length ? POWERS[power] : 10n ** BigInt(power);
}

export function unitsOf(value: string, scale = scaleOf(value)): bigint {
  return BigInt(value.replace('.', '')) * tenTo(scale - scaleOf(value));
}

function checked(value: string): string {
  return pointOf(value) > MAX_WHOLE_DIGITS || scaleOf(value) > MAX_SCALE ? outOfRange('numeric') : value;
}

function quotient(top: bigint, bottom: bigint, rounding: Rounding): bigint {
  const whole = top / bottom;
  const twiceRest = 2n * (top % bottom);
  if (twiceRest === 0n || rounding === 'zero') return whole;
  const negative = top < 0n !== bottom < 0n;
  const away = rounding === 'nearest' ? twiceRest / bottom !== 0n : negative === (rounding === 'down');
  return away ? whole + (negative ? -1n : 1n) : whole;
}

export function parseNumeric(text: string): string {
  return toDecimal(text.trim()) ?? invalidInput('numeric', text);
}

/** Reads the digits where they lie, so it allocates nothing. */
export function compareNumerics(a: string, b: string): number {
  const sign = a.charCodeAt(0) === MINUS ? -1 : 1;
  if (sign < 0 !== (b.charCodeAt(0) === MINUS)) return sign;
  const point = pointOf(a);
  if (point !== pointOf(b)) return sign * (point - pointOf(b));
  for (let n = 0; n < a.length || n < b.length; n++) {
    const difference = (n < a.length ? a.charCodeAt(n) : ZERO) - (n < b.length ? b.charCodeAt(n) : ZERO);
    if (difference !== 0 && n !== point) return sign * difference;
  }
  return 0;
}

export function negate(value: string): string {
  return value.startsWith('-') ? value.slice(1) : /[1-9]/.test(value) ? `-${value}` : value;
}

export function add(a: string, b: string): string {
  const scale = Math.max(scaleOf(a), scaleOf(b));
  return checked(formatDecimal(unitsOf(a, scale) + unitsOf(b, scale), scale));
}

export function multiply(a: string, b: string): string {
  const product = formatDecimal(unitsOf(a) * unitsOf(b), scaleOf(a) + scaleOf(b));
  return checked(scaleOf(product) > MAX_SCALE ? round(product, MAX_SCALE, 'nearest') : product);
}

/** The place and the value of the first digit in base 10,000, in which Postgres sizes a quotient. */
function leadingGroup(units: bigint, scale: number): [weight: number, digit: number] {
  const digits = String(units < 0n ? -units : units);
  if (digits === '0') return [0, 0];
  const exponent = digits.length - 1 - scale;
  const weight = Math.floor(exponent / 4);
  return [weight, Number(digits.padEnd(4, '0').slice(0, exponent - 4 * weight + 1))];
}

/** `divide`, for operands that are counts of units of 10^-scale. */
export function divideUnits(a: bigint, scaleA: number, b: bigint, scaleB: number): string {
  const [weightA, digitA] = leadingGroup(a, scaleA);
  const [weightB, digitB] = leadingGroup(b || divisionByZero(), scaleB);
  const weight = weightA - weightB - (digitA <= digitB ? 1 : 0);
  const scale = Math.min(Math.max(MIN_QUOTIENT_DIGITS - 4 * weight, scaleA, scaleB), MAX_QUOTIENT_SCALE);
  return checked(formatDecimal(quotient(a * tenTo(scale + scaleB), b * tenTo(scaleA), 'nearest'), scale));
}

export function divide(a: string, b: string): string {
  return divideUnits(unitsOf(a), scaleOf(a), unitsOf(b), scaleOf(b));
}

export function divideTo(a: string, b: string, scale: number, rounding: Rounding): string {
  const common = Math.max(scaleOf(a), scaleOf(b));
  const bottom = unitsOf(b, common) || divisionByZero();
  return checked(formatDecimal(quotient(unitsOf(a, common + scale), bottom, rounding), scale));
}

export function remainder(a: string, b: string): string {
  const scale = Math.max(scaleOf(a), scaleOf(b));
  return formatDecimal(unitsOf(a, scale) % (unitsOf(b, scale) || divisionByZero()), scale);
}

export function round(value: string, places: number, rounding: Rounding): string {
  const scale = Math.max(-MAX_WHOLE_DIGITS - 1, Math.min(places, MAX_SCALE));
  const dropped = scaleOf(value) - scale;
  const units = dropped > 0 ? quotient(unitsOf(value), tenTo(dropped), rounding) : unitsOf(value, scale);
  return checked(formatDecimal(units, scale));
}

/** The cast to numeric(precision, scale). */
export function fit(value: string, precision: number, scale: number): string {
  const rounded = round(value, scale, 'nearest');
  const limit = tenTo(precision + Math.max(0, -scale));
  return unitsOf(rounded) / limit === 0n ? rounded : outOfRange(`numeric(${precision},${scale})`);
}
