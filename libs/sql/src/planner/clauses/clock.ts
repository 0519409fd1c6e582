import type { Binder } from '../../bind/bind.js';
import { callNamed } from '../../bind/calls.js';
import { compare } from '../../bind/comparisons.js';
import { form, not, parameter, type Comparison, type Expression } from '../../expression.js';
import { unsupported, type Refusal } from '../../refusal.js';
import { isNow, type Syntax, type SyntaxOf } from '../../syntax.js';
import { shifted, splitShift } from '../expressions/shift.js';
import { some } from '../expressions/tree.js';
import { deadline } from '../relations/deadline.js';
import type { Graph } from '../relations/graph.js';
import type { Deferrals, Supplier } from './deferred.js';

/** It stands for now() only while a comparison is solved for it. */
const NOW = parameter('timestamp', -1, false);
const MIRRORED = { '<': '>', '<=': '>=', '>': '<', '>=': '<=', '=': '=', '<>': '<>' } as const;

function misplaced(at: number): Refusal {
  const hint = "A view can only compare a time with it, as in ts > now() - INTERVAL '1 hour'.";
  return unsupported('now() in this place', at, hint);
}

/** The calls of now() in a sum. */
function nowsIn(syntax: Syntax): Syntax[] {
  if (isNow(syntax)) return [syntax];
  const sums = syntax.kind === 'operator' && (syntax.name === '+' || syntax.name === '-');
  return sums || (syntax.kind === 'cast' && syntax.type === 'timestamp')
    ? syntax.operands.flatMap(nowsIn)
    : [];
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
    if (isNow(syntax)) {
      if (!this.expected.delete(syntax)) throw misplaced(syntax.at);
      return NOW;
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
    const [now, again] = sides.flatMap(nowsIn);
    if (!now) return undefined;
    if (again) throw misplaced(again.at);
    if (written === '=' || written === '<>')
      throw unsupported(`${written} with now()`, at, 'Use <, <=, >, >= or BETWEEN.');
    this.expected.add(now);
    const { operands } = compare(binder.coercion, written, binder.bind(sides[0]), binder.bind(sides[1]), at);
    const hasNow = (node: Expression): boolean => some(node, (each) => each === NOW);
    // From here on the comparison reads: time operator clock.
    let [time, clock] = hasNow(operands[0]) ? operands.toReversed() : operands;
    let operator: Comparison = hasNow(operands[0]) ? MIRRORED[written] : written;
    if (
      clock.kind === 'call' &&
      clock.type === 'interval' &&
      clock.operands.every(({ type }) => type === 'timestamp')
    ) {
      const [later, earlier] = clock.operands;
      const span = callNamed(':fixed', time);
      [time, clock] = hasNow(later)
        ? [callNamed('+', earlier, span), later]
        : [callNamed('-', later, span), earlier];
      if (clock === earlier) operator = MIRRORED[operator];
    }
    let ahead = 0;
    while (clock !== NOW) {
      const shift = splitShift(clock);
      if (!shift) throw this.unsolved(clock, now.at);
      [clock, ahead] = [shift[0], ahead + shift[1]];
    }
    const supplier = this.suppliers[Number(operator === '<=' || operator === '>')];
    const passed = this.deferrals.defer(supplier, 'boolean', [shifted(time, -ahead)]);
    return operator.startsWith('<') ? passed : not(passed);
  }

  private unsolved(clock: Expression, at: number): Refusal {
    if (clock.type !== 'timestamp') return misplaced(at);
    const hint = "Use days, or move the interval to the other side, as in ts + INTERVAL '1 month' > now().";
    return unsupported('now() plus an interval that varies or has months', at, hint);
  }
}
