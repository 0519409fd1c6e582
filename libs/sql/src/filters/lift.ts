import { parameter, type Expression } from '../expression.js';
import { routineOf } from '../routines/catalog.js';

/** Computes one of a filter's arguments from its converted parameters. */
export type Slot = (parameters: readonly unknown[]) => unknown;

export interface Lifted {
  /** Its parameters stand for the slots. */
  readonly expression: Expression;
  readonly slots: readonly Slot[];
  /** The same for two expressions only if they can share a program. */
  readonly shape: string;
}

/** Takes literals, parameters and their prepared forms out of an expression, and leaves what filters can share. */
export function lift(whole: Expression): Lifted {
  const slots: Slot[] = [];
  const shape: (string | number)[] = [];
  const visit = (node: Expression): Expression => {
    if (isFixed(node)) {
      shape.push(`$${node.type}${node.nullable ? '?' : ''}`);
      return parameter(node.type, slots.push(slotFor(node)) - 1, node.nullable);
    }
    shape.push(node.kind, detailOf(node), node.operands.length);
    return { ...node, operands: node.operands.map(visit) };
  };
  return { expression: visit(whole), slots, shape: shape.join(' ') };
}

/** Other calls on parameters stay behind: in `$1 = 0 OR n > 10 / $1` the division must wait its turn. */
function isFixed(node: Expression): boolean {
  if (node.kind === 'constant' || node.kind === 'parameter') return true;
  const prepares =
    node.kind === 'array' || (node.kind === 'call' && routineOf(node.routine).prepares === true);
  return prepares && node.operands.every(isFixed);
}

function detailOf(node: Expression): string | number {
  if (node.kind === 'column') return node.lane;
  if (node.kind === 'call') return node.routine;
  if (node.kind === 'compare') return node.operator;
  return 'id' in node ? node.id : node.type;
}

function slotFor(node: Expression): Slot {
  if (node.kind === 'constant') return () => node.value;
  if (node.kind === 'parameter') return (parameters) => parameters[node.index];
  const operands = node.operands.map(slotFor);
  const gather = (parameters: readonly unknown[]): unknown[] => operands.map((slot) => slot(parameters));
  if (node.kind !== 'call') return gather;
  const { run } = routineOf(node.routine);
  return (parameters) => {
    const values = gather(parameters);
    return values.includes(null) ? null : run(...values);
  };
}
