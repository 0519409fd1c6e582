import type { Binder } from '../../bind/bind.js';
import { callNamed } from '../../bind/calls.js';
import { compare } from '../../bind/comparisons.js';
import { form, not, parameter, type Comparison, type Expression } from '../../expression.js';
import { unsupported, type Refusal } from '../../refusal.js';
import { routineId } from '../../routines/routine.js';
import { isNow, type Syntax, type SyntaxOf } from '../../syntax.js';
import { shifted } from '../expressions/shift.js';
import { some } from '../expressions/tree.js';
import { deadline } from '../relations/deadline.js';
import type { Graph } from '../relations/graph.js';
import { undo, type Bound } from './clock-inverse.js';
import type { Deferrals, Supplier } from './deferred.js';

/** It stands for now() only while a comparison is solved for it. */
const NOW = parameter('timestamp', -1, false);
const MIRRORED = { '<': '>', '<=': '>=', '>': '<', '>=': '<=', '=': '=', '<>': '<>' } as const;
const DIFFERENCES = [routineId('-', ['timestamp', 'timestamp']), routineId('-', ['date', 'date'])];

function misplaced(at: number): Refusal {
  const hint =
    "A view can only compare a time with it, as in ts > now() - INTERVAL '1 hour', ts::date = current_date or " +
    "ts >= date_trunc('day', now(), 'Europe/Berlin').";
  return unsupported('now() in this place', at, hint);
}

function isToday(syntax: Syntax): boolean {
  return syntax.kind === 'function' && syntax.name === 'current_date' && syntax.operands.length === 0;
}

/** The calls of now() in a sum. With `rounded`, also current_date and those in date_trunc() or a cast to date. */
function nowsIn(syntax: Syntax, rounded = true): Syntax[] {
  if (isNow(syntax) || (rounded && isToday(syntax))) return [syntax];
  const within =
    (syntax.kind === 'operator' && (syntax.name === '+' || syntax.name === '-')) ||
    (syntax.kind === 'cast' && (syntax.type === 'timestamp' || (rounded && syntax.type === 'date'))) ||
    (syntax.kind === 'function' && rounded && (syntax.name === 'date' || syntax.name === 'date_trunc'));
  return within ? syntax.operands.flatMap((operand) => nowsIn(operand, rounded)) : [];
}

/** Turns comparisons with now() into deadlines: the times at which their answers change. */
export class Clock {
  /** For a deadline that has passed only after its time, and for one that has at it. */
  private readonly suppliers: readonly Supplier[];
  private readonly expected = new Set<Syntax>();

  constructor(
    graph: Graph,
    private readonly deferrals: Deferrals,
  ) {
    this.suppliers = [false, true].map(
      (inclusive): Supplier =>
        (input, [time], { guard }) =>
          deadline(graph, input, guard(time), inclusive, 'now'),
    );
  }

  /** Gives `undefined` for syntax that is neither now() nor a comparison with it. */
  bind(syntax: Syntax, binder: Binder): Expression | undefined {
    if (isNow(syntax) || isToday(syntax)) {
      if (!this.expected.delete(syntax)) throw misplaced(syntax.at);
      return isToday(syntax) ? callNamed(':date', NOW) : NOW;
    }
    if (syntax.kind === 'compare')
      return this.comparison(syntax.operator, syntax.operands, syntax.at, binder);
    const timed = syntax.kind === 'between' && syntax.operands.some((operand) => nowsIn(operand).length > 0);
    return timed ? this.between(syntax, binder) : undefined;
  }

  /** Whether a conjunct is true only until some time. */
  expires(conjunct: Expression): boolean {
    return conjunct.kind === 'not' && this.isDeadline(conjunct.operands[0]);
  }

  isDeadline(node: Expression): boolean {
    return this.suppliers.some((supplier) => this.deferrals.isFrom(node, supplier));
  }

  private between(
    { operands: [value, first, second], symmetric, at }: SyntaxOf<'between'>,
    binder: Binder,
  ): Expression {
    const test = (operator: Comparison, bound: Syntax): Expression =>
      binder.value({ kind: 'compare', at, operator, operands: [value, bound] });
    const within = (low: Syntax, high: Syntax): Expression =>
      form('and', 'boolean', [test('>=', low), test('<=', high)]);
    return symmetric
      ? form('or', 'boolean', [within(first, second), within(second, first)])
      : within(first, second);
  }

  private comparison(
    written: Comparison,
    sides: readonly Syntax[],
    at: number,
    binder: Binder,
  ): Expression | undefined {
    const [now, again] = sides.flatMap((side) => nowsIn(side));
    if (!now) return undefined;
    if (again) throw misplaced(again.at);
    if (written === '=' || written === '<>') {
      if (sides.some((side) => nowsIn(side, false).length > 0))
        throw unsupported(`${written} with now()`, at, 'Use <, <=, >, >= or BETWEEN.');
      const operands = [sides[0], sides[1], sides[1]];
      const equal = binder.value({ kind: 'between', at, symmetric: false, operands });
      return written === '=' ? equal : not(equal);
    }
    this.expected.add(now);
    const { operands } = compare(binder.coercion, written, binder.bind(sides[0]), binder.bind(sides[1]), at);
    const hasNow = (node: Expression): boolean => some(node, (each) => each === NOW);
    // From here on the comparison reads: time operator clock.
    let [time, clock] = hasNow(operands[0]) ? operands.toReversed() : operands;
    let operator: Comparison = hasNow(operands[0]) ? MIRRORED[written] : written;
    const [later, earlier] = clock.operands;
    if (clock.kind === 'call' && DIFFERENCES.includes(clock.routine)) {
      const span = clock.type === 'interval' ? callNamed(':fixed', time) : time;
      [time, clock] = hasNow(later)
        ? [callNamed('+', earlier, span), later]
        : [callNamed('-', later, span), earlier];
      if (clock === earlier) operator = MIRRORED[operator];
    }
    if (clock.type !== 'timestamp' && clock.type !== 'date') throw misplaced(now.at);
    let bound: Bound = {
      time: binder.coercion.explicit(time, 'timestamp', at),
      ahead: 0,
      inclusive: operator === '<=' || operator === '>',
    };
    while (clock !== NOW) {
      const step = undo(clock, bound);
      if (!step || !hasNow(step[0])) throw this.unsolved(clock, now.at);
      [clock, bound] = step;
    }
    const supplier = this.suppliers[Number(bound.inclusive)];
    const passed = this.deferrals.defer(supplier, 'boolean', [shifted(bound.time, -bound.ahead)]);
    return operator.startsWith('<') ? passed : not(passed);
  }

  private unsolved(clock: Expression, at: number): Refusal {
    if (clock.kind !== 'call' || !/^[+-]/.test(clock.routine)) return misplaced(at);
    const hint = "Use days, or move the interval to the other side, as in ts + INTERVAL '1 month' > now().";
    return unsupported('now() plus an interval that varies or has months', at, hint);
  }
}
