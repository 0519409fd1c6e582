import { constant, form, not, type Expression } from '../../expression.js';
import type { Type } from '../../types.js';
import { mayFail } from '../expressions/fallible.js';
import { isNull, isTrue, onlyIf, some } from '../expressions/tree.js';
import type { Relation } from '../relations/relation.js';

/** Makes an expression NULL, without computing it, in the rows that would not reach the place where it stands. */
export type Guard = (value: Expression) => Expression;

export interface Use {
  readonly guard: Guard;
  /** Nothing tells its NULL from false. */
  readonly truthOnly: boolean;
}

/** Adds the operator that supplies a value, and gives the value. */
export type Supplier = (input: Relation, operands: readonly Expression[], use: Use) => [Relation, Expression];

export function isDeferred(expression: Expression): boolean {
  return some(expression, ({ kind }) => kind === 'parameter');
}

/** What must be so of an operand of these for the next to be computed. */
function passes(kind: Expression['kind'], operand: Expression, truthOnly: boolean): Expression {
  if (kind === 'and') return truthOnly ? operand : not(isTrue(not(operand)));
  return kind === 'coalesce' ? isNull(operand) : not(isTrue(operand));
}

/**
 * Subqueries and comparisons with now() take operators of their own, which can be placed only once the clauses around
 * them are bound. Until then each is a `parameter` node, of which a view has no other kind.
 */
export class Deferrals {
  private readonly suppliers: Supplier[] = [];

  /** `operands` are all that the supplier reads of the row. Those of one supplier and equal operands are equal. */
  defer(supplier: Supplier, type: Type, operands: readonly Expression[]): Expression {
    const known = this.suppliers.indexOf(supplier);
    const index = known >= 0 ? known : this.suppliers.push(supplier) - 1;
    return { kind: 'parameter', type, nullable: true, operands, index };
  }

  isFrom(node: Expression, supplier: Supplier): boolean {
    return node.kind === 'parameter' && this.suppliers[node.index] === supplier;
  }

  /** Adds the operators that some expressions need, and gives the expressions as they read those. */
  supply(input: Relation, expressions: readonly Expression[], truthOnly = false): [Relation, Expression[]] {
    let relation = input;
    const values = expressions.map((expression) =>
      this.replace(expression, truthOnly, (supplier, operands, use) => {
        const [extended, value] = supplier(relation, operands, use);
        relation = extended;
        return value;
      }),
    );
    return [relation, values];
  }

  /** Replaces each deferred node by what `place` gives for it, innermost first and then from left to right. */
  replace(
    whole: Expression,
    isCondition: boolean,
    place: (supplier: Supplier, operands: readonly Expression[], use: Use) => Expression,
  ): Expression {
    /** For each node around the one in hand, outermost first, how it keeps rows from that. */
    const guards: Guard[] = [];
    const guard: Guard = (value) =>
      mayFail(value) ? guards.reduceRight((inner, wrap) => wrap(inner), value) : value;
    const visit = (node: Expression, truthOnly: boolean): Expression => {
      if (node.operands.length === 0 && node.kind !== 'parameter') return node;
      const operands: Expression[] = [];
      guards.push((value) => guarded(node, operands, value, truthOnly));
      for (const [n, operand] of node.operands.entries()) {
        const tests =
          node.kind === 'isTrue' || (node.kind === 'case' && n % 2 === 0 && n < node.operands.length - 1);
        operands.push(visit(operand, tests || (truthOnly && (node.kind === 'and' || node.kind === 'or'))));
      }
      guards.pop();
      if (node.kind !== 'parameter') return { ...node, operands };
      return place(this.suppliers[node.index], operands, { guard, truthOnly });
    };
    return visit(whole, isCondition);
  }
}

/** `value`, computed only where `node` would go on from the operands in `before` to the next. */
function guarded(
  node: Expression,
  before: readonly Expression[],
  value: Expression,
  truthOnly: boolean,
): Expression {
  if (before.length === 0) return value;
  switch (node.kind) {
    case 'let':
      return { ...node, type: value.type, nullable: true, operands: [before[0], value] };
    case 'case': {
      const skip = constant(value.type, null);
      const parts = before.map((part, n) => (n % 2 === 0 ? part : skip));
      return form('case', value.type, before.length % 2 === 0 ? [...parts, value] : [...parts, value, skip]);
    }
    case 'and':
    case 'or':
    case 'coalesce': {
      const tests = before.map((operand) => passes(node.kind, operand, truthOnly));
      return onlyIf(form('and', 'boolean', tests), value);
    }
    default:
      return value;
  }
}
