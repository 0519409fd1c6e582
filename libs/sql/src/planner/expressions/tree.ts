// While a query is planned, the `lane` of a column in an expression is that column's id.
import { constant, form, type Expression } from '../../expression.js';
import type { FieldType } from '../../plan/fields.js';

/** An expression this small is cheaper to compute twice than to keep. */
const SMALL = 8;

export const TRUE = constant('boolean', true);
export const FALSE = constant('boolean', false);

export function reference({ id, name, type, nullable }: FieldType & { readonly id: number }): Expression {
  return { kind: 'column', type, nullable, operands: [], name, lane: id, nullLane: 0 };
}

export function some(node: Expression, test: (node: Expression) => boolean): boolean {
  return test(node) || node.operands.some((operand) => some(operand, test));
}

export function reads(node: Expression, test: (id: number) => boolean): boolean {
  return some(node, (each) => each.kind === 'column' && test(each.lane));
}

/** The id of each column that it reads, as often as it does. */
export function columnsRead(node: Expression, into: number[] = []): number[] {
  if (node.kind === 'column') into.push(node.lane);
  for (const operand of node.operands) columnsRead(operand, into);
  return into;
}

export function sizeOf({ operands }: Expression): number {
  return operands.reduce((size, operand) => size + sizeOf(operand), 1);
}

export function depthOf({ operands }: Expression): number {
  return 1 + operands.reduce((depth, operand) => Math.max(depth, depthOf(operand)), 0);
}

/** Replaces the outermost nodes for which `replace` gives something. */
export function rewrite(node: Expression, replace: (node: Expression) => Expression | undefined): Expression {
  const replaced = replace(node);
  if (replaced || node.operands.length === 0) return replaced ?? node;
  return { ...node, operands: node.operands.map((operand) => rewrite(operand, replace)) };
}

/** The parts of a condition that must each be true. */
export function conjunctsOf(node: Expression): Expression[] {
  if (node.kind === 'and') return node.operands.flatMap(conjunctsOf);
  if (node.kind === 'constant' && node.value === true) return [];
  // BETWEEN, whose two halves may each bound something.
  const [value, body] = node.operands;
  if (node.kind !== 'let' || body.kind !== 'and' || sizeOf(value) > SMALL) return [node];
  if (some(value, ({ kind }) => kind === 'parameter' || kind === 'let')) return [node];
  return conjunctsOf(
    rewrite(body, (each) => (each.kind === 'local' && each.id === node.id ? value : undefined)),
  );
}

/** As in a WHERE, a NULL stops it just as false does: a conjunct may rely on those before it. */
export function conjunction(conjuncts: readonly Expression[]): Expression | undefined {
  if (conjuncts.length <= 1) return conjuncts[0];
  const last = conjuncts.length - 1;
  const tests = conjuncts.map((each, n) => (each.nullable && n < last ? isTrue(each) : each));
  return form('and', 'boolean', tests);
}

export function isTrue(node: Expression): Expression {
  return form('isTrue', 'boolean', [node]);
}

export function isNull(node: Expression): Expression {
  return form('isNull', 'boolean', [node]);
}

export function equals(left: Expression, right: Expression): Expression {
  const nullable = left.nullable || right.nullable;
  return { kind: 'compare', type: 'boolean', nullable, operands: [left, right], operator: '=' };
}

/** NULL, and not computed, unless the condition is true. */
export function onlyIf(condition: Expression | undefined, value: Expression): Expression {
  return condition ? form('case', value.type, [condition, value, constant(value.type, null)]) : value;
}
