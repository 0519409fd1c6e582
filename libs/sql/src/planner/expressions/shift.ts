import { millisecondsOf } from '../../bind/constants.js';
import { callNamed } from '../../bind/calls.js';
import { constant, type Expression } from '../../expression.js';
import { routineOf } from '../../routines/catalog.js';
import { widens } from '../../types.js';
import { interval, type Interval } from '../../values/interval.js';

/** If the expression adds a constant interval of fixed length to a time: that time, and the milliseconds. */
function splitShift(node: Expression): [time: Expression, milliseconds: number] | undefined {
  if (node.kind !== 'call' || node.type !== 'timestamp' || node.operands.length !== 2) return undefined;
  const { name } = routineOf(node.routine);
  const [time, span] = node.operands[0].type === 'interval' ? node.operands.toReversed() : node.operands;
  if ((name !== '+' && name !== '-') || span.kind !== 'constant' || span.value === null) return undefined;
  const length = millisecondsOf(span.value as Interval);
  return length === undefined ? undefined : [time, name === '+' ? length : -length];
}

export function shifted(time: Expression, milliseconds: number): Expression {
  if (milliseconds === 0) return time;
  const span = interval(0, 0, BigInt(Math.round(milliseconds * 1000)));
  return callNamed('+', time, constant('interval', span));
}

/** The operand of a cast that gives each value one of its own. */
function uncast(node: Expression): Expression | undefined {
  if (node.kind !== 'call' || routineOf(node.routine).name !== `:${node.type}`) return undefined;
  const [operand] = node.operands;
  const toFloat = node.type === 'real' || node.type === 'double';
  const exact =
    !toFloat || (node.type === 'double' && (operand.type === 'real' || widens(operand.type, 'int53')));
  return exact && widens(operand.type, node.type) ? operand : undefined;
}

/** If the expression is one column's value, widened or plus a constant time: its id, and the milliseconds. */
export function shiftOf(node: Expression): { id: number; by: number } | undefined {
  let by = 0;
  while (node.kind !== 'column') {
    const [inner, more] = splitShift(node) ?? [uncast(node), 0];
    if (!inner) return undefined;
    [node, by] = [inner, by + more];
  }
  return { id: node.lane, by };
}
