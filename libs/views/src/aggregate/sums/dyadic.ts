import type { Float } from '../../../../sql/src/values/float.js';

/** Exactly `units` × 2^`exponent`. Every finite float is one, and so are their sums and products. */
export interface Dyadic {
  readonly units: bigint;
  readonly exponent: number;
}

export const ZERO: Dyadic = { units: 0n, exponent: 0 };

const FORMATS = { real: { bits: 24, leastExponent: -149 }, double: { bits: 53, leastExponent: -1074 } };

export function dyadicOf(value: number): Dyadic {
  if (value === 0) return ZERO;
  // The logarithm may be off by one, so this leaves a bit to spare.
  const exponent = Math.max(-1074, Math.floor(Math.log2(Math.abs(value))) - 54);
  return { units: BigInt(value / 2 ** exponent), exponent };
}

export function plus(a: Dyadic, b: Dyadic): Dyadic {
  if (a.units === 0n || b.units === 0n) return a.units === 0n ? b : a;
  if (a.exponent > b.exponent) return plus(b, a);
  return { units: a.units + (b.units << BigInt(b.exponent - a.exponent)), exponent: a.exponent };
}

export function times(a: Dyadic, b: Dyadic): Dyadic {
  return { units: a.units * b.units, exponent: a.exponent + b.exponent };
}

/** The float nearest to the quotient, the even one on a tie. It is infinite if the type has none that large. */
export function nearestFloat(type: Float, { units, exponent }: Dyadic, divisor: bigint): number {
  if (units === 0n) return 0;
  if (units < 0n) return -nearestFloat(type, { units: -units, exponent }, divisor);
  const { bits, leastExponent } = FORMATS[type];
  // This gives the quotient more bits than any float has.
  const shift = 64 + 4 * divisor.toString(16).length;
  const scaled = units << BigInt(shift);
  const quotient = scaled / divisor;
  const dropped = Math.max(quotient.toString(2).length - bits, leastExponent - exponent + shift);
  const half = 1n << BigInt(dropped - 1);
  const kept = quotient >> BigInt(dropped);
  const rest = quotient & (2n * half - 1n);
  const up = rest > half || (rest === half && (kept % 2n === 1n || quotient * divisor !== scaled));
  const value = Number(up ? kept + 1n : kept) * 2 ** (exponent - shift + dropped);
  return type === 'real' ? Math.fround(value) : value;
}
