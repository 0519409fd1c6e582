import { anyNullable, form, type Expression } from '../../expression.js';
import { routineOf } from '../../routines/catalog.js';
import type { ValueSet } from '../../values/value-set.js';

type Locals = ReadonlyMap<number, readonly number[]>;

/** The columns that cannot be NULL if the expression is not. */
function presentIn(node: Expression, locals: Locals): readonly number[] {
  switch (node.kind) {
    case 'column':
      return [node.lane];
    case 'local':
      return locals.get(node.id) ?? [];
    case 'call':
    case 'compare':
    case 'not':
      return node.operands.flatMap((operand) => presentIn(operand, locals));
    case 'in':
      return (setOf(node)?.size ?? 0) > 0 ? presentIn(node.operands[0], locals) : [];
    default:
      return [];
  }
}

function setOf({ operands: [, set] }: Expression): ValueSet | undefined {
  return set.kind === 'constant' ? ((set.value as ValueSet | null) ?? undefined) : undefined;
}

/** The columns that cannot be NULL if the condition is true. */
export function presentIf(node: Expression, locals: Locals = new Map()): readonly number[] {
  const [first, second] = node.operands;
  switch (node.kind) {
    case 'and':
    case 'isTrue':
      return node.operands.flatMap((operand) => presentIf(operand, locals));
    case 'or':
      return node.operands
        .map((operand) => new Set(presentIf(operand, locals)))
        .reduce<number[]>((common, ids, n) => (n === 0 ? [...ids] : common.filter((id) => ids.has(id))), []);
    case 'not':
      return presentIn(first.kind === 'isNull' ? first.operands[0] : first, locals);
    case 'let':
      return presentIf(second, new Map(locals).set(node.id, [...new Set(presentIn(first, locals))]));
    default:
      return presentIn(node, locals);
  }
}

/** Works out anew what in an expression can be NULL, given which columns can. */
export function withNullability(whole: Expression, isNullable: (id: number) => boolean): Expression {
  const locals = new Map<number, boolean>();
  /** What the conditions of the enclosing CASEs have shown not to be NULL. */
  const present = new Set<number>();

  const assume = (ids: readonly number[]): number[] => {
    const fresh = ids.filter((id) => !present.has(id));
    for (const id of fresh) present.add(id);
    return fresh;
  };

  const choice = ({ operands, type }: Expression): Expression => {
    const parts: Expression[] = [];
    const assumed: number[][] = [];
    for (let n = 0; n < operands.length - 1; n += 2) {
      const condition = operands[n];
      parts.push(visit(condition));
      const shown = assume(presentIf(condition));
      parts.push(visit(operands[n + 1]));
      for (const id of shown) present.delete(id);
      if (condition.kind === 'isNull') assumed.push(assume(presentIn(condition.operands[0], new Map())));
    }
    parts.push(visit(operands[operands.length - 1]));
    for (const id of assumed.flat()) present.delete(id);
    return form('case', type, parts);
  };

  const visit = (node: Expression): Expression => {
    if (node.kind === 'constant') return node;
    if (node.kind === 'column')
      return { ...node, nullable: isNullable(node.lane) && !present.has(node.lane) };
    if (node.kind === 'local') return { ...node, nullable: locals.get(node.id) ?? true };
    if (node.kind === 'case') return choice(node);
    if (node.kind === 'let') {
      const value = visit(node.operands[0]);
      const outer = locals.get(node.id) ?? true;
      locals.set(node.id, value.nullable);
      const body = visit(node.operands[1]);
      locals.set(node.id, outer);
      return { ...node, nullable: body.nullable, operands: [value, body] };
    }
    const operands = node.operands.map(visit);
    const nullable = anyNullable(operands);
    switch (node.kind) {
      case 'call':
        return { ...node, operands, nullable: nullable || routineOf(node.routine).partial === true };
      case 'in':
        return { ...node, operands, nullable: nullable || (setOf(node)?.has(null) ?? true) };
      case 'compare':
      case 'parameter':
        return { ...node, operands, nullable };
      default:
        return form(node.kind, node.type, operands);
    }
  };

  return visit(whole);
}
