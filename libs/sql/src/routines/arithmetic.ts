import { divisionByZero } from '../values/failure.js';
import { checkFloat, type Float } from '../values/float.js';
import { checkBigint, checkInt, checkInt53, checkSmallint } from '../values/integer.js';
import { add, divide, multiply, negate, remainder } from '../values/numeric.js';
import { define, type Routine } from './routine.js';

function integers(type: 'smallint' | 'int' | 'int53', check: (value: number) => number): Routine[] {
  return [
    define('+', [type, type], type, (a, b) => check(a + b)),
    define('-', [type, type], type, (a, b) => check(a - b)),
    define('*', [type, type], type, (a, b) => check(a * b)),
    define('/', [type, type], type, (a, b) => check(Math.trunc(a / (b || divisionByZero())))),
    define('% mod', [type, type], type, (a, b) => check(a % (b || divisionByZero()))),
    define('+', [type], type, (a) => a),
    define('-', [type], type, (a) => check(-a)),
    define('abs', [type], type, (a) => check(Math.abs(a))),
  ].flat();
}

function floats(left: Float, right: Float): Routine[] {
  const type = left === right ? left : 'double';
  const infinite = (a: number, b: number): boolean => !Number.isFinite(a) || !Number.isFinite(b);
  return [
    define('+', [left, right], type, (a, b) => checkFloat(type, a + b, infinite(a, b), true)),
    define('-', [left, right], type, (a, b) => checkFloat(type, a - b, infinite(a, b), true)),
    define('*', [left, right], type, (a, b) => checkFloat(type, a * b, infinite(a, b), a === 0 || b === 0)),
    define('/', [left, right], type, (a, b) => {
      if (b === 0 && !Number.isNaN(a)) divisionByZero();
      return checkFloat(type, a / b, infinite(a, b), a === 0 || infinite(a, b));
    }),
  ].flat();
}

export const ARITHMETIC: readonly Routine[] = [
  integers('smallint', checkSmallint),
  integers('int', checkInt),
  integers('int53', checkInt53),

  define('+', ['bigint', 'bigint'], 'bigint', (a, b) => checkBigint(a + b)),
  define('-', ['bigint', 'bigint'], 'bigint', (a, b) => checkBigint(a - b)),
  define('*', ['bigint', 'bigint'], 'bigint', (a, b) => checkBigint(a * b)),
  define('/', ['bigint', 'bigint'], 'bigint', (a, b) => checkBigint(a / (b || divisionByZero()))),
  define('% mod', ['bigint', 'bigint'], 'bigint', (a, b) => a % (b || divisionByZero())),
  define('+', ['bigint'], 'bigint', (a) => a),
  define('-', ['bigint'], 'bigint', (a) => checkBigint(-a)),
  define('abs', ['bigint'], 'bigint', (a) => checkBigint(a < 0n ? -a : a)),

  define('+', ['numeric', 'numeric'], 'numeric', add),
  define('-', ['numeric', 'numeric'], 'numeric', (a, b) => add(a, negate(b))),
  define('*', ['numeric', 'numeric'], 'numeric', multiply),
  define('/', ['numeric', 'numeric'], 'numeric', divide),
  define('% mod', ['numeric', 'numeric'], 'numeric', remainder),
  define('+', ['numeric'], 'numeric', (a) => a),
  define('-', ['numeric'], 'numeric', negate),
  define('abs', ['numeric'], 'numeric', (a) => a.replace('-', '')),

  // The mixed signatures are why a real and an int meet as doubles.
  ...(['real', 'double'] as const).flatMap((type) => [
    floats(type, 'real'),
    floats(type, 'double'),
    define('+', [type], type, (a) => a),
    define('-', [type], type, (a) => -a),
    define('abs', [type], type, Math.abs),
  ]),
].flat();
