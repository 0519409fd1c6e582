const DECIMAL = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,4}))?$/;
/** Postgres's own bounds on the digits before and after the point. */
export const MAX_WHOLE_DIGITS = 131_072;
export const MAX_SCALE = 16_383;

function withPoint(negative: boolean, units: string, scale: number): string {
  const digits = units.padStart(scale + 1, '0');
  return (negative ? '-' : '') + (scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
}

/** The text of `units` × 10^-scale. */
export function formatDecimal(units: bigint, scale: number): string {
  if (scale <= 0) return String(units * 10n ** BigInt(-scale));
  return withPoint(units < 0n, String(units < 0n ? -units : units), scale);
}

/** Moves the point of some digits to the right, or to the left with rounding. Zero has no digits. */
function shifted(digits: string, by: number): string {
  if (by >= 0) return digits && digits + '0'.repeat(by);
  const end = digits.length + by;
  const kept = digits.slice(0, Math.max(0, end));
  return digits.charAt(end) >= '5' ? String(BigInt(kept) + 1n) : kept;
}

/**
 * The canonical text of a decimal, or `undefined` if it is none or does not fit. With a precision it is rounded to
 * `scale` places, halves away from zero, as Postgres does. Without one it keeps the places it came with.
 *
 * It works on the digits: as a bigint, the six characters of 1e9999 would take half a millisecond.
 */
export function toDecimal(text: string, precision?: number, scale = 0): string | undefined {
  const match = text.length <= 2 * MAX_WHOLE_DIGITS && DECIMAL.exec(text);
  if (!match) return undefined;
  const [, sign, whole, fraction = '', exponent = '0'] = match;
  if (whole === '' && fraction === '') return undefined;
  const places = fraction.length - Number(exponent);
  const kept = precision === undefined ? Math.max(0, places) : scale;
  const units = shifted((whole + fraction).replace(/^0+/, ''), kept - places);
  const fits = kept <= MAX_SCALE && units.length <= (precision ?? MAX_WHOLE_DIGITS + kept);
  return fits ? withPoint(sign === '-' && units !== '', units, kept) : undefined;
}

/** Matches text that `toDecimal` would give back as it is, which spares the common case the arithmetic. */
export function canonicalDecimal(precision?: number, scale = 0): RegExp {
  if (precision === undefined) return /^(?!-[0.]*$)-?(0|[1-9]\d{0,99})(\.\d{1,99})?$/;
  const whole = precision > scale ? `(0|[1-9]\\d{0,${precision - scale - 1}})` : '0';
  return new RegExp(`^(?!-[0.]*$)-?${whole}${scale > 0 ? `\\.\\d{${scale}}` : ''}$`);
}

/** One text for equal values: 1.50 and 1.5 are the same key. */
export function trimDecimal(text: string): string {
  if (!text.includes('.')) return text;
  let end = text.length;
  while (text[end - 1] === '0') end--;
  return text.slice(0, text[end - 1] === '.' ? end - 1 : end);
}
