import { floatBucket, numericBucket } from '../values/buckets.js';
import { fail } from '../values/failure.js';
import { checkFloat, roundHalfEven } from '../values/float.js';
import { compareNumerics, divideTo, round } from '../values/numeric.js';
import { exp, ln, log, log10, power, sqrt } from '../values/numeric-powers.js';
import { define, type Routine } from './routine.js';

function logarithm(of: (value: number) => number): (value: number) => number {
  return (value) => (value <= 0 ? fail('only a positive number has a logarithm') : of(value));
}

function floatPower(base: number, exponent: number): number {
  // C gives 1 for these, and JavaScript NaN.
  if (base === 1 || (base === -1 && Math.abs(exponent) === Infinity)) return 1;
  if (Number.isNaN(base) || Number.isNaN(exponent)) return base ** exponent;
  if (base === 0 && exponent < 0) fail('zero has no negative power');
  if (base < 0 && Math.floor(exponent) !== exponent) fail('a negative number has no fractional power');
  const infinite = !Number.isFinite(base) || !Number.isFinite(exponent);
  return checkFloat('double', base ** exponent, infinite, infinite || base === 0);
}

const RADIANS_PER_DEGREE = Math.PI / 180;

/** JavaScript gives NaN outside a function's domain, where Postgres fails. */
function trigonometric(name: 'sin' | 'cos' | 'tan' | 'asin' | 'acos' | 'atan'): Routine[] {
  return define(name, ['double'], 'double', (x) => {
    const result = Math[name](x);
    return Number.isNaN(result) && !Number.isNaN(x) ? fail(`${name} is not defined for ${x}`) : result;
  });
}

export const MATHS: readonly Routine[] = [
  define('round', ['double'], 'double', roundHalfEven),
  define('trunc', ['double'], 'double', Math.trunc),
  define('floor', ['double'], 'double', Math.floor),
  define('ceil ceiling', ['double'], 'double', Math.ceil),
  define('sign', ['double'], 'double', (x) => Math.sign(x) || 0),
  define('sqrt', ['double'], 'double', (x) =>
    x < 0 ? fail('a negative number has no square root') : Math.sqrt(x),
  ),
  define('exp', ['double'], 'double', (x) =>
    checkFloat('double', Math.exp(x), x === Infinity, x === -Infinity),
  ),
  define('ln', ['double'], 'double', logarithm(Math.log)),
  define('log log10', ['double'], 'double', logarithm(Math.log10)),
  define('^ power pow', ['double', 'double'], 'double', floatPower),
  define('pi', [], 'double', () => Math.PI),
  define('cbrt', ['double'], 'double', Math.cbrt),
  ...(['sin', 'cos', 'tan', 'asin', 'acos', 'atan'] as const).map(trigonometric),
  define('atan2', ['double', 'double'], 'double', Math.atan2),
  define('radians', ['double'], 'double', (x) => checkFloat('double', x * RADIANS_PER_DEGREE, true, x === 0)),
  define('degrees', ['double'], 'double', (x) =>
    checkFloat('double', x / RADIANS_PER_DEGREE, !Number.isFinite(x), true),
  ),
  define('width_bucket', ['double', 'double', 'double', 'int'], 'int', floatBucket),

  define('round', ['numeric'], 'numeric', (x) => round(x, 0, 'nearest')),
  define('round', ['numeric', 'int'], 'numeric', (x, places) => round(x, places, 'nearest')),
  define('trunc', ['numeric'], 'numeric', (x) => round(x, 0, 'zero')),
  define('trunc', ['numeric', 'int'], 'numeric', (x, places) => round(x, places, 'zero')),
  define('floor', ['numeric'], 'numeric', (x) => round(x, 0, 'down')),
  define('ceil ceiling', ['numeric'], 'numeric', (x) => round(x, 0, 'up')),
  define('sign', ['numeric'], 'numeric', (x) => String(Math.sign(compareNumerics(x, '0')))),
  define('div', ['numeric', 'numeric'], 'numeric', (a, b) => divideTo(a, b, 0, 'zero')),
  define('sqrt', ['numeric'], 'numeric', sqrt),
  define('exp', ['numeric'], 'numeric', exp),
  define('ln', ['numeric'], 'numeric', ln),
  define('log log10', ['numeric'], 'numeric', log10),
  define('^ power pow', ['numeric', 'numeric'], 'numeric', power),
  define('log', ['numeric', 'numeric'], 'numeric', log),
  define('width_bucket', ['numeric', 'numeric', 'numeric', 'int'], 'int', numericBucket),
].flat();
