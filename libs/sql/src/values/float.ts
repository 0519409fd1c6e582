import { toDecimal } from '../../../data/src/decimal.js';
import { invalidInput, outOfRange } from './failure.js';

export type Float = 'real' | 'double';

const FINITE = /^[+-]?(\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
/** How many decimal digits always survive a trip through each type. */
const DIGITS = { real: 6, double: 15 };

/** NaN equals itself and is above everything else. -0 equals 0. */
export function compareFloats(a: number, b: number): number {
  return a < b ? -1 : a > b ? 1 : Number(a !== a) - Number(b !== b);
}

/** Rounds to the type, and fails where that, or the arithmetic before it, made an infinity or a zero. */
export function checkFloat(type: Float, value: number, mayBeInfinite: boolean, mayBeZero: boolean): number {
  const rounded = type === 'real' ? Math.fround(value) : value;
  if (rounded === 0 ? !mayBeZero : Math.abs(rounded) === Infinity && !mayBeInfinite) outOfRange(type);
  return rounded;
}

export function roundHalfEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

export function parseFloating(type: Float, text: string): number {
  const trimmed = text.trim();
  if (/^[+-]?nan$/i.test(trimmed)) return NaN;
  if (/^[+-]?inf(inity)?$/i.test(trimmed)) return trimmed.startsWith('-') ? -Infinity : Infinity;
  const [, digits] = FINITE.exec(trimmed) ?? invalidInput(type, text);
  return checkFloat(type, Number(trimmed), false, !/[1-9]/.test(digits));
}

/** As C prints it: a tie goes to the even digit, where `toExponential` would take it away from zero. */
function toDigits(value: number, digits: number): string {
  const [mantissa, exponent] = value.toExponential(digits + 30).split('e');
  const tie = /^(.*[02468]\.?)50{30}$/.exec(mantissa);
  return tie ? `${tie[1].replace(/\.$/, '')}e${exponent}` : value.toExponential(digits - 1);
}

/** The digits that a cast to numeric keeps. */
export function reliableDigits(type: Float, value: number): string {
  return toDigits(value, DIGITS[type]);
}

/** Whether a decimal lies exactly halfway from `value` to the next float. Only a large whole one can. */
function isHalfway(decimal: string, value: number, narrow: (value: number) => number): boolean {
  if (Math.abs(value) < 2 ** 24 || !Number.isInteger(value)) return false;
  const [whole, fraction] = (toDecimal(decimal) as string).split('.');
  const beyond = 2n * BigInt(whole) - BigInt(value);
  const next = narrow(Number(beyond));
  return !fraction && next !== value && Number.isFinite(next) && BigInt(next) === beyond;
}

/** The fewest digits that read back as the value. Unlike JavaScript, Postgres does not rely on how a tie is read. */
function shortest(type: Float, value: number): string {
  const narrow = type === 'real' ? Math.fround : Number;
  if (type === 'double' && !isHalfway(String(value), value, narrow)) return value.toExponential();
  for (let digits = 1; ; digits++) {
    const decimal = toDigits(value, digits);
    if (narrow(Number(decimal)) === value && !isHalfway(decimal, value, narrow)) return decimal;
  }
}

export function formatFloat(type: Float, value: number): string {
  if (!Number.isFinite(value)) return String(value);
  if (value === 0) return Object.is(value, -0) ? '-0' : '0';
  const decimal = shortest(type, value);
  const [mantissa, exponent] = decimal.split('e');
  if (Number(exponent) >= -4 && Number(exponent) < DIGITS[type]) return String(Number(decimal));
  return `${mantissa}e${exponent[0]}${exponent.slice(1).padStart(2, '0')}`;
}
