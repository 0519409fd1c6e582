// Arithmetic on pairs of doubles, a rounded result and what rounding took from it, which carry about 106 bits.

/** 2^27 + 1: multiplying by it cuts a double into halves whose products are exact. */
const SPLITTER = 134_217_729;
/** Relative to its operands, more than a few steps of this arithmetic can lose. */
export const PAIR_ERROR = 2 ** -96;

/** Exactly `a + b - sum`, where `sum` is the rounded `a + b` (Knuth's two-sum). */
export function sumError(a: number, b: number, sum: number): number {
  const taken = sum - a;
  return a - (sum - taken) + (b - taken);
}

/** `sumError` as code. A call that V8 does not inline would box its floats. */
export function sumErrorCode(a: string, b: string, sum: string): string {
  return `${a} - (${sum} - (${sum} - ${a})) + (${b} - (${sum} - ${a}))`;
}

/** Exactly `a * b - product`, unless something overflows or underflows (Dekker's two-product). */
export function productError(a: number, b: number, product: number): number {
  const aHigh = a * SPLITTER - (a * SPLITTER - a);
  const bHigh = b * SPLITTER - (b * SPLITTER - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow;
}

/** The double nearest to `(high + low ± doubt) / divisor`, or NaN if the doubt leaves that open. */
export function sureQuotient(high: number, low: number, doubt: number, divisor: number): number {
  if (!(Math.abs(high) > 1e-250 && Math.abs(high) < 1e250 && Number.isSafeInteger(divisor))) return NaN;
  const quotient = high / divisor;
  const product = quotient * divisor;
  const rest = high - product - productError(quotient, divisor, product) + low;
  const least = quotient + (rest - doubt) / divisor;
  return least === quotient + (rest + doubt) / divisor ? least : NaN;
}
