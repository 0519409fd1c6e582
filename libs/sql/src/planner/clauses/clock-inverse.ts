import { DAY } from '../../../../data/src/time.js';
import { callNamed } from '../../bind/calls.js';
import { millisecondsOf } from '../../bind/constants.js';
import { constant, type Expression } from '../../expression.js';
import { routineOf } from '../../routines/catalog.js';
import type { Interval } from '../../values/interval.js';
import { isCalendarUnit, lengthOfUnit } from '../../values/time-fields.js';
import { shifted } from '../expressions/shift.js';

/** The condition that a clock is past `time - ahead`, or, if inclusive, at it. */
export interface Bound {
  readonly time: Expression;
  /** In milliseconds. */
  readonly ahead: number;
  readonly inclusive: boolean;
}

type Step = [inner: Expression, bound: Bound];

/** In milliseconds. No two times are closer. */
const MICROSECOND = 0.001;

function valueOf(node: Expression): unknown {
  return node.kind === 'constant' ? node.value : null;
}

function nameOf(node: Expression): string | undefined {
  return node.kind === 'call' ? routineOf(node.routine).name : undefined;
}

/** The latest time at which the bound is not met. */
function lastBefore({ time, ahead, inclusive }: Bound): Expression {
  return shifted(time, -ahead - (inclusive ? MICROSECOND : 0));
}

function from(time: Expression): Bound {
  return { time, ahead: 0, inclusive: true };
}

/** The first start of a unit that meets the bound. */
function firstStart(unit: string, bound: Bound): Expression {
  const start = callNamed('date_trunc', constant('text', unit), lastBefore(bound));
  return callNamed('+', start, constant('interval', lengthOfUnit(unit)));
}

function isMidnight(node: Expression): boolean {
  if (node.type === 'date') return true;
  const [first] = node.operands;
  if (nameOf(node) === ':timestamp') return isMidnight(first);
  return nameOf(node) === 'date_trunc' && isCalendarUnit(String(valueOf(first)));
}

function undoSum({ operands }: Expression, sign: number, bound: Bound): Step | undefined {
  const [inner, added] = /^int/.test(operands[0].type) ? operands.toReversed() : operands;
  const value = valueOf(added) as Interval | number | null;
  if (value === null) return undefined;
  const length =
    typeof value === 'number' ? value * DAY : (millisecondsOf({ ...value, months: 0 }) as number);
  const rest = { ...bound, ahead: bound.ahead + sign * length };
  if (typeof value === 'number' || value.months === 0) return [inner, rest];
  // Adding months keeps only midnights in order: 30 January at noon comes out after the 31st at dawn.
  if (!isMidnight(inner)) return undefined;
  const months = constant('double', sign * value.months);
  return [inner, from(callNamed(':months-before', firstStart('day', rest), months))];
}

/**
 * For a call that never falls as its operand rises: that operand, and the bound that it meets just when the call meets
 * `bound`. For any other it gives `undefined`.
 */
export function undo(clock: Expression, bound: Bound): Step | undefined {
  const name = nameOf(clock);
  const [first, second, third] = clock.operands;
  if (name === '+' || name === '-') return undoSum(clock, name === '+' ? 1 : -1, bound);
  if (name === ':timestamp') return [first, bound];
  if (name === ':date') return [first, from(firstStart('day', bound))];
  if (name !== 'date_trunc' && name !== ':trunc-in-zone') return undefined;
  const unit = valueOf(first) as string | null;
  if (unit === null) return undefined;
  if (name === 'date_trunc') return [second, from(firstStart(unit, bound))];
  if (!isCalendarUnit(unit)) return undefined;
  return [second, from(callNamed(':next-in-zone', first, lastBefore(bound), third))];
}
