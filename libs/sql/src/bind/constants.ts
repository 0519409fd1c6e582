import { DAY } from '../../../data/src/time.js';
import type { Expression } from '../expression.js';
import { Refusal, refusingFailure, unsupported } from '../refusal.js';
import { routineOf } from '../routines/catalog.js';
import type { Syntax } from '../syntax.js';
import { isNumber, type Type } from '../types.js';
import type { Interval } from '../values/interval.js';
import { Binder } from './bind.js';
import { VOLATILE } from './functions.js';

/** The value of an expression that must need no row, converted as Postgres converts one that it assigns. */
export function constantValue(syntax: Syntax, type: Type, what: string): unknown {
  const refuse = (at: number): never => {
    throw new Refusal(`${what} must be a constant.`, at, 'UNSUPPORTED_SQL');
  };
  const binder = new Binder({
    column: (_, at) => refuse(at),
    intercept: (node) => (node.kind === 'function' && VOLATILE.test(node.name) ? refuse(node.at) : undefined),
  });
  // The binder computes what it can, so this is left with the calls that fail, and says why they do.
  const compute = (node: Expression): unknown => {
    if (node.kind !== 'call') return node.kind === 'constant' ? node.value : refuse(syntax.at);
    const values = node.operands.map(compute);
    return refusingFailure(syntax.at, () => routineOf(node.routine).run(...values));
  };
  const operand = binder.bind(syntax);
  const from = operand.type ?? type;
  const assignable =
    type === 'text' || (isNumber(from) && isNumber(type)) || (from === 'timestamp' && type === 'date');
  const { coercion } = binder;
  return compute(
    assignable
      ? coercion.explicit(operand, type, syntax.at)
      : coercion.implicit(operand, type, what, syntax.at),
  );
}

/** The length of an interval in milliseconds, or `undefined` if it has months. In UTC every day is alike. */
export function millisecondsOf({ months, days, microseconds }: Interval): number | undefined {
  return months === 0 ? days * DAY + Number(microseconds) / 1000 : undefined;
}

/** A constant interval, in milliseconds. */
export function constantDuration(syntax: Syntax, what: string): number {
  const value = constantValue(syntax, 'interval', what) as Interval | null;
  if (value === null) throw new Refusal(`${what} cannot be NULL.`, syntax.at);
  const length = millisecondsOf(value);
  if (length === undefined) {
    throw unsupported(`${what} in months or years`, syntax.at, 'They have no fixed length: use days.');
  }
  return length;
}
