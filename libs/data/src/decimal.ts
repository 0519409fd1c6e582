const DECIMAL = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,4}))?$/;
/** Postgres's own bound on the digits of a numeric. */
const MAX_LENGTH = 131_072 + 16_383;

/** The text of `units` × 10^-scale. */
export function formatDecimal(units: bigint, scale: number): string {
  if (scale <= 0) return String(units * 10n ** BigInt(-scale));
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  return `${units < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/**
 * The canonical text of a decimal, or `undefined` if it is none or does not fit. With a precision it is rounded to
 * `scale` places, halves away from zero, as Postgres does. Without one it keeps the places it came with.
 */
export function toDecimal(text: string, precision?: number, scale = 0): string | undefined {
  const match = text.length <= MAX_LENGTH && DECIMAL.exec(text);
  if (!match) return undefined;
  const [, sign, whole, fraction = '', exponent = '0'] = match;
  if (whole === '' && fraction === '') return undefined;
  let units = BigInt(whole + fraction);
  const places = fraction.length - Number(exponent);
  if (precision === undefined) return formatDecimal(sign === '-' ? -units : units, places);
  const factor = 10n ** BigInt(Math.abs(places - scale));
  units = places > scale ? (units + factor / 2n) / factor : units * factor;
  return String(units).length > precision ? undefined : formatDecimal(sign === '-' ? -units : units, scale);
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
