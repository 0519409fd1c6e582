import { formatDecimal } from '../../../data/src/decimal.js';
import { fail, outOfRange } from './failure.js';
import { compareNumerics, divideTo, negate, round, scaleOf, tenTo, unitsOf } from './numeric.js';

// Each result has the scale that Postgres picks: 16 significant digits, and no fewer places than an operand.

const SIGNIFICANT_DIGITS = 16;
const MAX_SCALE = 1000;
/** Digits carried beyond those of the result, which absorb the rounding of each term of a series. */
const GUARD = 20;
/** Operands and results stay within this many digits, which keeps one call to milliseconds. */
const MAX_DIGITS = 1000;

function resultScale(wholeDigits: number, ...operands: string[]): number {
  const wanted = Math.max(SIGNIFICANT_DIGITS - Math.trunc(wholeDigits), ...operands.map(scaleOf));
  return Math.min(wanted, MAX_SCALE);
}

/** About log10 of the size of a value that is not zero, even one beyond the range of a double. */
function magnitude(value: string): number {
  if (value.length > 2 * MAX_DIGITS) outOfRange('numeric');
  const digits = String(unitsOf(value)).replace('-', '');
  return Math.log10(Number(`${digits[0]}.${digits.slice(1, 17)}`)) + digits.length - 1 - scaleOf(value);
}

function signOf(value: string): number {
  return compareNumerics(value, '0');
}

function fixed(value: string, places: number): bigint {
  return unitsOf(round(value, places, 'nearest'));
}

function rounded(units: bigint, places: number, scale: number): string {
  return round(formatDecimal(units, places), scale, 'nearest');
}

function bitsOf(value: bigint): number {
  return value.toString(2).length;
}

/** The logarithm of a number near 1, as 2 atanh((x - 1) / (x + 1)). All are in units of 1 / `one`. */
function lnSeries(x: bigint, one: bigint): bigint {
  const ratio = ((x - one) * one) / (x + one);
  const square = (ratio * ratio) / one;
  let sum = 0n;
  for (let term = ratio, n = 1n; term !== 0n; term = (term * square) / one, n += 2n) sum += term / n;
  return 2n * sum;
}

function fixedLn(value: string, places: number): bigint {
  const [units, unit, one] = [unitsOf(value), tenTo(scaleOf(value)), tenTo(places)];
  const doublings = BigInt(bitsOf(units) - bitsOf(unit));
  return lnSeries(((units * one) >> doublings) / unit, one) + doublings * lnSeries(2n * one, one);
}

/** Halves the exponent until the series is short, then squares the sum as often. */
function fixedExp(x: bigint, places: number): bigint {
  const one = tenTo(places);
  const halvings = BigInt(bitsOf(x / one) + 4);
  let sum = 0n;
  for (let term = one, n = 1n; term !== 0n; term = (term * x) / ((one * n++) << halvings)) sum += term;
  for (let n = 0n; n < halvings; n++) sum = (sum * sum) / one;
  return sum;
}

/** About log10 of the size of the natural logarithm. */
function lnMagnitude(value: string): number {
  if (signOf(value) <= 0) fail('only a positive number has a logarithm');
  const size = magnitude(value);
  if (compareNumerics(value, '0.9') < 0 || compareNumerics(value, '1.1') > 0) {
    return Math.trunc(Math.log10(Math.abs(size * Math.LN10)));
  }
  const excess = formatDecimal(unitsOf(value) - tenTo(scaleOf(value)), scaleOf(value));
  return signOf(excess) === 0 ? 0 : Math.floor(magnitude(excess));
}

export function ln(value: string): string {
  const scale = resultScale(lnMagnitude(value), value);
  return rounded(fixedLn(value, scale + GUARD), scale + GUARD, scale);
}

export function log(base: string, value: string): string {
  const [below, above] = [lnMagnitude(base), lnMagnitude(value)];
  const scale = resultScale(above - below, base, value);
  // A base near 1 makes a small divisor, which needs more places, and a long result, which does too.
  const places = scale + GUARD + 2 * Math.max(0, -below);
  if (places > MAX_SCALE + 10 * GUARD) outOfRange('numeric');
  return divideTo(String(fixedLn(value, places)), String(fixedLn(base, places)), scale, 'nearest');
}

export function log10(value: string): string {
  return log('10', value);
}

export function sqrt(value: string): string {
  if (signOf(value) < 0) fail('a negative number has no square root');
  const weight = signOf(value) === 0 ? 0 : Math.floor(magnitude(value) / 4);
  const scale = resultScale(2 * weight + 1, value);
  const square = fixed(value, 2 * scale + 2);
  let root = 1n << BigInt((bitsOf(square) >> 1) + 1);
  while (root * root > square) root = (root + square / root) / 2n;
  return rounded(root, scale + 1, scale);
}

/** `exponent` gives its value to the places asked for, and `digits` is about log10 of the result. */
function raise(exponent: (places: number) => bigint, digits: number, scale: number): string {
  if (digits > MAX_DIGITS) outOfRange('numeric');
  if (digits < -scale - 1) return formatDecimal(0n, scale);
  const places = scale + Math.max(0, Math.ceil(digits)) + GUARD;
  return rounded(fixedExp(exponent(places), places), places, scale);
}

export function exp(value: string): string {
  const digits = Number(value) * Math.LOG10E;
  return raise((places) => fixed(value, places), digits, resultScale(digits, value));
}

export function power(base: string, exponent: string): string {
  const whole = compareNumerics(exponent, round(exponent, 0, 'zero')) === 0;
  if (signOf(base) === 0) {
    if (signOf(exponent) < 0) fail('zero has no negative power');
    const scale = whole ? resultScale(0, base, exponent) : SIGNIFICANT_DIGITS;
    return round(signOf(exponent) === 0 ? '1' : '0', scale, 'zero');
  }
  if (signOf(base) < 0 && !whole) fail('a negative number has no fractional power');
  if (!Number.isFinite(Number(exponent))) outOfRange('numeric');
  const digits = magnitude(base) * Number(exponent);
  const scale = resultScale(digits, base, exponent);
  const times = fixed(exponent, 0);
  // An exact power can end in a tie, which only exact arithmetic rounds the right way.
  if (whole && Math.abs(Number(times)) * base.length <= MAX_DIGITS) {
    const count = times < 0n ? -times : times;
    const product = formatDecimal(unitsOf(base) ** count, scaleOf(base) * Number(count));
    return times < 0n ? divideTo('1', product, scale, 'nearest') : round(product, scale, 'nearest');
  }
  const extra = String(times).length;
  const product = (places: number): bigint =>
    (fixedLn(base.replace('-', ''), places + extra) * unitsOf(exponent)) / tenTo(scaleOf(exponent) + extra);
  const size = raise(product, digits, scale);
  return signOf(base) < 0 && times % 2n !== 0n ? negate(size) : size;
}
